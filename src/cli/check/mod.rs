//! `poolguard check`.

mod custom_kinds;
mod sarif;
mod text;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::ExitStatus;
use super::input::{
    Exclusions, FileLocation, LeftOutFile, PolicyArguments, describe_left_out, dns_label,
    read_manifests, read_snapshots,
};
use super::output::OutputBuffer;
use crate::admission::{ClusterView, UserInfo};
use crate::api::ObjectKind;
use crate::policy::{Place, Policy, PolicyError, Problem};
use crate::reports::check::{CheckedManifest, Decision, check};
use crate::reports::outage;
use crate::reports::policy_warnings::{self, PolicyWarning};
use crate::snapshot::files::ManifestEntry;
use crate::snapshot::{ClusterSnapshot, Manifest};
use custom_kinds::CustomKindNotes;

#[derive(clap::Args)]
pub struct CheckArguments {
    /// Files, folders, or - for standard input. With none, only the policy is checked
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

    /// Leave out what matches this in a folder, such as vendor or '**/test/*.yaml'; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,

    #[command(flatten)]
    policy: PolicyArguments,

    /// Take nodes, namespaces, RuntimeClasses and claims from this file too; may be repeated
    #[arg(long, value_name = "FILE")]
    snapshot: Vec<PathBuf>,

    /// The namespace of objects that name none
    #[arg(short, long, value_name = "NAME", value_parser = dns_label, default_value = "default")]
    namespace: String,

    /// The user who would create bare pods
    #[arg(long = "as", value_name = "USER")]
    user: Option<String>,

    /// One of that user's groups; may be repeated
    #[arg(long = "as-group", value_name = "GROUP")]
    groups: Vec<String>,

