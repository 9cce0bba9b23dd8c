//! `poolguard audit`.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;

use super::ExitStatus;
use super::input::{ClusterArguments, PolicyArguments};
use super::output::{BAD, BOLD, CAUTION, DIM, GOOD, OutputArguments, OutputBuffer, PLAIN};
use crate::api::ObjectKind;
use crate::policy::Mode;
use crate::reports::audit::{
    AuditFinding, AuditReport, FindingKind, Fix, FixMethod, PoolRow, audit,
};
use crate::reports::formatting::count;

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
    let written = arguments.policy.load()?;
    let is_milder = written.modes() != [Mode::Enforce];
    let policy = Arc::new(written.enforced());
    let mut snapshot = arguments.cluster.read(&Vec::from_iter(ObjectKind::all()))?;
    snapshot.index_nodes(&policy);
    let (install_namespace, only) =
        (&arguments.policy.home.poolguard_namespace, arguments.cluster.only(&snapshot)?);
    let report = audit(&policy, &snapshot, install_namespace, only);
    let out = arguments.output.render(&report, |out, report| {
        describe(out, report);
        if is_milder {
            out.line(
                DIM,
                "Parts of this policy are in Warn or Audit mode. This is what Enforce would find.",
            );
        }
    })?;
    Ok((out, ExitStatus::with_findings(!report.findings.is_empty())))
}

fn describe(out: &mut OutputBuffer, AuditReport { pools, findings }: &AuditReport) {
    let heading = ["POOL", "NODES", "PODS", "ACCELERATORS"].map(String::from);
    out.table(&[heading].into_iter().chain(pools.iter().map(row)).collect_vec());
    for group in findings.chunk_by(|a, b| a.workload == b.workload) {
        match group.first().and_then(|first| first.workload.as_ref()) {
            Some(workload) => out.blank_line().line(BOLD, workload),
            None => out.blank_line().line(BOLD, "Nodes and the policy"),
        };
        let mut given = Vec::new();
        group.iter().for_each(|finding| describe_one(out, finding, &mut given));
    }
    let kinds = findings.iter().map(|finding| finding.kind).sorted().dedup_with_count();
    let tally = kinds.map(|(number, kind)| format!("{number} {}", label(kind))).join(", ");
    match findings.len() {
        0 => out.blank_line().line(GOOD, "No findings."),
        number => {
            out.blank_line().line(BOLD, format_args!("{}: {tally}.", count(number, "finding")))
        }
    };
}

/// A fix that mends several of a workload's findings is given with the first.
fn describe_one<'f>(out: &mut OutputBuffer, finding: &'f AuditFinding, given: &mut Vec<&'f Fix>) {
    let style = if finding.kind <= FindingKind::Denied { BAD } else { CAUTION };
    out.text(style, format_args!("  {}: ", label(finding.kind))).line(PLAIN, &finding.message);
    let fresh = finding.fixes.iter().filter(|fix| !given.contains(fix)).collect_vec();
    for (index, fix) in fresh.iter().enumerate() {
        out.text(DIM, if index == 0 { "    fix: " } else { "    or:  " }).line(PLAIN, &fix.action);
        if let Some(FixMethod::Policy(text) | FixMethod::Command(text)) = &fix.means {
            for line in text.lines() {
                out.line(GOOD, format_args!("           {line}"));
            }
        }
    }
    given.extend(fresh.into_iter().filter(|_| finding.workload.is_some()));
}

fn row(PoolRow { name, nodes, pods, accelerators }: &PoolRow) -> [String; 4] {
    let usage = accelerators
        .iter()
        .map(|(name, own)| format!("{name}: {} used, {} free", own.used, own.free))
        .join("; ");
    [name.as_deref().unwrap_or("(no pool)").to_owned(), nodes.to_string(), pods.to_string(), usage]
}

fn label(kind: FindingKind) -> String {
    serde_json::json!(kind).as_str().unwrap_or_default().to_owned()
}
