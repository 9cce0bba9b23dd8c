//! `poolguard explain`.

mod target;
mod text;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use serde::Serialize;

use super::ExitStatus;
use super::input::{ClusterArguments, Exclusions, PolicyArguments, Wanted, read_manifests};
use super::output::{OutputArguments, OutputBuffer};
use crate::api::{CustomKinds, ObjectKind, WorkloadKind};
use crate::reports::explain::{ExplainTarget, Explanation, explain};
use crate::reports::formatting::{short_list, unlisted_notes};
use crate::snapshot::files::ManifestEntry;
use crate::snapshot::{ClusterSnapshot, Manifest, OptionalKind, Reference};
use target::Target;
use text::{describe, describe_parts};

#[derive(clap::Args)]
pub struct ExplainArguments {
    /// A pod or a workload in the cluster, such as deploy/web or raycluster/train. With -f, which one of the file's
    #[arg(value_name = "TYPE[/NAME]", required_unless_present = "filename")]
    target: Option<String>,

    /// Its name, after a TYPE alone
    name: Option<String>,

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

/// A custom workload, whose templates make different pods.
#[derive(Serialize)]
struct CustomExplanation<'a> {
    #[serde(flatten)]
    reference: &'a Reference,
    parts: &'a [Explanation],
}

pub fn run(arguments: &ExplainArguments) -> Result<(OutputBuffer, ExitStatus)> {
    let (chosen, source) = arguments.policy.choose(&arguments.cluster)?;
    let (policy, origin) = chosen.in_force();
    let policy = policy.map(Arc::new);
    let custom_kinds =
        policy.as_ref().map_or_else(CustomKinds::built_in, |policy| policy.workloads.clone());
    let target = arguments
        .target
        .as_deref()
        .map(|text| Target::parse(text, arguments.name.as_deref(), &custom_kinds))
        .transpose()?;
    let live = target.as_ref().filter(|_| arguments.filename.is_none());
    let is_live_custom = live.is_some_and(Target::is_custom);
    let listed_custom_kinds =
        if is_live_custom { custom_kinds.clone() } else { CustomKinds::default() };
    let mut snapshot = source.read(Wanted {
        kinds: kinds_to_read(live),
        optional_kinds: OptionalKind::ALL,
        custom_kinds: listed_custom_kinds,
        finished_pods: false,
    })?;
    snapshot.custom_kinds = custom_kinds;
    let manifests = match &arguments.filename {
        Some(path) => read_workload(path, target.as_ref(), &mut snapshot)?,
        None => Vec::new(),
    };
    policy.iter().for_each(|policy| snapshot.index_nodes(policy));
    let reference = match manifests.first() {
        Some(manifest) => manifest.reference.clone(),
        None => live.context("name a pod or a workload")?.within(&snapshot.default_namespace),
    };
    let targets = match live {
        None => ExplainTarget::of_templates(&snapshot, &manifests)?,
        Some(_) if is_live_custom => ExplainTarget::of_live_custom(&snapshot, &reference)?,
        Some(_) => vec![ExplainTarget::of_live(&snapshot, &reference)?],
    };
    let mut parts: Vec<_> =
        targets.iter().map(|target| explain(&snapshot, policy.as_deref(), target)).try_collect()?;
    if let Some(last) = parts.last_mut() {
        last.unmodelled.extend(unlisted_notes(&snapshot));
    }
    let out = match &parts[..] {
        [report] if reference.group.is_none() => {
            arguments.output.render(report, &origin, describe)?
        }
        parts => arguments.output.render(
            &CustomExplanation { reference: &reference, parts },
            &origin,
            describe_parts,
        )?,
    };
    Ok((out, ExitStatus::with_findings(!parts.iter().all(Explanation::is_schedulable))))
}

/// `live` is `None` for a manifest.
fn kinds_to_read(live: Option<&Target>) -> Vec<ObjectKind> {
    let mut kinds =
        vec![ObjectKind::Node, ObjectKind::Namespace, ObjectKind::Pod, ObjectKind::DeviceClass];
    kinds.extend([ObjectKind::Claim, ObjectKind::ClaimTemplate]);
    // A workload may own its pods through another, which must be listed too.
    let workloads = match (live, live.and_then(Target::workload_kind)) {
        (_, Some(kind @ WorkloadKind::CronJob)) => vec![kind, WorkloadKind::Job],
        (_, Some(kind @ WorkloadKind::Deployment)) => vec![kind, WorkloadKind::ReplicaSet],
        (Some(target), None) if target.is_custom() => WorkloadKind::ALL.to_vec(),
        (_, kind) => Vec::from_iter(kind),
    };
    if live.is_none() || !workloads.is_empty() {
        kinds.push(ObjectKind::RuntimeClass);
    }
    kinds.extend(workloads.into_iter().map(ObjectKind::Workload));
    kinds
}

/// The manifests of the one pod or workload to explain. The file's other objects are added to the snapshot.
fn read_workload(
    path: &PathBuf,
    target: Option<&Target>,
    snapshot: &mut ClusterSnapshot,
) -> Result<Vec<Manifest>> {
    let (mut found, mut problems) = (Vec::new(), Vec::new());
    read_manifests(std::slice::from_ref(path), &Exclusions::default(), |location, entry| {
        let manifests = match entry {
            ManifestEntry::Object(object) => snapshot.propose(object).map(Vec::from_iter),
            ManifestEntry::Other(object)
                if snapshot.custom_kinds.get(object.group, object.kind).is_some() =>
            {
                snapshot.propose_custom(object)
            }
            ManifestEntry::Other(object) => snapshot.propose_optional(object).map(|()| Vec::new()),
            ManifestEntry::Broken(cause) => return problems.push(format!("{location}: {cause}")),
        };
        match manifests {
            Ok(manifests) => found.push(manifests),
            Err(error) => problems.push(format!("{location}: {error}")),
        }
    })?;
    ensure!(problems.is_empty(), "{}", problems.join("\n"));
    let is_named = |Manifest { reference, .. }: &Manifest| {
        target.is_none_or(|target| target.within(&reference.namespace) == *reference)
    };
    found.retain(|manifests| manifests.first().is_some_and(is_named));
    let choices =
        short_list(found.iter().filter_map(|manifests| manifests.first()).map(|manifest| {
            format!(
                "{}/{}",
                manifest.reference.qualified_kind().to_lowercase(),
                manifest.reference.name
            )
        }));
    match found.into_iter().at_most_one() {
        Ok(manifests) => {
            manifests.with_context(|| format!("{} holds no such pod or workload", path.display()))
        }
        Err(_) => bail!("{} holds several workloads. Name one: {choices}", path.display()),
    }
}
