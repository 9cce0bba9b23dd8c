//! Checks a pod that already runs against the policy, for `audit` and `init`.

use std::fmt;

use super::context::{Context, Origin, PodContext};
use super::placement::{MutatedPlacement, NodePin};
use super::violation::Violation;
use super::{Reason, checks};
use crate::api::Pod;
use crate::policy::{Mode, Pool, ProtectedNodes, Rule};

/// Checks a running pod against the policy. Built once for each workload, since its replicas have
/// the same pools.
pub struct RunningPodCheck<'a>(PodContext<'a>);

/// Why a pod does not belong on its node.
#[derive(Clone, PartialEq)]
pub enum Misplacement<'a> {
    /// It is on protected nodes where no rule lets it in.
    Inside(ProtectedNodes<'a>),
    /// It is in none of these, its `Required` pools.
    Outside(Vec<&'a Pool>),
}

impl<'a> Misplacement<'a> {
    /// The protected nodes that it is on, or the first pool that it should be in.
    pub fn target(&self) -> Option<ProtectedNodes<'a>> {
        match self {
            Self::Inside(target) => Some(*target),
            Self::Outside(pools) => pools.first().copied().map(ProtectedNodes::Pool),
        }
    }
}

impl fmt::Display for Misplacement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inside(target) => write!(f, "among {target}, where no rule lets it in"),
            Self::Outside(pools) => {
                let names = pools.iter().map(|pool| format!("pool \"{}\"", pool.name));
                write!(f, "outside {}, where it must run", itertools::join(names, " or "))
            }
        }
    }
}

impl<'a> RunningPodCheck<'a> {
    /// `None` for a pod that is exempt, or too large to judge.
    pub fn of(context: Context<'a>, pod: &'a Pod<'a>) -> Option<Self> {
        if context.policy.exempts(context.namespace) {
            return None;
        }
        context.cluster.work.restart();
        PodContext::new(context, pod, Origin::Running)
            .ok()
            .filter(|_| !context.cluster.work.has_run_out())
            .map(Self)
    }

    /// What is known to be wrong with the pod being on this node.
    pub fn on(&self, node: &'a str) -> Vec<Misplacement<'a>> {
        self.0.cluster.work.restart();
        let placement =
            MutatedPlacement { pin: Some(NodePin::Direct(node)), ..MutatedPlacement::of(&self.0) };
        let misplacement = |violation: Violation<'a>| match (violation.reason(), &violation) {
            (Reason::Trespass, _) => violation.target().map(Misplacement::Inside),
            (Reason::Confinement, Violation::Unconfined(pools, _)) => {
                Some(Misplacement::Outside(pools.iter().map(|required| required.pool).collect()))
            }
            _ => None,
        };
        let found = checks::violations(&self.0, &placement, Mode::Enforce);
        found
            .into_iter()
            .filter(|_| !placement.work.has_run_out())
            .filter_map(misplacement)
            .collect()
    }

    /// The pools of which it must run in one.
    pub fn required_pools(&self) -> Vec<&'a Pool> {
        let pools = checks::default_pool::or_candidates(&self.0);
        pools.into_iter().map(|candidate| candidate.pool).collect()
    }

    /// Whether the pod records whom it was admitted for.
    pub fn names_its_user(&self) -> bool {
        self.0.names_its_user()
    }

    /// Whether the pod matches the rule, or might if its creator were known and every look-up
    /// worked.
    pub fn may_match(&self, rule: &Rule) -> bool {
        self.0.cluster.work.restart();
        self.0.matches_ignoring_user(rule) != Ok(false)
    }
}
