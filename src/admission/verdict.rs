//! The answer to a request.

use itertools::Itertools;
use json_patch::Patch;

use crate::policy::Mode;

/// What to change, and what to object to. The default admits the object as it is.
#[derive(Debug, Default)]
pub struct Verdict {
    pub patch: Patch,
    /// The pools that the patch routes the pod to.
    pub routed: Vec<String>,
    /// The pools that the patch keeps the pod off.
    pub fenced: Vec<String>,
    pub objections: Vec<Objection>,
}

impl Verdict {
    /// Whether the request is admitted.
    pub fn is_allowed(&self) -> bool {
        self.objections_of(Severity::Deny).next().is_none()
    }

    /// The objections of one severity.
    pub fn objections_of(&self, severity: Severity) -> impl Iterator<Item = &Objection> {
        self.objections.iter().filter(move |objection| objection.severity == severity)
    }

    /// What was done and why, by outcome, for the log and the audit event. Empty for a plain pass.
    pub fn summary(&self) -> impl Iterator<Item = (&'static str, String)> {
        let problems =
            |severity| self.objections_of(severity).map(|objection| &objection.problem).join(" ");
        let outcomes = [
            ("routed", self.routed.join(",")),
            ("fenced", self.fenced.join(",")),
            ("denied", problems(Severity::Deny)),
            ("warned", problems(Severity::Warn)),
            ("audited", problems(Severity::Audit)),
        ];
        outcomes.into_iter().filter(|(_, text)| !text.is_empty())
    }
}

/// Something wrong with a request.
#[derive(Debug, PartialEq, Eq)]
pub struct Objection {
    pub severity: Severity,
    /// The pool that it concerns, or `controlPlane`.
    pub pool: Option<String>,
    /// Which field does what.
    pub problem: String,
    /// What to do about it.
    pub fix: String,
}

/// Who hears of an objection. Ordered from the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
