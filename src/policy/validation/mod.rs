//! Turns documents into a policy, and refuses one that would not do what its author meant.

mod per_namespace_label;
mod pool;
mod rule;
mod selector;
mod taint;
mod workload;

use std::collections::BTreeSet;
use std::sync::Arc;

use itertools::Itertools;
use serde_saphyr::Spanned;

use super::document::{self, Document};
use super::{
    Condition, ControlPlane, Mode, NamePatterns, Place, Placement, Policy, Pool, PoolIndex,
    Problem, ProtectedNodes, Protection, Rule,
};

/// The problems found so far. Each check carries on after one, so that all are reported together.
#[derive(Default)]
struct Problems {
    /// The file that is being checked.
    file: Arc<str>,
    found: Vec<Problem>,
}

impl Problems {
    fn report<T>(&mut self, place: &Spanned<T>, message: impl Into<String>) {
        self.found.push(Problem::new(&self.file, Some(place.referenced), message));
    }

    fn place_of<T>(&self, written: &Spanned<T>) -> Place {
        Place { file: self.file.clone(), line: written.referenced.line() }
    }
}

/// Each file's name, with what it holds.
type Documents = [(Arc<str>, Document)];

/// Checks each file's part of a list, and joins the results.
fn joined<'d, T, List: IntoIterator<Item = T>>(
    documents: &'d Documents,
    problems: &mut Problems,
    mut check: impl FnMut(&'d Document, &mut Problems) -> List,
) -> Vec<T> {
    let of_file = |(file, document): &'d (Arc<str>, Document)| {
        problems.file = file.clone();
        check(document, problems)
    };
    documents.iter().flat_map(of_file).collect()
}

/// A setting that only one file may have.
fn only<'d, T>(
    what: &str,
    documents: &'d Documents,
    problems: &mut Problems,
    find: impl Fn(&'d Document) -> Option<&'d Spanned<T>>,
) -> Option<&'d T> {
    let mut first = None;
    let found = joined(documents, problems, |document, problems| {
        let written = find(document)?;
        match &first {
            Some(place) => problems.report(
                written,
                format!("{what} may stand in one file only, and {place} has that too. Remove one"),
            ),
            None => first = Some(problems.place_of(written)),
        }
        Some(&written.value)
    });
    found.first().copied()
}

pub fn policy(documents: &Documents) -> Result<Policy, Vec<Problem>> {
    let problems = &mut Problems::default();
    let mode = only("mode", documents, problems, |document| document.mode.as_ref())
        .copied()
        .unwrap_or_default();
    let exempt_entries = joined(documents, problems, |document, problems| {
        rule::names(&document.exempt, &rule::NAMESPACES, problems);
        Vec::from_iter(
            document.exempt.iter().map(|entry| (entry.value.clone(), problems.place_of(entry))),
        )
    });
    let exempt =
        exempt_entries.iter().map(|(name, _)| &**name).chain([super::ALWAYS_EXEMPT]).collect();
    let allow =
        joined(documents, problems, |document, problems| rule::allow(&document.allow, problems));
    let control_plane = control_plane(documents, mode, problems);
    let pools = pool::pools(documents, mode, problems);
    let workloads = workload::workloads(documents, problems);

    if !problems.found.is_empty() {
        problems.found.sort_by_key(|problem| (problem.place.clone(), problem.column));
        return Err(std::mem::take(&mut problems.found));
    }
    let protections = pools
        .iter()
        .map(|pool| &pool.protection)
        .chain(control_plane.iter().map(|control_plane| &control_plane.protection));
    let modes: BTreeSet<_> =
        protections.clone().map(|protection| protection.mode).chain([mode]).collect();
    let (mut named_users, mut named_groups) = (NamePatterns::default(), NamePatterns::default());
    let allow_rules = protections.flat_map(|protection| &protection.allow).chain(&allow);
    let has_expiring_rules = allow_rules.clone().any(|rule| rule.expires().is_some());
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
        has_expiring_rules,
        named_users,
        named_groups,
        routing_label_keys,
        confines_pods: pools.iter().any(confines),
        mode,
        allow,
        control_plane,
        per_label: pools.iter().positions(|pool| pool.scope.is_some()).collect(),
        names: pools
            .iter()
            .map(|pool| pool.name.clone())
            .chain([ProtectedNodes::CONTROL_PLANE.into()])
            .collect(),
        default_pool: pools.iter().position(|pool| pool.is_default),
        open_to_visitors: pools
            .iter()
            .positions(|pool| !pool.is_reserved() && !pool.protection.allow.is_empty())
            .collect(),
        index: PoolIndex::new(&pools),
        pools,
        exempt,
        exempt_entries,
        workloads,
        modes: modes.into_iter().rev().collect(),
    })
}

/// `None` if it is not enabled.
fn control_plane(
    documents: &Documents,
    mode: Mode,
    problems: &mut Problems,
) -> Option<ControlPlane> {
    let has_settings = |written: &&Spanned<document::ControlPlane>| {
        written.value.enabled.is_some()
            || written.value.mode.is_some()
            || written.value.on_trespass.is_some()
    };
    let what = "controlPlane's enabled, mode and onTrespass";
    let settings = only(what, documents, problems, |document| {
        document.control_plane.as_ref().filter(has_settings)
    });
    let mut taints = Vec::new();
    let allow = joined(documents, problems, |document, problems| {
        let Some(Spanned { value: written, .. }) = &document.control_plane else {
            return Vec::new();
        };
        taint::add(&mut taints, &written.taints, false, problems);
        rule::allow(&written.allow, problems)
    });
    let protection = Protection {
        mode: settings.and_then(|written| written.mode).unwrap_or(mode),
        on_trespass: settings.and_then(|written| written.on_trespass).unwrap_or_default(),
        taints,
        allow,
    };
    settings
        .is_none_or(|written| written.enabled != Some(false))
        .then(|| ControlPlane::new(protection))
}
