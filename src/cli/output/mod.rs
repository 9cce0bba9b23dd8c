//! Results, for a person or a program, on standard output.

mod admission;
mod page;
mod rejected_nodes;

pub use admission::Differ;
pub use page::{BAD, BOLD, DIM, GOOD, PLAIN, Page, WARY, printable};
pub use rejected_nodes::write_rejected_nodes;

/// How a report is written.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct Output {
    /// How to write the report
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    pub format: Format,
}

impl Output {
    /// The report as JSON, or as `describe` writes it.
    pub fn page<R: serde::Serialize>(
        &self,
        report: &R,
        describe: impl FnOnce(&mut Page, &R),
    ) -> anyhow::Result<Page> {
        if self.format == Format::Json {
            return Page::json(report);
        }
        let mut page = Page::default();
        describe(&mut page, report);
        Ok(page)
    }
}
