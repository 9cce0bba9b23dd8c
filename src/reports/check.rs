//! What admission would do to one manifest.

use serde::Serialize;
use serde_json::Value;

use crate::admission::{
    Caller, Facts, Ground, Objection, Patch, Rehearsal, Setting, Severity, Verdict,
};
use crate::api::is_transient_key;
use crate::policy::Policy;
use crate::snapshot::{Invalid, Manifest, Reference};

/// The verdict on a pod or a workload.
#[derive(Serialize)]
pub struct Checked {
    #[serde(flatten)]
    pub reference: Reference,
    #[serde(flatten)]
    pub admission: Admission,
    /// Whether it tolerates a lasting taint, which real nodes could give another meaning.
    #[serde(skip)]
    pub has_tolerations: bool,
}

/// What admission says and does.
#[derive(Serialize)]
pub struct Admission {
    pub verdict: Ruling,
    pub exempt: bool,
    pub routed: Vec<String>,
    pub fenced: Vec<String>,
    pub objections: Vec<Objection>,
    /// For each pod, once it has the API server's defaults.
    pub patch: Patch,
    /// The patched fields, before and after.
    #[serde(skip)]
    pub change: Option<(Value, Value)>,
}

/// Whether it gets in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Ruling {
    Allowed,
    /// Only a missing fact stands in its way.
    Undecided,
    Denied,
}

impl Ruling {
    pub(super) fn of(verdict: &Verdict) -> Self {
        if verdict.is_allowed() {
            Self::Allowed
        } else if verdict.objections_of(Severity::Deny).all(|one| one.ground == Ground::MissingFact)
        {
            Self::Undecided
        } else {
            Self::Denied
        }
    }
}

impl Admission {
    pub(super) fn of(setting: Setting<'_>, rehearsal: Rehearsal<'_>) -> Self {
        let verdict = Ruling::of(&rehearsal.verdict);
        let (Verdict { patch, routed, fenced, objections }, change) = rehearsal.finish();
        let exempt = setting.policy.exempts(setting.namespace);
        let admitted = Self { verdict, exempt, routed, fenced, objections, patch, change };
        if verdict != Ruling::Denied {
            return admitted;
        }
        Self {
            routed: Vec::new(),
            fenced: Vec::new(),
            patch: Patch::default(),
            change: None,
            ..admitted
        }
    }
}

/// Fails if the manifest is one that the API server could not read either.
pub fn check(
    policy: &Policy,
    facts: &Facts<'_>,
    caller: &Caller<'_>,
    manifest: &Manifest,
) -> Result<Checked, Invalid> {
    let setting = Setting { policy, facts, namespace: &manifest.reference.namespace };
    let pod = manifest.sketch.pod()?;
    Ok(Checked {
        reference: manifest.reference.clone(),
        admission: Admission::of(setting, Rehearsal::of(setting, caller, manifest.kind, &pod)?),
        has_tolerations: pod.spec.tolerations.iter().any(|one| !is_transient_key(&one.key)),
    })
}
