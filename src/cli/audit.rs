//! `poolguard audit`.

use std::sync::Arc;

use anyhow::Result;
use clap::ValueEnum;
use itertools::Itertools;

use super::ExitStatus;
use super::input::{ClusterArguments, PolicyArguments, Wanted};
use super::output::{
    BOLD, CAUTION, DIM, GOOD, NO_POOL, OutputArguments, OutputBuffer, describe_accelerators,
    write_findings,
};
use crate::policy::Mode;
use crate::reports::audit::{AuditReport, FindingKind, PoolRow, audit};
use crate::reports::formatting::count;

#[derive(clap::Args)]
pub struct AuditArguments {
    #[command(flatten)]
    policy: PolicyArguments,

    /// The kinds of finding that give exit code 1, or all, or none [default: those that are not notes]
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = failing_kinds, action = clap::ArgAction::Append)]
    fail_on: Option<Vec<&'static [FindingKind]>>,

    #[command(flatten)]
    output: OutputArguments,

    #[command(flatten)]
    cluster: ClusterArguments,
}

fn failing_kinds(word: &str) -> Result<&'static [FindingKind], String> {
    let all = FindingKind::value_variants();
    match word.trim() {
        "all" => Ok(all),
        "none" => Ok(&[]),
        word => all
            .iter()
            .find(|kind| kind.to_string() == word)
            .map(std::slice::from_ref)
            .ok_or_else(|| format!("use all, none, or some of {}", all.iter().format(", "))),
    }
}

pub fn run(arguments: &AuditArguments) -> Result<(OutputBuffer, ExitStatus)> {
    let (chosen, source) = arguments.policy.choose(&arguments.cluster)?;
    let (written, origin, install_namespace) = chosen.or_built_in()?;
    let is_partly_unenforced = written.modes() != [Mode::Enforce];
    let policy = Arc::new(written.enforced());
    let mut snapshot = source.read(Wanted::everything_for(&policy))?;
    snapshot.index_nodes(&policy);
    let report =
        audit(&policy, &snapshot, &install_namespace, arguments.cluster.only_namespace(&snapshot)?);
    let fails = report.findings.iter().any(|finding| match &arguments.fail_on {
        Some(kinds) => kinds.iter().any(|kinds| kinds.contains(&finding.kind)),
        None => !finding.is_note,
    });
    let out = arguments.output.render(&report, &origin, |out, report| {
        describe(out, report);
        if !fails && !report.findings.is_empty() {
            out.line(GOOD, "None of them fails the audit.");
        }
        if is_partly_unenforced {
            out.line(
                DIM,
                "Parts of this policy are in Warn or Audit mode. This is what Enforce would find.",
            );
        }
    })?;
    Ok((out, ExitStatus::with_findings(fails)))
}

fn describe(out: &mut OutputBuffer, AuditReport { pools, findings, notes }: &AuditReport<'_>) {
    let heading = ["POOL", "NODES", "PODS", "ACCELERATORS"].map(String::from);
    out.table(&[heading].into_iter().chain(pools.iter().map(row)).collect_vec());
    write_findings(out, findings);
    let kinds = findings.iter().map(|finding| finding.kind).sorted().dedup_with_count();
    let tally = kinds.map(|(number, kind)| format!("{number} {kind}")).join(", ");
    match findings.len() {
        0 => out.blank_line().line(GOOD, "No findings."),
        number => {
            out.blank_line().line(BOLD, format_args!("{}: {tally}.", count(number, "finding")))
        }
    };
    for note in notes {
        out.line(CAUTION, note);
    }
}

fn row(PoolRow { name, nodes, pods, accelerators }: &PoolRow<'_>) -> [String; 4] {
    [
        name.as_deref().unwrap_or(NO_POOL).to_owned(),
        nodes.to_string(),
        pods.to_string(),
        describe_accelerators(accelerators),
    ]
}
