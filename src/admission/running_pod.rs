//! Holds a pod that already runs against the policy.

use std::fmt;

use super::context::{Case, Form, Setting};
use super::placement::Draft;
use super::violation::Violation;
use super::{Ground, validate};
use crate::api::Pod;
use crate::policy::{Area, Mode, Pool, Rule};

/// One pod's pools and welcomes, which its replicas share.
pub struct Standing<'a>(Case<'a>);

/// Why a pod does not belong on its node.
#[derive(Clone, PartialEq)]
pub enum Misplacement<'a> {
    /// It is in an area where it is not welcome.
    Inside(Area<'a>),
    /// It is in none of these, its `Required` pools.
    Outside(Vec<&'a Pool>),
}

impl<'a> Misplacement<'a> {
    /// The area that it is in, or the first that it should be in.
    pub fn area(&self) -> Option<Area<'a>> {
        match self {
            Self::Inside(area) => Some(*area),
            Self::Outside(pools) => pools.first().copied().map(Area::Pool),
        }
    }
}

impl fmt::Display for Misplacement<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Inside(area) => write!(f, "among {area}, where no rule lets it in"),
            Self::Outside(pools) => {
                let names = pools.iter().map(|pool| format!("pool \"{}\"", pool.name));
                write!(f, "outside {}, where it must run", itertools::join(names, " or "))
            }
        }
    }
}

impl<'a> Standing<'a> {
    /// `None` for a pod that is exempt, or too large to judge.
    pub fn of(setting: Setting<'a>, pod: &'a Pod<'a>) -> Option<Self> {
        if setting.policy.exempts(setting.namespace) {
            return None;
        }
        Case::new(setting, pod, Form::Binding("")).ok().map(Self)
    }

    /// What is known to be wrong with the pod being on this node.
    pub fn on(&mut self, node: &'a str) -> Vec<Misplacement<'a>> {
        self.0.form = Form::Binding(node);
        let misplacement = |violation: Violation<'a>| match (violation.ground(), &violation) {
            (Ground::Trespass, _) => violation.area().map(Misplacement::Inside),
            (Ground::Confinement, Violation::Unconfined(pools, _)) => {
                Some(Misplacement::Outside(pools.iter().map(|one| one.pool).collect()))
            }
            _ => None,
        };
        let found = validate::violations(&self.0, &Draft::of(&self.0), Mode::Enforce);
        found.into_iter().filter_map(misplacement).collect()
    }

    /// Whether the pod matches the rule, or might if its caller and every fact were known.
    pub fn may_match(&self, rule: &Rule) -> bool {
        self.0.matches_whoever_calls(rule) != Ok(false)
    }
}