    /// How to write the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: CheckFormat,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum CheckFormat {
    Text,
    Json,
    Sarif,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct CheckReport {
    /// A custom workload has one for each template.
    workloads: Vec<Located<CheckedManifest>>,
    errors: Vec<Located<Message>>,
    /// About the policy.
    warnings: Vec<Located<Message>>,
    summary: CheckSummary,
    skipped_kinds: BTreeSet<String>,
    left_out: Vec<LeftOutFile>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct Located<T> {
    #[serde(flatten)]
    location: FileLocation,
    #[serde(flatten)]
    found: T,
}

#[derive(Serialize)]
struct Message {
    message: String,
}

#[derive(Default, Serialize)]
struct CheckSummary {
    allowed: usize,
    denied: usize,
    undecided: usize,
    broken: usize,
    /// Objects that describe the cluster, such as Nodes and Namespaces.
    facts: usize,
    skipped: usize,
}

impl From<Place> for FileLocation {
    fn from(Place { file, line }: Place) -> Self {
        Self { file: (*file).into(), line }
    }
}

pub fn run(arguments: &CheckArguments) -> Result<(OutputBuffer, ExitStatus)> {
    let mut report = CheckReport::default();
    match (arguments.policy.load(), arguments.paths.is_empty()) {
        (policy, false) => {
            let policy = Arc::new(policy?);
            report.add_warnings(policy_warnings::of_expiry(&policy, Timestamp::now()));
            report.check_manifests(arguments, &policy)?;
        }
        (Ok(policy), true) => {
            ensure!(
                !arguments.policy.policy.is_empty(),
                "there is nothing to check. Name manifests, - for standard input, or a --policy"
            );
            report.add_warnings(policy_warnings::all(&policy, Timestamp::now()));
            report.notes = outage::held_up_pods(&Arc::new(policy));
        }
        (Err(error), true) => {
            for Problem { place, message, .. } in error.downcast::<PolicyError>()?.problems {
                report.add_error(FileLocation::from(place), message);
            }
        }
    }
    let out = match arguments.output {
        CheckFormat::Text => report.describe(arguments.paths.is_empty()),
        CheckFormat::Json => OutputBuffer::json(&report)?,
        CheckFormat::Sarif => OutputBuffer::json(&sarif::log(&report))?,
    };
    let CheckSummary { denied, undecided, broken, .. } = report.summary;
    Ok((out, ExitStatus::with_findings(denied + undecided + broken > 0)))
}

impl CheckReport {
    fn check_manifests(&mut self, arguments: &CheckArguments, policy: &Arc<Policy>) -> Result<()> {
        let mut snapshot = ClusterSnapshot::new(&arguments.namespace);
        snapshot.custom_kinds = policy.workloads.clone();
        read_snapshots(
            &arguments.snapshot,
            &ObjectKind::FACTS,
            &mut snapshot,
            &ProgressBar::hidden(),
        )?;
        let objects = self.read_objects(arguments, &mut snapshot)?;
        snapshot.index_nodes(policy);
        let cluster = ClusterView::given(&snapshot.store);
        let user = UserInfo {
            username: arguments.user.as_deref().unwrap_or_default().into(),
            groups: arguments.groups.iter().map(|group| group.as_str().into()).collect(),
        };
        for (location, manifests) in objects {
            let checked = manifests.iter().map(|manifest| {
                check(policy, &cluster, &user, manifest)
                    .map_err(|error| format!("{}: {error}", manifest.reference))
            });
            match checked.collect() {
                Ok(checked) => self.add_workload(&location, checked),
                Err(message) => self.add_error(location, message),
            }
        }
        if snapshot.hosts.is_empty()
            && self.workloads.iter().any(|workload| workload.found.has_tolerations)
        {
            self.notes.push("No nodes were given, so tolerations are judged by the policy alone. Real nodes' taints can change a verdict; add them with --snapshot.".into());
        }
        Ok(())
    }

    /// The manifests of each pod and workload. Everything else is counted, and noted.
    fn read_objects(
        &mut self,
        arguments: &CheckArguments,
        snapshot: &mut ClusterSnapshot,
    ) -> Result<Vec<(FileLocation, Vec<Manifest>)>> {
        let (mut objects, mut kinds) = (Vec::new(), CustomKindNotes::default());
        let excluded = Exclusions::new(&arguments.exclude)?;
        self.left_out =
            read_manifests(&arguments.paths, &excluded, |location, entry| match entry {
                ManifestEntry::Object(object) => match snapshot.propose(object) {
                    Ok(Some(manifest)) => objects.push((location, vec![manifest])),
                    Ok(None) => self.summary.facts += 1,
                    Err(error) => self.add_error(location, error.to_string()),
                },
                ManifestEntry::Other(object) => match snapshot.propose_custom(object) {
                    Ok(manifests) => {
                        kinds.add(&snapshot.custom_kinds, object, !manifests.is_empty());
                        if manifests.is_empty() {
                            self.summary.skipped += 1;
                        } else {
                            objects.push((location, manifests));
                        }
                    }
                    Err(error) => self.add_error(location, error.to_string()),
                },
                ManifestEntry::Broken(cause) => self.add_error(location, cause),
            })?;
        self.notes = describe_left_out(&self.left_out);
        let CheckSummary { facts, skipped, broken, .. } = self.summary;
        // A failed `helm template` pipes nothing, and that must not pass.
        ensure!(
            objects.len() + facts + skipped + broken > 0,
            ["the input holds no objects.".to_owned()].iter().chain(&self.notes).join(" ")
        );
        self.notes.extend(kinds.sentences());
        self.skipped_kinds = kinds.skipped;
        Ok(objects)
    }

    /// An object counts once, by the worst of its templates.
    fn add_workload(&mut self, location: &FileLocation, checked: Vec<CheckedManifest>) {
        *match checked.iter().map(|found| found.admission.verdict).max() {
            Some(Decision::Allowed) | None => &mut self.summary.allowed,
            Some(Decision::Undecided) => &mut self.summary.undecided,
            Some(Decision::Denied) => &mut self.summary.denied,
        } += 1;
        self.workloads
            .extend(checked.into_iter().map(|found| Located { location: location.clone(), found }));
    }

    fn add_warnings(&mut self, warnings: Vec<PolicyWarning>) {
        let located = |PolicyWarning { place, message }| Located {
            location: FileLocation::from(place),
            found: Message { message },
        };
        self.warnings.extend(warnings.into_iter().map(located));
    }

    fn add_error(&mut self, location: FileLocation, mut message: String) {
        if message.contains("${") {
            message += ". If Flux fills that in, check the result: flux envsubst < FILE | poolguard check -";
        }
        self.summary.broken += 1;
        self.errors.push(Located { location, found: Message { message } });
    }
}
