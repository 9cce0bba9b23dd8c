//! Finds the few pools that a pod or a node can concern, so that a review costs the same under
//! 500 pools as under two. It may find too many pools, never too few; the caller tests each one.

use std::collections::BTreeSet;

use super::inverted_index::{IndexField, InvertedIndex, Key, Keys, Positions};
use super::{Condition, ConditionInput, NamePatterns, Pool, ProtectedNodes, VALUE};
use crate::api::{LabelSelector, Labels, Node, Operator, Toleration, TolerationOperator};

/// The policy's pools, by their routes, their blocking taints and their nodes' labels.
#[derive(Clone, Debug, Default)]
pub struct PoolIndex {
    routes: InvertedIndex,
    /// Reserved pools only.
    blocking_taints: InvertedIndex,
    nodes: InvertedIndex,
    /// Pools with labels, by what their `route` and `allow` rules ask of a namespace.
    namespaces: InvertedIndex,
}

/// The parts of a pod that routes are indexed by.
pub struct PodAttributes<'t> {
    pub namespace: &'t str,
    pub resources: &'t BTreeSet<&'t str>,
    pub labels: &'t Labels<'t>,
    pub claims_devices: bool,
}

impl PoolIndex {
    pub(super) fn new(pools: &[Pool]) -> Self {
        let routes = pools.iter().flat_map(|pool| {
            pool.route
                .iter()
                .map(|rule| (pool.index, rule.conditions().iter().flat_map(keys_of).collect()))
        });
        let blocking_taints = pools.iter().filter(|pool| pool.is_reserved()).map(|pool| {
            let taints = pool.protection.blocking_taints();
            (
                pool.index,
                taints
                    .map(|taint| {
                        (
                            IndexField::Taint,
                            vec![Key::pair(taint.key, taint.value.filter(|value| *value != VALUE))],
                        )
                    })
                    .collect(),
            )
        });
        let nodes = pools.iter().map(|pool| {
            (
                pool.index,
                pool.nodes
                    .iter()
                    .flat_map(|nodes| label_keys(IndexField::NodeLabel, nodes))
                    .collect(),
            )
        });
        let namespaces = pools.iter().filter(|pool| pool.nodes.is_some()).flat_map(|pool| {
            ProtectedNodes::Pool(pool).rules().map(|rule| {
                let on_namespace = rule
                    .conditions()
                    .iter()
                    .filter(|condition| condition.input() == ConditionInput::Namespace);
                (pool.index, on_namespace.flat_map(keys_of).collect())
            })
        });
        Self {
            namespaces: InvertedIndex::new(namespaces),
            routes: InvertedIndex::new(routes),
            blocking_taints: InvertedIndex::new(blocking_taints),
            nodes: InvertedIndex::new(nodes),
        }
    }

    /// Adds the pools with a route that the pod may match. Its namespace's labels are asked for
    /// only if a route is stored under one, and are `None` if they cannot be had.
    pub fn by_route<'l>(
        &self,
        pod: &PodAttributes<'_>,
        namespace_labels: impl Fn() -> Option<&'l Labels<'l>>,
        found: &mut Positions,
    ) {
        found.extend(&self.routes.unindexed);
        for (field, bucket) in self.routes.buckets() {
            match field {
                IndexField::Namespace => bucket.find(pod.namespace, None, found),
                IndexField::Resource => {
                    pod.resources.iter().for_each(|name| bucket.find(name, None, found))
                }
                IndexField::PodLabel => bucket.find_labels(pod.labels, found),
                IndexField::Claim if pod.claims_devices => bucket.all(found),
                IndexField::NamespaceLabel => match namespace_labels() {
                    Some(labels) => bucket.find_labels(labels, found),
                    None => bucket.all(found),
                },
                IndexField::Claim | IndexField::Taint | IndexField::NodeLabel => {}
            }
        }
    }

    /// Adds the pools with a rule that a pod of the namespace may match. `labels` is as for
    /// [`Self::by_route`], but a namespace with none is taken to match no selector.
    pub fn by_namespace<'l>(
        &self,
        namespace: &str,
        labels: impl Fn() -> Option<&'l Labels<'l>>,
        found: &mut Positions,
    ) {
        found.extend(&self.namespaces.unindexed);
        if let Some(bucket) = self.namespaces.bucket(IndexField::Namespace) {
            bucket.find(namespace, None, found);
        }
        if let Some(bucket) = self.namespaces.bucket(IndexField::NamespaceLabel)
            && let Some(labels) = labels()
        {
            bucket.find_labels(labels, found);
        }
    }

    /// Adds the reserved pools whose blocking taints these tolerations may cover.
    pub fn by_tolerations(&self, tolerations: &[&Toleration<'_>], found: &mut Positions) {
        found.extend(&self.blocking_taints.unindexed);
        let Some(bucket) = self.blocking_taints.bucket(IndexField::Taint) else { return };
        if tolerations.iter().any(|toleration| toleration.key.is_empty()) {
            return bucket.all(found);
        }
        for Toleration { key, operator, value, .. } in tolerations {
            bucket.find(key, (*operator == TolerationOperator::Equal).then_some(value), found);
        }
    }

    /// Adds the pools whose labels the node may have, and the reserved ones whose taints it may.
    pub fn by_node(&self, node: &Node, found: &mut Positions) {
        found.extend(&self.nodes.unindexed);
        if let Some(bucket) = self.nodes.bucket(IndexField::NodeLabel) {
            bucket.find_labels(&node.labels, found);
        }
        if let Some(bucket) = self.blocking_taints.bucket(IndexField::Taint) {
            node.taints
                .iter()
                .filter(|taint| taint.effect.blocks())
                .for_each(|taint| bucket.find(&taint.key, Some(&taint.value), found));
        }
    }
}

/// What a pod must have to meet the condition. No keys is always correct, and only slower.
fn keys_of(condition: &Condition) -> Vec<Keys> {
    match condition {
        Condition::Namespaces(names) => name_keys(IndexField::Namespace, names),
        Condition::NamespaceSelector(selector) => label_keys(IndexField::NamespaceLabel, selector),
        Condition::PodSelector(selector) => label_keys(IndexField::PodLabel, selector),
        Condition::Resources(names) => name_keys(IndexField::Resource, names),
        // A claim's class takes a look-up, so all that the index asks is that there be a claim.
        Condition::DeviceClasses(_) => vec![(IndexField::Claim, vec![Key::pair("", None)])],
        Condition::ServiceAccounts(_)
        | Condition::Users(_)
        | Condition::Groups(_)
        | Condition::Expires(_) => Vec::new(),
    }
}

fn name_keys(field: IndexField, names: &NamePatterns) -> Vec<Keys> {
    let prefix = |glob: String| Key::Prefix(glob.split('*').next().unwrap_or_default().to_owned());
    let keys = names.exact().map(|name| Key::pair(name, None)).chain(names.globs().map(prefix));
    Vec::from_iter((!names.is_everything()).then(|| (field, keys.collect())))
}

/// Only a requirement that a label be there gives something to look up.
fn label_keys(field: IndexField, selector: &LabelSelector) -> Vec<Keys> {
    let keys = selector.requirements().iter().filter_map(|requirement| {
        let pair = |value: Option<&str>| Key::pair(&requirement.key, value);
        match requirement.operator {
            Operator::In => {
                Some(requirement.values.iter().map(|value| pair(Some(value))).collect())
            }
            Operator::Exists => Some(vec![pair(None)]),
            _ => None,
        }
    });
    keys.map(|keys| (field, keys)).collect()
}
