//! Finds the few pools that a pod or a node can concern, so that a review costs the same under
//! 500 pools as under two. It may name too many, never too few; the rules decide the rest.

use std::collections::{BTreeMap, BTreeSet};

use super::{NamePatterns, Pool, Rule};
use crate::api::{LabelSelector, Labels, Node, Operator, Toleration, TolerationOperator};

/// What a pod or a node can be looked up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Field {
    Namespace,
    Resource,
    PodLabel,
    NamespaceLabel,
    Claim,
    Taint,
    NodeLabel,
}

const FIELDS: usize = Field::NodeLabel as usize + 1;

/// Something that a pod or a node may have.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    /// With `None` for any value.
    Pair(String, Option<String>),
    Prefix(String),
}

/// It takes one of these keys to match.
type Keys = (Field, Vec<Key>);

/// Positions in the policy, which may repeat.
type Positions = Vec<usize>;

#[derive(Debug, Default)]
struct Bucket {
    by_name: BTreeMap<String, ByValue>,
    by_prefix: BTreeMap<String, Positions>,
    prefix_lengths: BTreeSet<usize>,
}

#[derive(Debug, Default)]
struct ByValue {
    any_value: Positions,
    by_value: BTreeMap<String, Positions>,
}

/// Each item is filed under the one of its conditions that the fewest others share.
#[derive(Debug, Default)]
struct InvertedIndex {
    buckets: [Bucket; FIELDS],
    unindexed: Positions,
}

#[derive(Debug, Default)]
pub struct PoolIndex {
    routes: InvertedIndex,
    blocking_taints: InvertedIndex,
    nodes: InvertedIndex,
}

/// What routes can ask of a pod.
pub struct PodAttributes<'t> {
    pub namespace: &'t str,
    pub resources: &'t BTreeSet<&'t str>,
    pub labels: &'t Labels<'t>,
    pub claims_devices: bool,
}

impl PoolIndex {
    pub(super) fn new(pools: &[Pool]) -> Self {
        let routes = pools
            .iter()
            .flat_map(|pool| pool.route.iter().map(|rule| (pool.index, conditions(rule))));
        let blocking_taints = pools.iter().filter(|pool| pool.is_reserved()).map(|pool| {
            let pair =
                |key: &str, value: Option<&str>| Key::Pair(key.into(), value.map(Into::into));
            (
                pool.index,
                pool.protection
                    .blocking_taints()
                    .map(|taint| (Field::Taint, vec![pair(taint.key, taint.value)]))
                    .collect(),
            )
        });
        let nodes = pools
            .iter()
            .map(|pool| (pool.index, by_labels(Field::NodeLabel, &pool.nodes).collect()));
        Self {
            routes: InvertedIndex::new(routes),
            blocking_taints: InvertedIndex::new(blocking_taints),
            nodes: InvertedIndex::new(nodes),
        }
    }

    /// Adds the pools with a route that the pod may match. Its namespace's labels are asked for
    /// only if a route needs them, and are `None` if they cannot be had.
    pub fn routing<'l>(
        &self,
        pod: &PodAttributes<'_>,
        namespace_labels: impl FnOnce() -> Option<&'l Labels<'l>>,
        found: &mut Positions,
    ) {
        let routes = &self.routes;
        found.extend(&routes.unindexed);
        routes.bucket(Field::Namespace).find(pod.namespace, None, found);
        pod.resources
            .iter()
            .for_each(|name| routes.bucket(Field::Resource).find(name, None, found));
        routes.bucket(Field::PodLabel).find_labels(pod.labels, found);
        if pod.claims_devices {
            routes.bucket(Field::Claim).all(found);
        }
        let by_namespace = routes.bucket(Field::NamespaceLabel);
        if !by_namespace.by_name.is_empty() {
            match namespace_labels() {
                Some(labels) => by_namespace.find_labels(labels, found),
                None => by_namespace.all(found),
            }
        }
    }

    /// Adds the reserved pools whose barriers these tolerations may pass.
    pub fn tolerated(&self, tolerations: &[&Toleration<'_>], found: &mut Positions) {
        let bucket = self.blocking_taints.bucket(Field::Taint);
        found.extend(&self.blocking_taints.unindexed);
        if tolerations.iter().any(|one| one.key.is_empty()) {
            return bucket.all(found);
        }
        for one in tolerations {
            bucket.find(
                &one.key,
                (one.operator == TolerationOperator::Equal).then_some(&one.value),
                found,
            );
        }
    }

    /// Adds the pools whose labels the node may have, and the reserved ones whose barriers it may.
    pub fn around(&self, node: &Node, found: &mut Positions) {
        found.extend(&self.nodes.unindexed);
        self.nodes.bucket(Field::NodeLabel).find_labels(&node.labels, found);
        node.blocking_taints().for_each(|taint| {
            self.blocking_taints.bucket(Field::Taint).find(&taint.key, Some(&taint.value), found)
        });
    }
}

