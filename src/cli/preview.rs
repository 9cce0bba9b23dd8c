//! `poolguard preview taint`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::ExitStatus;
use super::input::{ClusterArguments, PolicyArguments, Wanted};
use super::output::{
    BAD, BOLD, CAUTION, DIM, GOOD, OutputArguments, OutputBuffer, PLAIN, write_rejected_nodes,
};
use crate::api::{CustomKinds, LabelSelector, ObjectKind};
use crate::reports::formatting::{count, short_list};
use crate::reports::preview::{
    EvictedPod, PodOnNode, PreviewReport, Replacement, StayReason, StayingPod, TaintEdit, preview,
};
use crate::snapshot::OptionalKind;

const NODE_TYPES: [&str; 3] = ["nodes", "node", "no"];

#[derive(clap::Subcommand)]
pub enum PreviewCommand {
    /// Show what `kubectl taint` with the same arguments would evict, and where those pods could go
    Taint(PreviewTaintArguments),
}

#[derive(clap::Args)]
pub struct PreviewTaintArguments {
    /// Node names, then taints: key=value:Effect adds one, key:Effect- or key- removes
    #[arg(value_name = "NODE... TAINT", required = true)]
    words: Vec<String>,

    /// Choose the nodes by label
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<LabelSelector>,

    /// Choose every node
    #[arg(long, conflicts_with = "selector")]
    all: bool,

    /// Replace a taint of the same key and effect
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_value_t = false, default_missing_value = "true", action = clap::ArgAction::Set)]
    overwrite: bool,

    #[command(flatten)]
    policy: PolicyArguments,

    #[command(flatten)]
    output: OutputArguments,

    #[command(flatten)]
    cluster: ClusterArguments,
}

pub fn run(arguments: &PreviewTaintArguments) -> Result<(OutputBuffer, ExitStatus)> {
    let edit = parse_edit(arguments)?;
    let (chosen, source) = arguments.policy.choose(&arguments.cluster)?;
    let (policy, origin) = chosen.in_force();
    let (policy, mut kinds) = (
        policy.map(Arc::new),
        vec![ObjectKind::Node, ObjectKind::Namespace, ObjectKind::Pod, ObjectKind::DeviceClass],
    );
    kinds.extend(ObjectKind::workloads());
    if policy.is_some() {
        kinds.extend([ObjectKind::RuntimeClass, ObjectKind::Claim, ObjectKind::ClaimTemplate]);
    }
    let custom_kinds =
        policy.as_ref().map_or_else(CustomKinds::built_in, |policy| policy.workloads.clone());
    let mut snapshot = source.read(Wanted {
        kinds,
        optional_kinds: OptionalKind::STORAGE,
        custom_kinds,
        finished_pods: false,
    })?;
    policy.iter().for_each(|policy| snapshot.index_nodes(policy));
    let mut report = preview(&snapshot, policy.as_deref(), &edit)?;
    if let Some(only_namespace) = arguments.cluster.only_namespace(&snapshot)? {
        report.evicted.retain(|evicted| evicted.pod.namespace == *only_namespace);
        report.staying.retain(|staying| staying.pod.namespace == *only_namespace);
        report.unblocked.retain(|pod| pod.namespace == *only_namespace);
    }
    Ok((
        arguments.output.render(&report, &origin, describe)?,
        ExitStatus::with_findings(!report.evicted.is_empty()),
    ))
}

fn parse_edit(
    PreviewTaintArguments { words, selector, all, overwrite, .. }: &PreviewTaintArguments,
) -> Result<TaintEdit> {
    let is_taint = |word: &String| word.contains(['=', ':']) || word.ends_with('-');
    let (names, taints) = words.split_at(words.iter().take_while(|word| !is_taint(word)).count());
    ensure!(!taints.is_empty(), "name a taint, as key=value:NoExecute, or as key- to remove it");
    ensure!(taints.iter().all(is_taint), "name all the nodes before the taints");
    let is_type = |word: &str| NODE_TYPES.contains(&&*word.to_lowercase());
    let names =
        names.split_first().filter(|(first, _)| is_type(first)).map_or(names, |(_, rest)| rest);
    let without_type = |word: &String| {
        word.split_once('/')
            .filter(|(kind, _)| is_type(kind))
            .map_or(&**word, |(_, name)| name)
            .to_owned()
    };
    // An unset shell variable must not choose every node.
    ensure!(
        *selector != Some(LabelSelector::default()),
        "the selector is empty. To mean every node, use --all"
    );
    let selector = selector.clone().or(all.then(LabelSelector::default));
    ensure!(
        names.is_empty() == selector.is_some(),
        "choose the nodes in one way: by name, with --selector, or with --all"
    );
    let changes = taints.iter().map(|word| word.parse()).try_collect()?;
    Ok(TaintEdit {
        names: names.iter().map(without_type).collect(),
        selector,
        changes,
        overwrite: *overwrite,
    })
}

