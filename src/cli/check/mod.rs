//! `poolguard check`.

mod sarif;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};
use indicatif::ProgressBar;
use serde::Serialize;

use super::ExitStatus;
use super::input::{FileLocation, PolicyArguments, dns_label, read_manifests, read_snapshots};
use super::output::{AdmissionWriter, BAD, BOLD, DIM, GOOD, OutputBuffer, PLAIN};
use crate::admission::{ClusterView, UserInfo};
use crate::api::ObjectKind;
use crate::policy::{Policy, PolicyError};
use crate::reports::check::{CheckedManifest, Decision, check};
use crate::reports::formatting::count;
use crate::reports::outage;
use crate::snapshot::ClusterSnapshot;
use crate::snapshot::files::Entry;

#[derive(clap::Args)]
pub struct CheckArguments {
    /// Files, folders, or - for standard input. With none, only the policy is checked
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,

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
struct CheckReport {
    workloads: Vec<Located<CheckedManifest>>,
    errors: Vec<Located<DocumentError>>,
    summary: CheckSummary,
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
struct DocumentError {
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

pub fn run(arguments: &CheckArguments) -> Result<(OutputBuffer, ExitStatus)> {
    let mut report = CheckReport::default();
    match (arguments.policy.load(), arguments.paths.is_empty()) {
        (policy, false) => report.check_manifests(arguments, &Arc::new(policy?))?,
        (Ok(policy), true) => {
            ensure!(
                arguments.policy.policy.is_some(),
                "there is nothing to check. Name manifests, - for standard input, or a --policy"
            );
            report.notes = outage::held_up_pods(&Arc::new(policy));
        }
        (Err(error), true) => {
            let PolicyError { origin, problems } = error.downcast()?;
            for problem in problems {
                report.add_error(
                    FileLocation { file: origin.as_str().into(), line: problem.line },
                    problem.message,
                );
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
        let (mut snapshot, mut manifests) =
            (ClusterSnapshot::new(&arguments.namespace), Vec::new());
        read_snapshots(
            &arguments.snapshot,
            &ObjectKind::FACTS,
            &mut snapshot,
            &ProgressBar::hidden(),
        )?;
        read_manifests(&arguments.paths, |location, entry| match entry {
            Entry::Object(object) => match snapshot.propose(object) {
                Ok(Some(manifest)) => manifests.push((location, manifest)),
                Ok(None) => self.summary.facts += 1,
                Err(error) => self.add_error(location, error.to_string()),
            },
            Entry::Other => self.summary.skipped += 1,
            Entry::Broken(cause) => self.add_error(location, cause),
        })?;
        let CheckSummary { facts, skipped, broken, .. } = self.summary;
        // A failed `helm template` pipes nothing, and that must not pass.
        ensure!(manifests.len() + facts + skipped + broken > 0, "the input holds no objects");

        snapshot.index_nodes(policy);
        let cluster = ClusterView::given(&snapshot.store);
        let user = UserInfo {
            username: arguments.user.as_deref().unwrap_or_default().into(),
            groups: arguments.groups.iter().map(|group| group.as_str().into()).collect(),
        };
        for (location, manifest) in manifests {
            match check(policy, &cluster, &user, &manifest) {
                Ok(found) => self.add_workload(Located { location, found }),
                Err(error) => self.add_error(location, format!("{}: {error}", manifest.reference)),
            }
        }
        if snapshot.hosts.is_empty()
            && self.workloads.iter().any(|workload| workload.found.has_tolerations)
        {
            self.notes.push("No nodes were given, so tolerations are judged by the policy alone. Real nodes' taints can change a verdict; add them with --snapshot.".into());
        }
        Ok(())
    }

    fn add_workload(&mut self, workload: Located<CheckedManifest>) {
        *match workload.found.admission.verdict {
            Decision::Allowed => &mut self.summary.allowed,
            Decision::Undecided => &mut self.summary.undecided,
            Decision::Denied => &mut self.summary.denied,
        } += 1;
        self.workloads.push(workload);
    }

    fn add_error(&mut self, location: FileLocation, message: String) {
        self.summary.broken += 1;
        self.errors.push(Located { location, found: DocumentError { message } });
    }

    fn describe(&self, is_policy_only: bool) -> OutputBuffer {
        let (mut out, mut writer) = (OutputBuffer::default(), AdmissionWriter::default());
        for Located { location, found } in &self.workloads {
            out.text(PLAIN, format_args!("{location}: "))
                .text(BOLD, &found.reference)
                .text(PLAIN, ": ");
            writer.write(&mut out, &found.admission);
        }
        for Located { location, found } in &self.errors {
            out.text(PLAIN, format_args!("{location}: "))
                .text(BAD, "error: ")
                .line(PLAIN, &found.message);
        }
        if is_policy_only {
            if self.errors.is_empty() {
                out.line(GOOD, "The policy is valid.");
            }
            for note in &self.notes {
                out.line(PLAIN, note);
            }
            return out;
        }
        let CheckSummary { allowed, denied, undecided, broken, facts, skipped } = self.summary;
        let rest = [
            (denied, "denied"),
            (undecided, "undecided"),
            (broken, "broken"),
            (facts, "used as facts"),
            (skipped, "skipped"),
        ];
        out.blank_line().text(
            BOLD,
            format_args!(
                "{}: {allowed} allowed",
                count(allowed + denied + undecided + broken + facts + skipped, "object")
            ),
        );
        for (number, what) in rest.into_iter().filter(|(number, _)| *number > 0) {
            out.text(BOLD, format_args!(", {number} {what}"));
        }
        out.line(BOLD, ".");
        for note in &self.notes {
            out.line(DIM, note);
        }
        out
    }
}
