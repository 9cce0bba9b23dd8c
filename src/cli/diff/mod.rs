//! `poolguard diff`.

mod sentences;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use super::ExitStatus;
use super::input::{ClusterArguments, InstallNamespace, Wanted};
use super::output::{BAD, BOLD, CAUTION, GOOD, OutputBuffer, PLAIN, printable};
use crate::api::ObjectKind;
use crate::reports::diff::{Difference, WorkloadChange, differences, workload_changes};
use crate::reports::formatting::unlisted_notes;
use crate::server::parse_paths;
use sentences::{Mark, Section};

/// GitHub takes no comment of over 65,536 characters, and a policy can touch thousands of workloads.
const MAX_WORKLOADS_IN_MARKDOWN: usize = 100;

#[derive(clap::Args)]
pub struct DiffArguments {
    /// The policy as it is: a file or a folder
    old: PathBuf,

    /// The policy as it would be
    new: PathBuf,

    /// How to write the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: DiffFormat,

    /// Also say which workloads of the current cluster would move or be denied. The flags below imply it
    #[arg(long)]
    cluster: bool,

    #[command(flatten)]
    install_namespace: InstallNamespace,

    #[command(flatten)]
    source: ClusterArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum DiffFormat {
    Text,
    Markdown,
    Json,
}

#[derive(Serialize)]
struct DiffReport {
    differences: Vec<Difference>,
    /// `None` if no cluster was read.
    workloads: Option<Vec<WorkloadChange>>,
    notes: Vec<String>,
}

pub fn run(arguments: &DiffArguments) -> Result<(OutputBuffer, ExitStatus)> {
    let read = |path| parse_paths(std::slice::from_ref(path));
    let (old, new) = (read(&arguments.old)?, read(&arguments.new)?);
    let mut report =
        DiffReport { differences: differences(&old, &new), workloads: None, notes: Vec::new() };
    if arguments.cluster || arguments.source.is_given() {
        let source = arguments.source.open()?;
        let install_namespace = arguments.install_namespace.within(&source);
        let snapshot = source.read(Wanted {
            kinds: ObjectKind::all().collect(),
            custom_kinds: new.workloads.clone(),
            ..Wanted::default()
        })?;
        let [old, new] = [old, new].map(|mut policy| {
            policy.exempt(&install_namespace);
            Arc::new(policy)
        });
        report.workloads = Some(workload_changes(
            &old,
            &new,
            &snapshot,
            arguments.source.only_namespace(&snapshot)?,
        ));
        report.notes = unlisted_notes(&snapshot);
    }
    let out = match arguments.output {
        DiffFormat::Text => text(&report),
        DiffFormat::Markdown => OutputBuffer::verbatim(markdown(&report)),
        DiffFormat::Json => OutputBuffer::json(&report)?,
    };
    Ok((out, ExitStatus::with_findings(!report.differences.is_empty())))
}

fn text(report: &DiffReport) -> OutputBuffer {
    let mut out = OutputBuffer::default();
    for Section { heading, lines } in sentences::sections(report, usize::MAX, str::to_owned) {
        out.blank_line().line(BOLD, heading);
        for (mark, line) in lines {
            let (style, sign) = match mark {
                Mark::Gain => (GOOD, '+'),
                Mark::Loss => (BAD, '-'),
                Mark::Change => (CAUTION, '~'),
                Mark::None => (PLAIN, ' '),
            };
            out.text(style, format_args!("  {sign} ")).line(PLAIN, line);
        }
    }
    out
}

fn markdown(report: &DiffReport) -> String {
    let mut text = String::from("## What this change to the placement policy does\n");
    for Section { heading, lines } in
        sentences::sections(report, MAX_WORKLOADS_IN_MARKDOWN, code_span)
    {
        text += &if lines.is_empty() {
            format!("\n{heading}\n")
        } else {
            format!("\n### {heading}\n\n")
        };
        text.extend(lines.iter().map(|(_, line)| format!("- {line}\n")));
    }
    text
}

/// Markdown reads nothing inside one: no link, mention, emphasis or HTML.
fn code_span(name: &str) -> String {
    let name = printable(name);
    let fence = "`".repeat(1 + name.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let padding = if name.is_empty() || name.contains('`') { " " } else { "" };
    format!("{fence}{padding}{name}{padding}{fence}")
}
