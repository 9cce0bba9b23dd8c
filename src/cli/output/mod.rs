//! Results, for a person or a program, on standard output.

mod admission;
mod buffer;
mod findings;
mod rejected_nodes;

use serde::Serialize;

use super::input::PolicyOrigin;
pub use admission::AdmissionWriter;
pub use buffer::{BAD, BOLD, CAUTION, DIM, GOOD, OutputBuffer, PLAIN, printable};
pub use findings::{NO_POOL, describe_accelerators, write_findings};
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

#[derive(Serialize)]
struct WithPolicy<'a, R> {
    #[serde(flatten)]
    report: &'a R,
    policy: &'a PolicyOrigin,
}

impl OutputArguments {
    /// The report as JSON, or as `describe` writes it, with the policy that it is by.
    pub fn render<R: Serialize>(
        &self,
        report: &R,
        policy: &PolicyOrigin,
        describe: impl FnOnce(&mut OutputBuffer, &R),
    ) -> anyhow::Result<OutputBuffer> {
        if self.format == ReportFormat::Json {
            return OutputBuffer::json(&WithPolicy { report, policy });
        }
        let mut out = OutputBuffer::default();
        describe(&mut out, report);
        match policy {
            PolicyOrigin::Files { .. } | PolicyOrigin::NotGiven => &mut out,
            PolicyOrigin::Unreadable { .. } => out.blank_line().line(CAUTION, policy),
            _ => out.blank_line().line(DIM, policy),
        };
        Ok(out)
    }
}
