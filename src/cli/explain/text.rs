//! An explanation, for a person.

use anstyle::Style;
use itertools::Itertools;

use super::CustomExplanation;
use crate::cli::output::{
    AdmissionWriter, BAD, BOLD, CAUTION, DIM, GOOD, OutputBuffer, PLAIN, write_rejected_nodes,
};
use crate::reports::explain::{Explanation, NodeFit, ReplicaFit, SchedulerMessage};
use crate::reports::formatting::{count, short_list};

pub fn describe_parts(
    out: &mut OutputBuffer,
    CustomExplanation { parts, .. }: &CustomExplanation<'_>,
) {
    for (index, part) in parts.iter().enumerate() {
        describe(if index > 0 { out.blank_line() } else { out }, part);
    }
    if parts.len() > 1 {
        let note = "Each of these is placed by itself, though they compete for the same nodes.";
        out.blank_line().text(CAUTION, "Not modelled: ").line(PLAIN, note);
    }
}

pub fn describe(out: &mut OutputBuffer, report: &Explanation) {
    out.text(BOLD, &report.reference);
    if let Some(template) = &report.template {
        out.text(PLAIN, format_args!(", {template}"));
    }
    if let Some(admission) = &report.admission {
        AdmissionWriter::default().write(out.text(PLAIN, ": "), admission);
    } else {
        let now = report
            .node
            .as_ref()
            .map(|node| format!(" runs on {node}. If it were scheduled again:"));
        out.line(PLAIN, now.unwrap_or_default());
    }
    if report.is_stopped_by_admission() {
        return;
    }
    out.blank_line();
    if report.suspended {
        out.line(CAUTION, "It is suspended, so it makes no pods until its owner, or a queue such as Kueue, resumes it. Then:").blank_line();
    }
    if let Some(SchedulerMessage { pod, message }) = &report.scheduler_message {
        out.text(BAD, format_args!("The scheduler says of pod {pod}: ")).line(PLAIN, message);
        out.line(DIM, "That differs from what follows, which is from the objects as they are now.")
            .blank_line();
    }
    for denial in report.refusal.iter().chain(&report.later_denial) {
        out.line(BAD, denial).blank_line();
    }
    match &report.replicas {
        None => describe_fit(out, &report.first, report.is_partial),
        Some(replicas) => describe_replicas(out, report, replicas),
    }
    if !report.fits() {
        out.blank_line();
        for sentence in report.new_nodes.sentences() {
            out.line(if report.new_nodes.can_be_supplied() { GOOD } else { CAUTION }, sentence);
        }
        out.blank_line();
        for (index, change) in report.changes.iter().enumerate() {
            out.text(GOOD, if index == 0 { "Smallest change: " } else { "Or: " })
                .line(PLAIN, change);
        }
        if report.changes.is_empty() && !report.new_nodes.can_be_supplied() {
            out.line(PLAIN, "No small change to the pod would place it.");
        }
    }
    for (heading, notes) in [("Note: ", &report.hints), ("Not modelled: ", &report.unmodelled)] {
        for note in notes {
            out.blank_line().text(CAUTION, heading).line(PLAIN, note);
        }
    }
}

fn describe_replicas(
    out: &mut OutputBuffer,
    Explanation { first, is_partial, is_daemon_set, .. }: &Explanation,
    ReplicaFit { wanted, fit, running, placed, stuck }: &ReplicaFit,
) {
    if let Some(NodeFit { rejected, .. }) = stuck.as_ref().filter(|_| *is_daemon_set) {
        match wanted {
            0 => out.line(BAD, "It gets no pods: its template fits no node."),
            _ => out.line(
                BAD,
                format_args!("Its pod is stuck on {} of {}:", wanted - fit, count(*wanted, "node")),
            ),
        };
        return write_rejected_nodes(out, "  ", rejected);
    }
    let (style, bound) = certainty(*is_partial);
    out.text(
        if stuck.is_some() { BAD } else { style },
        format_args!("{fit} of {} fit{bound}", count(*wanted, "replica")),
    );
    let placements = placed.iter().map(|(node, number)| format!("{number} on {node}"));
    let parts = (*running > 0)
        .then(|| format!("{running} running"))
        .into_iter()
        .chain((!placed.is_empty()).then(|| short_list(placements)));
    let parts = parts.format(", ").to_string();
    out.line(PLAIN, if parts.is_empty() { ".".into() } else { format!(": {parts}.") });
    out.blank_line().line(
        DIM,
        match stuck {
            _ if *running > 0 => "The next replica:",
            Some(_) if *fit > 0 => "The next replica:",
            _ => "The first replica:",
        },
    );
    describe_fit(out, stuck.as_ref().unwrap_or(first), false);
}

fn certainty(is_partial: bool) -> (Style, &'static str) {
    if is_partial { (CAUTION, ", by what is modelled") } else { (GOOD, "") }
}

fn describe_fit(
    out: &mut OutputBuffer,
    NodeFit { feasible, scores, summary, rejected }: &NodeFit,
    is_partial: bool,
) {
    if feasible.is_empty() {
        out.line(BAD, summary.as_deref().unwrap_or("No node fits."));
    } else {
        let best = feasible.first().and_then(|first| scores.get(first));
        let (preferred, others) =
            feasible.split_at(feasible.iter().take_while(|name| scores.get(*name) == best).count());
        let (style, bound) = certainty(is_partial);
        out.text(style, format_args!("Fits {}{bound}: ", count(feasible.len(), "node")))
            .text(PLAIN, short_list(preferred));
        out.line(
            PLAIN,
            if others.is_empty() {
                String::new()
            } else {
                format!("; less preferred: {}", short_list(others))
            },
        );
    }
    write_rejected_nodes(out, "  ", rejected);
}
