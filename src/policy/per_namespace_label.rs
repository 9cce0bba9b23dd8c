//! An entry with `perNamespaceLabel` stands for one pool for each value of that label.
//!
//! Nothing is kept for each value, so a new team changes no policy and no index. The entry stays in
//! [`Policy::pools`], selecting the nodes of every value, and a verdict makes only the pools that it concerns:
//! that of the pod's namespace, those that its tolerations and nodes name, and one for all the others together.

use std::fmt;
use std::sync::Arc;

use elsa::FrozenMap;
use itertools::Itertools;

use super::{Policy, Pool, PoolTaint, Protection, Rule};
use crate::api::{LabelOperator, LabelSelector, Labels, Node, Taint, Toleration};

/// Stands for the label's value. No real taint or toleration can have it, so in a pool for several values a
/// taint with it is tolerated only by a pod that tolerates more than one value.
pub const VALUE: &str = "$(value)";

#[derive(Debug)]
pub struct PerNamespaceLabel {
    /// The label of namespaces.
    pub key: String,
    /// The label of nodes that holds the value.
    pub node_key: String,
    /// What else `nodes` asks for.
    pub other_node_labels: LabelSelector,
    pub entry_name: String,
}

/// How a pool relates to an entry with `perNamespaceLabel`.
#[derive(Clone, Debug)]
pub struct LabelScope {
    pub label: Arc<PerNamespaceLabel>,
    /// `None` for the entry itself, and for a pool that stands for several values.
    pub value: Option<String>,
}

/// Owns the pools that have been made from such entries, by the entry's address and their own value.
#[derive(Default)]
pub struct LabelPools(FrozenMap<(usize, bool, String), Box<Pool>>);

impl fmt::Debug for LabelPools {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LabelPools").finish_non_exhaustive()
    }
}

impl LabelPools {
    /// The entry's pool for one value. Any other pool is its own.
    pub fn for_value<'p>(&'p self, entry: &'p Pool, value: &str) -> &'p Pool {
        let Some(label) = entry.per_label() else { return entry };
        self.made(entry, true, value, || {
            let mut nodes = label.other_node_labels.clone();
            nodes.require(&label.node_key, LabelOperator::In, &[value]);
            let taint = |PoolTaint { taint, .. }: &PoolTaint| {
                PoolTaint::new(Taint {
                    value: if taint.value == VALUE { value } else { &taint.value }.into(),
                    ..taint.clone()
                })
            };
            let tolerations = |written: &[Toleration<'static>]| {
                let filled = |own: &Toleration<'static>| match &*own.value {
                    VALUE => Toleration { value: value.to_owned().into(), ..own.clone() },
                    _ => own.clone(),
                };
                written.iter().map(filled).collect()
            };
            let narrowed =
                |rule: &Rule| rule.in_namespaces_with(&label.key, LabelOperator::In, &[value]);
            Pool {
                name: format!("{}-{value}", entry.name),
                scope: Some(LabelScope { label: label.clone(), value: Some(value.into()) }),
                nodes: Some(nodes),
                route: entry.route.iter().map(narrowed).collect(),
                protection: Protection {
                    taints: entry.protection.taints.iter().map(taint).collect(),
                    ..entry.protection.clone()
                },
                substitute_tolerations: tolerations(&entry.substitute_tolerations),
                extra_tolerations: tolerations(&entry.extra_tolerations),
                ..entry.clone()
            }
        })
    }

    /// One pool for all of the entry's values but this one. Nothing is routed to it.
    pub fn for_other_values<'p>(&'p self, entry: &'p Pool, except: Option<&str>) -> &'p Pool {
        let Some(label) = entry.per_label() else { return entry };
        self.made(entry, false, except.unwrap_or_default(), || {
            let mut pool =
                Pool { name: format!("{}-*", entry.name), route: Vec::new(), ..entry.clone() };
            if let Some((nodes, value)) = pool.nodes.as_mut().zip(except) {
                nodes.require(&label.node_key, LabelOperator::NotIn, &[value]);
            }
            pool
        })
    }

    /// The entry's pools whose label or taints the node has. Any other pool is its own.
    pub fn on_node<'p>(
        &'p self,
        entry: &'p Pool,
        node: &Node,
    ) -> impl Iterator<Item = &'p Pool> + use<'p> {
        let Some(label) = entry.per_label() else {
            return Some(entry).into_iter().chain(Vec::new());
        };
        let labelled = value_in(&node.labels, &label.node_key);
        let tainted = node
            .taints
            .iter()
            .filter(|taint| !taint.value.is_empty() && entry.has_value_in_taint(&taint.key));
        let values = labelled.into_iter().chain(tainted.map(|taint| &*taint.value)).unique();
        let unknown = labelled.is_none().then(|| self.for_other_values(entry, None));
        unknown.into_iter().chain(values.map(|value| self.for_value(entry, value)).collect_vec())
    }

    fn made(
        &self,
        entry: &Pool,
        is_for_one: bool,
        value: &str,
        make: impl FnOnce() -> Pool,
    ) -> &Pool {
        let key = (std::ptr::from_ref(entry).addr(), is_for_one, value.to_owned());
        self.0.get(&key).unwrap_or_else(|| self.0.insert(key, Box::new(make())))
    }
}

impl PerNamespaceLabel {
    pub fn value_of<'l>(&self, namespace_labels: &'l Labels<'_>) -> Option<&'l str> {
        value_in(namespace_labels, &self.key)
    }
}

/// An empty value is none, since a taint with no value would stand for every team's.
fn value_in<'l>(labels: &'l Labels<'_>, key: &str) -> Option<&'l str> {
    labels.get(key).map(|value| &**value).filter(|value| !value.is_empty())
}

impl Pool {
    /// Its `perNamespaceLabel`, if it stands for several values.
    pub fn per_label(&self) -> Option<&Arc<PerNamespaceLabel>> {
        self.scope.as_ref().filter(|scope| scope.value.is_none()).map(|scope| &scope.label)
    }

    /// The one value that it was made for.
    pub fn value(&self) -> Option<&str> {
        self.scope.as_ref()?.value.as_deref()
    }

    /// Its name in the policy.
    pub fn entry_name(&self) -> &str {
        self.scope.as_ref().map_or(&self.name, |scope| &scope.label.entry_name)
    }

    /// Whether its taint of this key holds the label's value.
    pub fn has_value_in_taint(&self, key: &str) -> bool {
        self.protection
            .blocking_taints()
            .any(|taint| taint.key == key && taint.value == Some(VALUE))
    }
}

impl Policy {
    /// The entries with `perNamespaceLabel`.
    pub fn pools_per_label(&self) -> impl Iterator<Item = (&Pool, &PerNamespaceLabel)> {
        let pools = self.per_label.iter().filter_map(|position| self.pools.get(*position));
        pools.filter_map(|pool| Some((pool, &**pool.per_label()?)))
    }

    /// The name in the policy of the pool that a verdict names. `None` if it has none such.
    pub fn entry_name(&self, pool: &str) -> Option<&str> {
        let made_from = |(entry, _): &(&Pool, _)| {
            pool.strip_prefix(&entry.name).is_some_and(|rest| rest.starts_with('-'))
        };
        let longest = || {
            self.pools_per_label()
                .filter(made_from)
                .map(|(entry, _)| &*entry.name)
                .max_by_key(|name| name.len())
        };
        self.names.get(pool).map(String::as_str).or_else(longest)
    }
}
