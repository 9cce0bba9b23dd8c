//! What the eviction controller does to a running pod, given its node's taints.

use crate::api::{Taint, TaintEffect, Toleration};

/// A pod's removal from its node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Eviction<'t> {
    /// Zero if it is immediate.
    pub after_seconds: u64,
    pub taint: &'t Taint,
}

impl<'t> Eviction<'t> {
    /// The earliest eviction, or `None` if the pod stays. For each taint, only the first toleration
    /// that matches counts.
    pub fn of(tolerations: &[Toleration<'_>], taints: &'t [Taint]) -> Option<Self> {
        let eviction_by = |taint: &'t Taint| {
            let seconds =
                match tolerations.iter().find(|toleration| toleration.tolerates(taint.exactly())) {
                    Some(toleration) => toleration.toleration_seconds?,
                    None => 0,
                };
            Some(Self { after_seconds: seconds.try_into().unwrap_or(0), taint })
        };
        let no_execute = taints.iter().filter(|taint| taint.effect == TaintEffect::NoExecute);
        no_execute.filter_map(eviction_by).min_by_key(|eviction| eviction.after_seconds)
    }
}
