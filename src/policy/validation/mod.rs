//! Turns a document into a policy, and refuses one that would not do what its author meant.

mod pool;
mod rule;
mod selector;
mod taint;
mod workload;

use std::collections::BTreeSet;

use serde_saphyr::Spanned;

use super::document::Document;
use super::{
    Condition, ControlPlane, NamePatterns, Placement, Policy, Pool, PoolIndex, Problem, Protection,
    Rule,
};

/// The problems found so far. Each check carries on after one, so that all are reported together.
#[derive(Default)]
struct Problems(Vec<Problem>);

impl Problems {
    fn report<T>(&mut self, place: &Spanned<T>, message: impl Into<String>) {
        self.0.push(Problem::new(Some(place.referenced), message));
    }
}

pub fn policy(document: Document) -> Result<Policy, Vec<Problem>> {
    let mut problems = Problems::default();
    let mode = document.mode.unwrap_or_default();

    let mut exempt = rule::names(&document.exempt, &rule::NAMESPACES, &mut problems);
    exempt.insert(super::ALWAYS_EXEMPT);

    let allow = rule::allow(&document.allow, &mut problems);
    let written = document.control_plane.unwrap_or_default();
    let protection = Protection {
        mode: written.mode.unwrap_or(mode),
        on_trespass: written.on_trespass.unwrap_or_default(),
        taints: taint::taints(&written.taints, &mut problems),
        allow: rule::allow(&written.allow, &mut problems),
    };
    let control_plane = (written.enabled != Some(false)).then(|| ControlPlane::new(protection));
    let pools = pool::pools(&document.pools, mode, &mut problems);
    let workloads = workload::workloads(&document.workloads, &mut problems);

    if !problems.0.is_empty() {
        problems.0.sort_by_key(|problem| (problem.line, problem.column));
        return Err(problems.0);
    }
    let protections = pools
        .iter()
        .map(|pool| &pool.protection)
        .chain(control_plane.iter().map(|control_plane| &control_plane.protection));
    let modes: BTreeSet<_> =
        protections.clone().map(|protection| protection.mode).chain([mode]).collect();
    let (mut named_users, mut named_groups) = (NamePatterns::default(), NamePatterns::default());
    let allow_rules = protections.flat_map(|protection| &protection.allow).chain(&allow);
    for condition in allow_rules.flat_map(Rule::conditions) {
        match condition {
            Condition::Users(names) => named_users.extend(names),
            Condition::Groups(names) => named_groups.extend(names),
            _ => {}
        }
    }
    let mut routing_label_keys = BTreeSet::new();
    for condition in pools.iter().flat_map(|pool| &pool.route).flat_map(Rule::conditions) {
        if let Condition::PodSelector(selector) = condition {
            routing_label_keys.extend(
                selector.requirements().iter().map(|requirement| (*requirement.key).to_owned()),
            );
        }
    }
    let confines = |pool: &Pool| {
        pool.placement == Placement::Required && pool.nodes.is_some() && !pool.route.is_empty()
    };
    Ok(Policy {
        named_users,
        named_groups,
        routing_label_keys,
        confines_pods: pools.iter().any(confines),
        mode,
        allow,
        control_plane,
        index: PoolIndex::new(&pools),
        pools,
        exempt,
        workloads,
        modes: modes.into_iter().rev().collect(),
    })
}
