//! Results, for a person or a program, on standard output.

mod admission;
mod buffer;
mod rejected_nodes;

pub use admission::AdmissionWriter;
pub use buffer::{BAD, BOLD, CAUTION, DIM, GOOD, OutputBuffer, PLAIN, printable};
pub use rejected_nodes::write_rejected_nodes;

/// How a report is written.
#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum ReportFormat {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct OutputArguments {
    /// How to write the report
    #[arg(short = 'o', long = "output", value_name = "FORMAT", default_value = "text")]
    pub format: ReportFormat,
}

impl OutputArguments {
    /// The report as JSON, or as `describe` writes it.
    pub fn render<R: serde::Serialize>(
        &self,
        report: &R,
        describe: impl FnOnce(&mut OutputBuffer, &R),
    ) -> anyhow::Result<OutputBuffer> {
        if self.format == ReportFormat::Json {
            return OutputBuffer::json(report);
        }
        let mut out = OutputBuffer::default();
        describe(&mut out, report);
        Ok(out)
    }
}
