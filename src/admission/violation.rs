//! The ways in which a pod can break a policy.

use super::Reason;
use super::checks::candidates::CandidatePool;
use super::checks::fencing::FenceObstacle;
use super::cluster_view::{Lookup, LookupError};
use crate::api::{LabelSelector, Node, PodSpec, Toleration, WorkMeter};
use crate::policy::{Pool, ProtectedNodes};

pub enum Violation<'a> {
    Trespass(Trespass<'a>),
    /// It is not held to any of these, its `Required` pools.
    Unconfined(Vec<CandidatePool<'a>>, ConfinementGap<'a>),
    /// Whether it belongs to the pool depends on a look-up that failed.
    UndecidedRoute(&'a Pool, LookupError),
}

/// The pod can land on protected nodes where no rule lets it in.
pub struct Trespass<'a> {
    pub target: ProtectedNodes<'a>,
    /// The tolerations that let it in, with their indices.
    pub tolerations: Vec<(usize, &'a Toleration<'a>)>,
    /// What it would have to exclude.
    pub labels: Vec<&'a LabelSelector>,
    pub cause: TrespassCause<'a>,
}

/// Why a trespasser is reported and not fenced.
pub enum TrespassCause<'a> {
    /// A fence would do, but this pod has none and can no longer be given one.
    Unfenced,
    Unfenceable(FenceObstacle<'a>),
    /// Whether it is allowed depends on a look-up that failed.
    Undecided(LookupError),
}

/// How a pod gets out of its pools.
pub enum ConfinementGap<'a> {
    /// Its selectors match other nodes too.
    Loose,
    /// Its selectors match none of their nodes.
    RuledOut,
    /// It names this node, which is in none of them.
    Named(&'a Node),
    /// It names a node that could not be looked up.
    Unknown(LookupError),
}

impl<'a> Violation<'a> {
    pub fn as_trespass(&self) -> Option<&Trespass<'a>> {
        if let Self::Trespass(trespass) = self { Some(trespass) } else { None }
    }

    /// The pool that it is counted under.
    pub fn target(&self) -> Option<ProtectedNodes<'a>> {
        match self {
            Self::Trespass(trespass) => Some(trespass.target),
            Self::Unconfined(pools, _) => {
                pools.first().map(|first| ProtectedNodes::Pool(first.pool))
            }
            Self::UndecidedRoute(pool, _) => Some(ProtectedNodes::Pool(pool)),
        }
    }

    pub fn reason(&self) -> Reason {
        use TrespassCause::{Undecided, Unfenceable};
        match self {
            Self::UndecidedRoute(..)
            | Self::Unconfined(_, ConfinementGap::Unknown(_))
            | Self::Trespass(Trespass {
                cause: Undecided(_) | Unfenceable(FenceObstacle::Unknown(_)),
                ..
            }) => Reason::MissingFact,
            Self::Trespass(_) => Reason::Trespass,
            Self::Unconfined(..) => Reason::Confinement,
        }
    }

    /// Whether the two break the same rule in the same place.
    pub fn is_like(&self, other: &Violation<'_>) -> bool {
        match (self, other) {
            (Self::Trespass(a), Violation::Trespass(b)) => a.target == b.target,
            (Self::Unconfined(..), Violation::Unconfined(..)) => true,
            (Self::UndecidedRoute(_, a), Violation::UndecidedRoute(_, b)) => a.lookup == b.lookup,
            _ => false,
        }
    }

    /// Whether an update adds a toleration that takes part in this trespass. Reach errs on the safe
    /// side, so a pod that trespassed on paper already may not have been able to land until now.
    pub fn is_worse_than_in(&self, old: &PodSpec<'_>, work: &WorkMeter) -> bool {
        let is_new = |toleration: &Toleration<'_>| {
            work.spend(2 * old.tolerations.len())
                && !old
                    .tolerations
                    .iter()
                    .any(|before| before == toleration || before.covers(toleration))
        };
        matches!(self, Self::Trespass(trespass) if trespass.tolerations.iter().any(|(_, toleration)| is_new(toleration)))
    }

    /// Whether a new pod would get a fence in its place.
    pub fn lacks_only_a_fence(&self) -> bool {
        matches!(self, Self::Trespass(Trespass { cause: TrespassCause::Unfenced, .. }))
    }

    /// Whether it depends on a missing claim, which a Helm release may be about to create.
    pub fn awaits_a_claim(&self) -> bool {
        let (Self::UndecidedRoute(_, error)
        | Self::Trespass(Trespass { cause: TrespassCause::Undecided(error), .. })) = self
        else {
            return false;
        };
        matches!(error.lookup, Lookup::Claim(_) | Lookup::ClaimTemplate(_))
    }
}
