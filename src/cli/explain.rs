//! `poolguard explain`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::ExitStatus;
use super::input::{ClusterArguments, PolicyArguments, read_manifests};
use super::output::{
    AdmissionWriter, BAD, BOLD, CAUTION, DIM, GOOD, OutputArguments, OutputBuffer, PLAIN,
    write_rejected_nodes,
};
use crate::api::{ObjectKind, WorkloadKind};
use crate::reports::explain::{ExplainTarget, Explanation, NodeFit, ReplicaFit, explain};
use crate::reports::formatting::{count, short_list};
use crate::snapshot::files::Entry;
use crate::snapshot::{ClusterSnapshot, Manifest, Reference};

#[derive(clap::Args)]
pub struct ExplainArguments {
    /// A pod or a workload in the cluster, such as deploy/web. With -f, which one of the file's
    #[arg(value_name = "TYPE/NAME", value_parser = parse_target, required_unless_present = "filename")]
    target: Option<(ObjectKind, String)>,

    /// A manifest that has yet to be applied, or - for standard input
    #[arg(short, long, value_name = "FILE")]
    filename: Option<PathBuf>,

    #[command(flatten)]
    policy: PolicyArguments,

    #[command(flatten)]
    output: OutputArguments,

    #[command(flatten)]
    cluster: ClusterArguments,
}

pub fn run(arguments: &ExplainArguments) -> Result<(OutputBuffer, ExitStatus)> {
    let policy = arguments
        .policy
        .policy
        .as_ref()
        .map(|_| arguments.policy.load())
        .transpose()?
        .map(Arc::new);
    let mut kinds = vec![ObjectKind::Node, ObjectKind::Namespace, ObjectKind::Pod];
    let workload = arguments.target.as_ref().and_then(|(kind, _)| kind.workload());
    if policy.is_some() {
        kinds.extend([ObjectKind::Claim, ObjectKind::ClaimTemplate]);
    }
    if workload.is_some() || arguments.filename.is_some() {
        kinds.push(ObjectKind::RuntimeClass);
    }
    let live = workload.filter(|_| arguments.filename.is_none());
    // These own their pods through another workload, which must be listed too.
    let intermediate = live.and_then(|kind| match kind {
        WorkloadKind::CronJob => Some(WorkloadKind::Job),
        WorkloadKind::Deployment => Some(WorkloadKind::ReplicaSet),
        _ => None,
    });
    kinds.extend(live.into_iter().chain(intermediate).map(ObjectKind::Workload));

    let mut snapshot = arguments.cluster.read(&kinds)?;
    let manifest = arguments
        .filename
        .as_ref()
        .map(|path| read_manifest(path, arguments, &mut snapshot))
        .transpose()?;
    policy.iter().for_each(|policy| snapshot.index_nodes(policy));
    let target = match (&manifest, &arguments.target) {
        (Some(manifest), _) => ExplainTarget::of_manifest(&snapshot, manifest)?,
        (None, target) => {
            let (kind, name) = target.as_ref().context("name a pod or a workload")?;
            let namespace = snapshot.default_namespace.as_str().into();
            ExplainTarget::of_live(
                &snapshot,
                &Reference { namespace, kind: kind.name().into(), name: name.as_str().into() },
            )?
        }
    };
    let report = explain(&snapshot, policy.as_deref(), &target)?;
    Ok((
        arguments.output.render(&report, describe)?,
        ExitStatus::with_findings(!report.is_schedulable()),
    ))
}

/// The one pod or workload to explain. The file's other objects are added to the snapshot.
fn read_manifest(
    path: &PathBuf,
    arguments: &ExplainArguments,
    snapshot: &mut ClusterSnapshot,
) -> Result<Manifest> {
    let (mut found, mut problems) = (Vec::new(), Vec::new());
    read_manifests(std::slice::from_ref(path), |location, entry| match entry {
        Entry::Object(object) => match snapshot.propose(object) {
            Ok(manifest) => found.extend(manifest),
            Err(error) => problems.push(format!("{location}: {error}")),
        },
        Entry::Other => {}
        Entry::Broken(cause) => problems.push(format!("{location}: {cause}")),
    })?;
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    if let Some((kind, name)) = &arguments.target {
        found.retain(|manifest| {
            *manifest.reference.kind == *kind.name() && *manifest.reference.name == **name
        });
    }
    let choices = short_list(found.iter().map(|manifest| {
        format!("{}/{}", manifest.reference.kind.to_lowercase(), manifest.reference.name)
    }));
    match found.into_iter().at_most_one() {
        Ok(manifest) => {
            manifest.with_context(|| format!("{} holds no such pod or workload", path.display()))
        }
        Err(_) => bail!("{} holds several workloads. Name one: {choices}", path.display()),
    }
}

/// Reads `TYPE/NAME` as kubectl does. A name with no type is a pod's.
fn parse_target(text: &str) -> Result<(ObjectKind, String), &'static str> {
    let (word, name) = text.split_once('/').unwrap_or(("pod", text));
    let word = word.split('.').next().unwrap_or_default().to_lowercase();
    let short = |kind: ObjectKind| kind.workload().map_or("po", WorkloadKind::short_name);
    let mut kinds = ObjectKind::all().filter(|kind| !ObjectKind::FACTS.contains(kind));
    let found = kinds
        .find(|kind| [&*kind.name().to_lowercase(), kind.plural(), short(*kind)].contains(&&*word));
    found
        .map(|kind| (kind, name.to_owned()))
        .ok_or("the type must be pod or a built-in workload, such as deploy, sts, ds or job")
}

fn describe(out: &mut OutputBuffer, report: &Explanation) {
    out.text(BOLD, &report.reference);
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
    match &report.replicas {
        None => describe_fit(out, &report.first),
        Some(replicas) => describe_replicas(out, &report.first, replicas),
    }
    if !report.is_schedulable() {
        out.blank_line();
        for (index, change) in report.changes.iter().enumerate() {
            out.text(GOOD, if index == 0 { "Smallest change: " } else { "Or: " })
                .line(PLAIN, change);
        }
        if report.changes.is_empty() {
            out.line(
                PLAIN,
                "No small change to the pod would place it. It needs a node that suits it.",
            );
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
    first: &NodeFit,
    ReplicaFit { wanted, fit, running, placed, stuck }: &ReplicaFit,
) {
    out.text(
        if stuck.is_some() { BAD } else { GOOD },
        format_args!("{fit} of {} fit", count(*wanted, "replica")),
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
    describe_fit(out, stuck.as_ref().unwrap_or(first));
}

fn describe_fit(out: &mut OutputBuffer, NodeFit { feasible, scores, summary, rejected }: &NodeFit) {
    if feasible.is_empty() {
        out.line(BAD, summary.as_deref().unwrap_or("No node fits."));
    } else {
        let best = feasible.first().and_then(|first| scores.get(first));
        let (preferred, others) =
            feasible.split_at(feasible.iter().take_while(|name| scores.get(*name) == best).count());
        out.text(GOOD, format_args!("Fits {}: ", count(feasible.len(), "node")))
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
