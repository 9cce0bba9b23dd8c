//! `poolguard audit`.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::ExitStatus;
use super::input::{ClusterArguments, PolicyArguments, Wanted};
use super::output::{BAD, BOLD, CAUTION, DIM, GOOD, OutputArguments, OutputBuffer, PLAIN};
use crate::api::ObjectKind;
use crate::policy::Mode;
use crate::reports::audit::{
    AuditFinding, AuditReport, FindingKind, Fix, FixMethod, PoolRow, audit,
};
use crate::reports::formatting::count;
use crate::snapshot::OptionalKind;

#[derive(clap::Args)]
pub struct AuditArguments {
    #[command(flatten)]
    policy: PolicyArguments,

    #[command(flatten)]
    output: OutputArguments,

    #[command(flatten)]
    cluster: ClusterArguments,
}

pub fn run(arguments: &AuditArguments) -> Result<(OutputBuffer, ExitStatus)> {
    let (chosen, source) = arguments.policy.choose(&arguments.cluster)?;
    let (written, origin, install_namespace) = chosen.or_built_in()?;
    let is_partly_unenforced = written.modes() != [Mode::Enforce];
    let policy = Arc::new(written.enforced());
    let mut snapshot = source.read(Wanted {
        kinds: ObjectKind::all().collect(),
        optional_kinds: OptionalKind::ALL,
        custom_kinds: policy.workloads.clone(),
        finished_pods: true,
    })?;
    snapshot.index_nodes(&policy);
    let report =
        audit(&policy, &snapshot, &install_namespace, arguments.cluster.only_namespace(&snapshot)?);
    let out = arguments.output.render(&report, &origin, |out, report| {
        describe(out, report);
        if is_partly_unenforced {
            out.line(
                DIM,
                "Parts of this policy are in Warn or Audit mode. This is what Enforce would find.",
            );
        }
    })?;
    Ok((out, ExitStatus::with_findings(!report.findings.is_empty())))
}

fn describe(out: &mut OutputBuffer, AuditReport { pools, findings, notes }: &AuditReport) {
    let heading = ["POOL", "NODES", "PODS", "ACCELERATORS"].map(String::from);
    out.table(&[heading].into_iter().chain(pools.iter().map(row)).collect_vec());
    for group in findings.chunk_by(|a, b| a.workload == b.workload) {
        match group.first().and_then(|first| first.workload.as_ref()) {
            Some(workload) => out.blank_line().line(BOLD, workload),
            None => out.blank_line().line(BOLD, "Nodes and the policy"),
        };
        let mut shown_fixes = Vec::new();
        group.iter().for_each(|finding| describe_finding(out, finding, &mut shown_fixes));
    }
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

/// A fix that several of a workload's findings share is shown only with the first.
fn describe_finding<'f>(
    out: &mut OutputBuffer,
    finding: &'f AuditFinding,
    shown_fixes: &mut Vec<&'f Fix>,
) {
    let style = if matches!(finding.kind, FindingKind::Misplaced | FindingKind::Denied) {
        BAD
    } else {
        CAUTION
    };
    out.text(style, format_args!("  {}: ", finding.kind)).line(PLAIN, &finding.message);
    let new_fixes = finding.fixes.iter().filter(|fix| !shown_fixes.contains(fix)).collect_vec();
    for (index, fix) in new_fixes.iter().enumerate() {
        out.text(DIM, if index == 0 { "    fix: " } else { "    or:  " }).line(PLAIN, &fix.action);
        if let Some(FixMethod::Policy(text) | FixMethod::Command(text)) = &fix.method {
            for line in text.lines() {
                out.line(GOOD, format_args!("           {line}"));
            }
        }
    }
    shown_fixes.extend(new_fixes.into_iter().filter(|_| finding.workload.is_some()));
}

fn row(PoolRow { name, nodes, pods, accelerators }: &PoolRow) -> [String; 4] {
    let usage = accelerators
        .iter()
        .map(|(name, usage)| format!("{name}: {} used, {} free", usage.used, usage.free))
        .join("; ");
    [name.as_deref().unwrap_or("(no pool)").to_owned(), nodes.to_string(), pods.to_string(), usage]
}
