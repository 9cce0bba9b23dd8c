//! What admission would do to one manifest.

use serde::Serialize;
use serde_json::Value;

use crate::admission::{
    ClusterView, Context, DryRun, Finding, Patch, Reason, Severity, UserInfo, Verdict,
};
use crate::policy::Policy;
use crate::snapshot::{Manifest, ParseError, Reference};

/// The verdict on a pod or a workload.
#[derive(Serialize)]
pub struct CheckedManifest {
    #[serde(flatten)]
    pub reference: Reference,
    /// For a custom workload, the path to this one of its pod specs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    #[serde(flatten)]
    pub admission: AdmissionResult,
    /// Whether it tolerates a taint that is not transient. If so, the verdict may depend on which
    /// real nodes have that taint.
    #[serde(skip)]
    pub has_tolerations: bool,
}

/// What admission says and does.
#[derive(Serialize)]
pub struct AdmissionResult {
    pub verdict: Decision,
    pub exempt: bool,
    pub routed: Vec<String>,
    pub fenced: Vec<String>,
    #[serde(rename = "objections")]
    pub findings: Vec<Finding>,
    /// The patch for each of its pods, which applies after the API server's defaulting.
    pub patch: Patch,
    /// The patched fields, before and after.
    #[serde(skip)]
    pub change: Option<(Value, Value)>,
}

/// Whether the object is admitted. Ordered from the best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Allowed,
    /// The answer depends on an object that was not given, such as the pod's Namespace.
    Undecided,
    Denied,
}

impl Decision {
    pub(super) fn of(verdict: &Verdict) -> Self {
        if verdict.is_allowed() {
            Self::Allowed
        } else if verdict
            .findings_of(Severity::Deny)
            .all(|finding| finding.reason == Reason::MissingFact)
        {
            Self::Undecided
        } else {
            Self::Denied
        }
    }
}

impl AdmissionResult {
    pub(super) fn of(context: Context<'_>, dry_run: DryRun<'_>) -> Self {
        let verdict = Decision::of(&dry_run.verdict);
        let (Verdict { patch, routed, fenced, findings }, change) = dry_run.finish();
        let exempt = context.policy.exempts(context.namespace);
        let result = Self { verdict, exempt, routed, fenced, findings, patch, change };
        if verdict != Decision::Denied {
            return result;
        }
        // A denied pod is never stored, so what mutation did to it is left out.
        Self {
            routed: Vec::new(),
            fenced: Vec::new(),
            patch: Patch::default(),
            change: None,
            ..result
        }
    }
}

/// Fails if the manifest is one that the API server could not read either.
pub fn check(
    policy: &Policy,
    cluster: &ClusterView<'_>,
    user: &UserInfo<'_>,
    manifest: &Manifest,
) -> Result<CheckedManifest, ParseError> {
    let context = Context { policy, cluster, namespace: &manifest.reference.namespace };
    let pod = manifest.interned.pod()?;
    Ok(CheckedManifest {
        reference: manifest.reference.clone(),
        template: manifest.template_path().map(str::to_owned),
        admission: AdmissionResult::of(
            context,
            DryRun::of(context, user, manifest.source(), &pod)?,
        ),
        has_tolerations: pod
            .spec
            .tolerations
            .iter()
            .any(|toleration| !toleration.matches_only_transient_taints()),
    })
}
