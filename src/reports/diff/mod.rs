//! What a change to a policy does.
//!
//! Everything that a verdict reads is compared, so policies with no difference here give every pod the same
//! verdict. How they are split into files, and the order of rules in a list, are no part of that.

mod access;
mod settings;
mod workloads;

use std::collections::HashMap;

use itertools::Itertools;
use serde::Serialize;

pub use access::{Access, AccessChange, Direction};
pub use settings::SettingChange;
pub use workloads::{Effect, Outcome, WorkloadChange, workload_changes};

use crate::policy::{Policy, Pool, ProtectedNodes, Protection, Rule};

/// What differs in one pool, on the control plane, or at the top level.
#[derive(Serialize)]
pub struct Difference {
    /// `None` for the top level.
    pub pool: Option<String>,
    pub presence: Presence,
    /// Whether it has `perNamespaceLabel`, so that the change holds for every team.
    #[serde(skip)]
    pub is_per_label: bool,
    pub settings: Vec<SettingChange>,
    pub access: Vec<AccessChange>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    Added,
    Removed,
    Changed,
}

/// The top level, the control plane, the new policy's pools in their order, and then those that are gone.
pub fn differences(old: &Policy, new: &Policy) -> Vec<Difference> {
    let top_level = Difference {
        pool: None,
        presence: Presence::Changed,
        is_per_label: false,
        settings: settings::of_top_level(old, new),
        access: [
            access::of_exempt(old, new),
            access::of_rules(Access::Allow, &old.allow, &new.allow),
        ]
        .concat(),
    };
    let [old_targets, new_targets] = [old, new].map(|policy| {
        policy
            .control_plane_and_pools()
            .map(|target| (target.name(), target))
            .collect::<HashMap<_, _>>()
    });
    let names = [ProtectedNodes::CONTROL_PLANE]
        .into_iter()
        .chain(new.pools.iter().chain(&old.pools).map(|pool| &*pool.name))
        .unique();
    let of_target = |name: &str| {
        let (before, after) = (old_targets.get(name).copied(), new_targets.get(name).copied());
        let presence = match (before, after) {
            (None, None) => return None,
            (None, Some(_)) => Presence::Added,
            (Some(_), None) => Presence::Removed,
            (Some(_), Some(_)) => Presence::Changed,
        };
        let ([old_route, old_allow], [new_route, new_allow]) = (rules_of(before), rules_of(after));
        Some(Difference {
            pool: Some(name.to_owned()),
            presence,
            is_per_label: matches!(after.or(before), Some(ProtectedNodes::Pool(pool)) if pool.scope.is_some()),
            settings: settings::of_target((old, before), (new, after)),
            access: [
                access::of_rules(Access::Route, old_route, new_route),
                access::of_rules(Access::Allow, old_allow, new_allow),
            ]
            .concat(),
        })
    };
    let differs = |found: &Difference| {
        found.presence != Presence::Changed
            || !found.settings.is_empty()
            || !found.access.is_empty()
    };
    [top_level].into_iter().chain(names.filter_map(of_target)).filter(differs).collect()
}

/// Its `route` and its `allow`.
fn rules_of(target: Option<ProtectedNodes<'_>>) -> [&[Rule]; 2] {
    match target {
        Some(ProtectedNodes::Pool(Pool {
            route, protection: Protection { allow, .. }, ..
        })) => [route, allow],
        Some(control_plane) => [&[], &control_plane.protection().allow],
        None => [&[], &[]],
    }
}