fn describe(
    out: &mut OutputBuffer,
    PreviewReport { nodes, evicted, staying, unblocked, unmodelled }: &PreviewReport,
) {
    out.line(PLAIN, format_args!("{}: {}", count(nodes.len(), "node"), short_list(nodes)));
    for same_delay in evicted.chunk_by(|a, b| a.after_seconds == b.after_seconds) {
        let when = match same_delay.first().map_or(0, |first| first.after_seconds) {
            0 => "at once".to_owned(),
            seconds => format!("after {seconds} s"),
        };
        out.blank_line()
            .line(BOLD, format_args!("Evicted {when}: {}", count(same_delay.len(), "pod")));
        // Consecutive replicas that are Pending for the same reasons show them once.
        let mut explained = None;
        for eviction in same_delay {
            describe_eviction(out, eviction);
            if let Replacement::Pending { summary: Some(summary), rejected } = &eviction.replacement
                && explained.replace((&eviction.pod.workload, summary))
                    != Some((&eviction.pod.workload, summary))
            {
                out.line(PLAIN, format_args!("    {summary}"));
                write_rejected_nodes(out, "    ", rejected);
            }
        }
    }
    if evicted.is_empty() {
        out.blank_line().line(GOOD, "No pod is evicted.");
    }
    if !staying.is_empty() {
        out.blank_line().line(BOLD, format_args!("Staying: {}", count(staying.len(), "pod")));
    }
    for StayingPod { pod, because } in staying {
        write_pod(out, pod, "on").line(
            DIM,
            match because {
                StayReason::Tolerates => "tolerates it",
                StayReason::NothingEvicts => "only NoExecute evicts",
                StayReason::EvictionCancelled => "no longer due for eviction",
                StayReason::Static => "a static pod",
            },
        );
    }
    if !unblocked.is_empty() {
        out.blank_line()
            .line(BOLD, format_args!("No longer Pending: {}", count(unblocked.len(), "pod")));
    }
    for pod in unblocked {
        write_pod(out, pod, "to").line(GOOD, "fits");
    }
    out.blank_line();
    for note in unmodelled {
        out.text(CAUTION, "Not modelled: ").line(PLAIN, note);
    }
    out.line(DIM, "Nothing was changed.");
}

fn describe_eviction(
    out: &mut OutputBuffer,
    EvictedPod { pod, taint, is_already_due, replacement, .. }: &EvictedPod,
) {
    write_pod(out, pod, "on");
    if *is_already_due {
        out.text(DIM, format_args!("counted from when {taint} came; "));
    }
    match replacement {
        Replacement::None => out.line(BAD, "a bare pod, which will not come back"),
        Replacement::JobFails => out.line(BAD, "its Job fails"),
        Replacement::EvictionLoop => out.line(
            BAD,
            "its template's nodeName sends each replacement back, to be evicted in turn",
        ),
        Replacement::NotRecreated => out.line(CAUTION, "its DaemonSet leaves this node"),
        Replacement::Placed { node, is_evicted_again: false } => {
            out.line(GOOD, format_args!("its replacement fits {node}"))
        }
        Replacement::Placed { node, .. } => {
            out.line(CAUTION, format_args!("its replacement fits {node}, to be evicted in turn"))
        }
        Replacement::UpToOperator { node } => out.line(
            CAUTION,
            format_args!("its work is lost, and it may not come back; if it does, {node} has room"),
        ),
        Replacement::Denied { reason } => {
            out.line(BAD, format_args!("its replacement would be denied: {reason}"))
        }
        Replacement::Pending { .. } => out.line(BAD, "its replacement would be Pending"),
    };
}

fn write_pod<'p>(
    out: &'p mut OutputBuffer,
    PodOnNode { namespace, name, node, .. }: &PodOnNode,
    preposition: &str,
) -> &'p mut OutputBuffer {
    out.text(PLAIN, format_args!("  {namespace}/{name} {preposition} {node}: "))
}
