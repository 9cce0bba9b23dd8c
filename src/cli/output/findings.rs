//! What `audit` and `pools` both print: findings with their fixes, and accelerators in use.

use itertools::Itertools;

use super::{BAD, BOLD, CAUTION, DIM, GOOD, OutputBuffer, PLAIN};
use crate::reports::audit::{AuditFinding, Fix, FixMethod};
use crate::reports::pool_usage::Accelerators;

pub const NO_POOL: &str = "(no pool)";

pub fn describe_accelerators(accelerators: &Accelerators<'_>) -> String {
    accelerators
        .iter()
        .map(|(name, usage)| format!("{name}: {} used, {} free", usage.used, usage.free))
        .join("; ")
}

/// Under a heading for each workload.
pub fn write_findings(out: &mut OutputBuffer, findings: &[AuditFinding]) {
    for group in findings.chunk_by(|a, b| a.workload == b.workload) {
        match group.first().and_then(|first| first.workload.as_ref()) {
            Some(workload) => out.blank_line().line(BOLD, workload),
            None => out.blank_line().line(BOLD, "Nodes and the policy"),
        };
        let mut shown_fixes = Vec::new();
        group.iter().for_each(|finding| describe_finding(out, finding, &mut shown_fixes));
    }
}

/// A fix that several of a workload's findings share is shown only with the first.
fn describe_finding<'f>(
    out: &mut OutputBuffer,
    finding: &'f AuditFinding,
    shown_fixes: &mut Vec<&'f Fix>,
) {
    let style = if finding.is_note { CAUTION } else { BAD };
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