impl InvertedIndex {
    fn new(items: impl Iterator<Item = (usize, Vec<Keys>)>) -> Self {
        let items: Vec<_> = items.collect();
        let all = items.iter().flat_map(|(_, conditions)| conditions);
        let uses = itertools::Itertools::counts(
            all.flat_map(|(field, keys)| keys.iter().map(move |key| (*field, key))),
        );
        let crowd = |(field, keys): &&Keys| {
            keys.iter().filter_map(|key| uses.get(&(*field, key))).max().copied()
        };
        let mut index = Self::default();
        for (position, conditions) in &items {
            let rarest = conditions.iter().min_by_key(crowd);
            match rarest
                .and_then(|(field, keys)| Some((index.buckets.get_mut(*field as usize)?, keys)))
            {
                Some((bucket, keys)) => {
                    keys.iter().for_each(|key| bucket.insert(key.clone(), *position))
                }
                None => index.unindexed.push(*position),
            }
        }
        index
    }

    #[expect(clippy::indexing_slicing, reason = "there is a shelf for each facet")]
    fn bucket(&self, field: Field) -> &Bucket {
        &self.buckets[field as usize]
    }
}

impl Bucket {
    fn insert(&mut self, key: Key, position: usize) {
        let positions = match key {
            Key::Pair(name, None) => &mut self.by_name.entry(name).or_default().any_value,
            Key::Pair(name, Some(value)) => {
                self.by_name.entry(name).or_default().by_value.entry(value).or_default()
            }
            Key::Prefix(prefix) => {
                self.prefix_lengths.insert(prefix.len());
                self.by_prefix.entry(prefix).or_default()
            }
        };
        positions.push(position);
    }

    /// `None` stands for every value.
    fn find(&self, name: &str, value: Option<&str>, found: &mut Positions) {
        let prefixes = self.prefix_lengths.iter().filter_map(|length| name.get(..*length));
        found.extend(prefixes.filter_map(|prefix| self.by_prefix.get(prefix)).flatten());
        let Some(ByValue { any_value, by_value }) = self.by_name.get(name) else { return };
        found.extend(any_value);
        match value {
            Some(value) => found.extend(by_value.get(value).into_iter().flatten()),
            None => found.extend(by_value.values().flatten()),
        }
    }

    fn find_labels(&self, labels: &Labels<'_>, found: &mut Positions) {
        labels.iter().for_each(|(key, value)| self.find(key, Some(value), found));
    }

    fn all(&self, found: &mut Positions) {
        self.by_name.keys().for_each(|name| self.find(name, None, found));
    }
}

fn conditions(rule: &Rule) -> Vec<Keys> {
    let by_names = |field, names: &Option<NamePatterns>| {
        let names = names.as_ref().filter(|names| !names.is_everything())?;
        let prefix =
            |glob: String| Key::Prefix(glob.split('*').next().unwrap_or_default().to_owned());
        Some((
            field,
            names
                .exact()
                .map(|name| Key::Pair(name.into(), None))
                .chain(names.globs().map(prefix))
                .collect(),
        ))
    };
    let claim =
        rule.device_classes.as_ref().map(|_| (Field::Claim, vec![Key::Pair(String::new(), None)]));
    (by_names(Field::Namespace, &rule.namespaces).into_iter())
        .chain(by_names(Field::Resource, &rule.resources))
        .chain(by_labels(Field::PodLabel, &rule.pod_selector))
        .chain(claim)
        .chain(by_labels(Field::NamespaceLabel, &rule.namespace_selector))
        .collect()
}

/// Only a requirement that a label be there gives something to look up.
fn by_labels(field: Field, selector: &Option<LabelSelector>) -> impl Iterator<Item = Keys> {
    selector.iter().flat_map(LabelSelector::requirements).filter_map(move |one| {
        let pair = |value: Option<&str>| Key::Pair(String::from(&*one.key), value.map(Into::into));
        match one.operator {
            Operator::In => {
                Some((field, one.values.iter().map(|value| pair(Some(value))).collect()))
            }
            Operator::Exists => Some((field, vec![pair(None)])),
            _ => None,
        }
    })
}
