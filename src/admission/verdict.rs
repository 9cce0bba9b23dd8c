//! The answer to a request.

use itertools::Itertools;
use serde::Serialize;

use super::Patch;
use crate::policy::Mode;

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
        routed.chain(fenced).chain(
            self.findings.iter().map(|finding| (finding.severity.into(), finding.pool.as_deref())),
        )
    }

    /// The pools or the problems behind one outcome, for the log and the audit event.
    pub fn summary(&self, outcome: Outcome) -> Option<String> {
        self.outcomes().find(|(found, _)| *found == outcome)?;
        let problems =
            self.findings.iter().filter(|finding| Outcome::from(finding.severity) == outcome);
        let text = match outcome {
            Outcome::Routed => self.routed.join(","),
            Outcome::Fenced => self.fenced.join(","),
            _ => problems.map(|finding| &*finding.problem).collect_vec().join(" "),
        };
        Some(text)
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
    /// Which field does what.
    pub problem: String,
    /// What to do about it.
    pub fix: String,
}

impl Finding {
    /// A finding about no pool in particular.
    pub fn new(severity: Severity, problem: String, fix: String) -> Self {
        Self { severity, reason: Reason::Other, pool: None, problem, fix }
    }
}

/// What kind of thing is wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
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
