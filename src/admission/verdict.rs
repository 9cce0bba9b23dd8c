//! The answer to a request.

use std::borrow::Cow;
use std::fmt;

use itertools::Itertools;
use serde::Serialize;

use super::Patch;
use crate::api::cut_to;
use crate::policy::Mode;

/// Log collectors split or drop lines of over 16 KB.
const MAX_SUMMARY_BYTES: usize = 2_000;

/// What to change, and what is wrong. The default admits the object as it is.
#[derive(Debug, Default)]
pub struct Verdict {
    pub patch: Patch,
    /// The pools that the patch routes the pod to.
    pub routed: Vec<String>,
    /// The pools that the patch keeps the pod off.
    pub fenced: Vec<String>,
    pub findings: Vec<Finding>,
}

impl Verdict {
    /// Whether the request is admitted.
    pub fn is_allowed(&self) -> bool {
        self.findings_of(Severity::Deny).next().is_none()
    }

    /// The findings of one severity.
    pub fn findings_of(&self, severity: Severity) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(move |finding| finding.severity == severity)
    }

    /// Each thing that was done, with the pool that it concerns. Empty for a plain pass.
    pub fn outcomes(&self) -> impl Iterator<Item = (Outcome, Option<&str>)> {
        let routed = self.routed.iter().map(|pool| (Outcome::Routed, Some(&**pool)));
        let fenced = self.fenced.iter().map(|pool| (Outcome::Fenced, Some(&**pool)));
        let found = self.findings.iter().flat_map(|finding| {
            let pools = [finding.pool.as_deref()]
                .into_iter()
                .chain(finding.other_pools.iter().map(|pool| Some(&**pool)));
            pools.map(|pool| (finding.severity.into(), pool))
        });
        routed.chain(fenced).chain(found)
    }

    /// The pools or the problems behind one outcome, for the log and the audit event.
    pub fn summary(&self, outcome: Outcome) -> Option<Cow<'_, str>> {
        let problems =
            self.findings.iter().filter(|finding| Outcome::from(finding.severity) == outcome);
        match outcome {
            Outcome::Routed => summarise(&self.routed, ","),
            Outcome::Fenced => summarise(&self.fenced, ","),
            _ => summarise(problems.map(|finding| &finding.problem), " "),
        }
    }
}

/// Joins the parts and cuts them short. There is usually one, which is not copied.
fn summarise<'a>(
    parts: impl IntoIterator<Item = &'a String>,
    separator: &str,
) -> Option<Cow<'a, str>> {
    match parts.into_iter().at_most_one() {
        Ok(only) => Some(cut_to(only?, MAX_SUMMARY_BYTES).into()),
        Err(mut all) => Some(cut_to(&all.join(separator), MAX_SUMMARY_BYTES).to_owned().into()),
    }
}

/// What was done to a request, as logs, metrics and audit annotations count it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Outcome {
    Routed,
    Fenced,
    Denied,
    Warned,
    Audited,
}

impl Outcome {
    /// Every outcome.
    pub const ALL: [Self; 5] =
        [Self::Routed, Self::Fenced, Self::Denied, Self::Warned, Self::Audited];

    /// Its name in logs, metrics and audit annotations.
    pub fn name(self) -> &'static str {
        match self {
            Self::Routed => "routed",
            Self::Fenced => "fenced",
            Self::Denied => "denied",
            Self::Warned => "warned",
            Self::Audited => "audited",
        }
    }
}

impl From<Severity> for Outcome {
    fn from(severity: Severity) -> Self {
        match severity {
            Severity::Audit => Self::Audited,
            Severity::Warn => Self::Warned,
            Severity::Deny => Self::Denied,
        }
    }
}

/// Something wrong with a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Finding {
    pub severity: Severity,
    #[serde(rename = "ground")]
    pub reason: Reason,
    /// The pool that it concerns, or `controlPlane`.
    pub pool: Option<String>,
    /// The further pools that the same toleration opens.
    #[serde(rename = "otherPools", skip_serializing_if = "Vec::is_empty")]
    pub other_pools: Vec<String>,
    /// Which field does what.
    pub problem: String,
    /// What the author can do about it.
    pub fix: String,
    /// What the namespace may use, and what to ask of a cluster admin.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub note: String,
}

impl Finding {
    /// A finding about no pool in particular.
    pub fn new(severity: Severity, problem: String, fix: String) -> Self {
        Self {
            severity,
            reason: Reason::Other,
            pool: None,
            other_pools: Vec::new(),
            problem,
            fix,
            note: String::new(),
        }
    }

    /// Every pool that it concerns.
    pub fn pools(&self) -> impl Iterator<Item = &str> {
        self.pool.iter().chain(&self.other_pools).map(String::as_str)
    }
}

/// One line. A pod that breaks a guarantee is told first what its author can do.
impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { problem, fix, note, .. } = self;
        let sentences = match (self.severity, self.reason) {
            (Severity::Deny, Reason::Trespass | Reason::Confinement) => [fix, problem, note],
            _ => [problem, fix, note],
        };
        write!(f, "{}", sentences.into_iter().filter(|text| !text.is_empty()).format(" "))
    }
}

/// What kind of thing is wrong. Ordered from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Reason {
    /// The pod can land where no rule lets it.
    Trespass,
    /// The pod is not kept to its own pools.
    Confinement,
    /// The answer depends on something that could not be had.
    MissingFact,
    /// Not a problem of its own: its `fix` mends all the other findings about a DaemonSet.
    #[serde(rename = "other")]
    DaemonSetRemedy,
    /// A DaemonSet's template does not tolerate the nodes that it selects.
    #[serde(rename = "other")]
    NoPods,
    Other,
}

/// Who hears of a finding. Ordered from the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    /// The log and the audit event.
    Audit,
    /// The caller too.
    Warn,
    /// The request is refused.
    Deny,
}

impl From<Mode> for Severity {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Audit => Self::Audit,
            Mode::Warn => Self::Warn,
            Mode::Enforce => Self::Deny,
        }
    }
}
