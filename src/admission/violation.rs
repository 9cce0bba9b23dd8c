//! The ways in which a pod can break a policy.

use super::Reason;
use super::checks::fencing::FenceObstacle;
use super::checks::routing::CandidatePool;
use super::cluster_view::{Lookup, LookupError};
use crate::api::{LabelSelector, Node, PodSpec, Taint, Toleration};
use crate::policy::{Pool, ProtectedNodes};

pub enum Violation<'a> {
    Trespass(Trespass<'a>),
    /// It is not held to any of these, its `Required` pools.
    Unconfined(Vec<CandidatePool<'a>>, Escape<'a>),
    /// Whether it belongs to the pool depends on a missing fact.
    UndecidedRoute(&'a Pool, LookupError),
    /// It is being bound to a node with this untolerated taint, or else one that it does not select.
    BindingMismatch(&'a Node, Option<&'a Taint>),
}

/// The pod can land in an area where it is not welcome.
pub struct Trespass<'a> {
    pub target: ProtectedNodes<'a>,
    /// The tolerations that let it in, with their indices.
    pub tolerations: Vec<(usize, &'a Toleration<'a>)>,
    /// What it would have to exclude.
    pub labels: Vec<&'a LabelSelector>,
    pub cause: TrespassCause<'a>,
}

pub enum TrespassCause<'a> {
    /// A fence would do, but this pod has none and can no longer be given one.
    Unfenced,
    Unfenceable(FenceObstacle<'a>),
    /// Whether it is welcome depends on a missing fact.
    Undecided(LookupError),
}

/// How a pod gets out of its pools.
pub enum Escape<'a> {
    /// Its selectors match other nodes too.
    Loose,
    /// Its selectors match none of their nodes.
    RuledOut,
    Named(&'a Node),
    Unknown(LookupError),
}

impl<'a> Violation<'a> {
    pub fn target(&self) -> Option<ProtectedNodes<'a>> {
        match self {
            Self::Trespass(trespass) => Some(trespass.target),
            Self::Unconfined(pools, _) => {
                pools.first().map(|first| ProtectedNodes::Pool(first.pool))
            }
            Self::UndecidedRoute(pool, _) => Some(ProtectedNodes::Pool(pool)),
            Self::BindingMismatch(..) => None,
        }
    }

    pub fn reason(&self) -> Reason {
        use TrespassCause::{Undecided, Unfenceable};
        match self {
            Self::UndecidedRoute(..)
            | Self::Unconfined(_, Escape::Unknown(_))
            | Self::Trespass(Trespass {
                cause: Undecided(_) | Unfenceable(FenceObstacle::Unknown(_)),
                ..
            }) => Reason::MissingFact,
            Self::Trespass(_) => Reason::Trespass,
            Self::Unconfined(..) => Reason::Confinement,
            Self::BindingMismatch(..) => Reason::Other,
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

    /// Whether a toleration that `old` lacks takes part. Reach errs on the safe side, so a pod
    /// that trespassed already may not have been able to land until now.
    pub fn is_worse_than_in(&self, old: &PodSpec<'_>) -> bool {
        let is_new =
            |one: &Toleration<'_>| !old.tolerations.iter().any(|before| before.covers(one));
        matches!(self, Self::Trespass(trespass) if trespass.tolerations.iter().any(|(_, one)| is_new(one)))
    }

    /// Whether it rests on a claim that a release may simply not have created yet.
    pub fn awaits_a_claim(&self) -> bool {
        let (Self::UndecidedRoute(_, error)
        | Self::Trespass(Trespass { cause: TrespassCause::Undecided(error), .. })) = self
        else {
            return false;
        };
        matches!(error.lookup, Lookup::Claim(_) | Lookup::ClaimTemplate(_))
    }
}
