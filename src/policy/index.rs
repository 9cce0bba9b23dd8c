//! Finds the few pools that a pod or a node can concern, so that a review costs the same under
//! 500 pools as under two. It may name too many, never too few; the rules decide the rest.

use std::collections::{BTreeMap, BTreeSet};

use super::{Names, Pool, Rule};
use crate::api::{LabelSelector, Labels, Node, Operator, Toleration, TolerationOperator};

/// What a pod or a node can be looked up by.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Facet {
    Namespace,
    Resource,
    PodLabel,
    NamespaceLabel,
    Claim,
    Taint,
    NodeLabel,
}

const FACETS: usize = Facet::NodeLabel as usize + 1;

/// Something that a pod or a node may have.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    /// With `None` for any value.
    Pair(String, Option<String>),
    Prefix(String),
}

/// It takes one of these keys to match.
type Condition = (Facet, Vec<Key>);

/// Positions in the policy, which may repeat.
type Positions = Vec<usize>;

#[derive(Debug, Default)]
struct Shelf {
    by_name: BTreeMap<String, Entry>,
    by_prefix: BTreeMap<String, Positions>,
    prefix_lengths: BTreeSet<usize>,
}

#[derive(Debug, Default)]
struct Entry {
    any_value: Positions,
    by_value: BTreeMap<String, Positions>,
}

/// Each item is filed under the one of its conditions that the fewest others share.
#[derive(Debug, Default)]
struct Catalogue {
    shelves: [Shelf; FACETS],
    unfiled: Positions,
}

#[derive(Debug, Default)]
pub struct Index {
    routes: Catalogue,
    barriers: Catalogue,
    nodes: Catalogue,
}

/// What routes can ask of a pod.
pub struct Traits<'t> {
    pub namespace: &'t str,
    pub resources: &'t BTreeSet<&'t str>,
    pub labels: &'t Labels<'t>,
    pub claims_devices: bool,
}

impl Index {
    pub(super) fn new(pools: &[Pool]) -> Self {
        let routes = pools
            .iter()
            .flat_map(|pool| pool.route.iter().map(|rule| (pool.index, conditions(rule))));
        let barriers = pools.iter().filter(|pool| pool.is_reserved()).map(|pool| {
            let pair =
                |key: &str, value: Option<&str>| Key::Pair(key.into(), value.map(Into::into));
            (
                pool.index,
                pool.guard
                    .barriers()
                    .map(|taint| (Facet::Taint, vec![pair(taint.key, taint.value)]))
                    .collect(),
            )
        });
        let nodes = pools
            .iter()
            .map(|pool| (pool.index, by_labels(Facet::NodeLabel, &pool.nodes).collect()));
        Self {
            routes: Catalogue::new(routes),
            barriers: Catalogue::new(barriers),
            nodes: Catalogue::new(nodes),
        }
    }

    /// Adds the pools with a route that the pod may match. Its namespace's labels are asked for
    /// only if a route needs them, and are `None` if they cannot be had.
    pub fn routing<'l>(
        &self,
        pod: &Traits<'_>,
        namespace_labels: impl FnOnce() -> Option<&'l Labels<'l>>,
        found: &mut Positions,
    ) {
        let routes = &self.routes;
        found.extend(&routes.unfiled);
        routes.shelf(Facet::Namespace).find(pod.namespace, None, found);
        pod.resources.iter().for_each(|name| routes.shelf(Facet::Resource).find(name, None, found));
        routes.shelf(Facet::PodLabel).find_labels(pod.labels, found);
        if pod.claims_devices {
            routes.shelf(Facet::Claim).all(found);
        }
        let by_namespace = routes.shelf(Facet::NamespaceLabel);
        if !by_namespace.by_name.is_empty() {
            match namespace_labels() {
                Some(labels) => by_namespace.find_labels(labels, found),
                None => by_namespace.all(found),
            }
        }
    }

    /// Adds the reserved pools whose barriers these tolerations may pass.
    pub fn tolerated(&self, tolerations: &[&Toleration<'_>], found: &mut Positions) {
        let shelf = self.barriers.shelf(Facet::Taint);
        found.extend(&self.barriers.unfiled);
        if tolerations.iter().any(|one| one.key.is_empty()) {
            return shelf.all(found);
        }
        for one in tolerations {
            shelf.find(
                &one.key,
                (one.operator == TolerationOperator::Equal).then_some(&one.value),
                found,
            );
        }
    }

    /// Adds the pools whose labels the node may have, and the reserved ones whose barriers it may.
    pub fn around(&self, node: &Node, found: &mut Positions) {
        found.extend(&self.nodes.unfiled);
        self.nodes.shelf(Facet::NodeLabel).find_labels(&node.labels, found);
        node.barriers().for_each(|taint| {
            self.barriers.shelf(Facet::Taint).find(&taint.key, Some(&taint.value), found)
        });
    }
}

impl Catalogue {
    fn new(items: impl Iterator<Item = (usize, Vec<Condition>)>) -> Self {
        let items: Vec<_> = items.collect();
        let all = items.iter().flat_map(|(_, conditions)| conditions);
        let uses = itertools::Itertools::counts(
            all.flat_map(|(facet, keys)| keys.iter().map(move |key| (*facet, key))),
        );
        let crowd = |(facet, keys): &&Condition| {
            keys.iter().filter_map(|key| uses.get(&(*facet, key))).max().copied()
        };
        let mut catalogue = Self::default();
        for (position, conditions) in &items {
            let rarest = conditions.iter().min_by_key(crowd);
            match rarest
                .and_then(|(facet, keys)| Some((catalogue.shelves.get_mut(*facet as usize)?, keys)))
            {
                Some((shelf, keys)) => {
                    keys.iter().for_each(|key| shelf.file(key.clone(), *position))
                }
                None => catalogue.unfiled.push(*position),
            }
        }
        catalogue
    }

    #[expect(clippy::indexing_slicing, reason = "there is a shelf for each facet")]
    fn shelf(&self, facet: Facet) -> &Shelf {
        &self.shelves[facet as usize]
    }
}

impl Shelf {
    fn file(&mut self, key: Key, position: usize) {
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
        let Some(Entry { any_value, by_value }) = self.by_name.get(name) else { return };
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

fn conditions(rule: &Rule) -> Vec<Condition> {
    let by_names = |facet, names: &Option<Names>| {
        let names = names.as_ref().filter(|names| !names.is_everything())?;
        let prefix =
            |glob: String| Key::Prefix(glob.split('*').next().unwrap_or_default().to_owned());
        Some((
            facet,
            names
                .exact()
                .map(|name| Key::Pair(name.into(), None))
                .chain(names.globs().map(prefix))
                .collect(),
        ))
    };
    let claim =
        rule.device_classes.as_ref().map(|_| (Facet::Claim, vec![Key::Pair(String::new(), None)]));
    (by_names(Facet::Namespace, &rule.namespaces).into_iter())
        .chain(by_names(Facet::Resource, &rule.resources))
        .chain(by_labels(Facet::PodLabel, &rule.pod_selector))
        .chain(claim)
        .chain(by_labels(Facet::NamespaceLabel, &rule.namespace_selector))
        .collect()
}

/// Only a requirement that a label be there gives something to look up.
fn by_labels(facet: Facet, selector: &Option<LabelSelector>) -> impl Iterator<Item = Condition> {
    selector.iter().flat_map(LabelSelector::requirements).filter_map(move |one| {
        let pair = |value: Option<&str>| Key::Pair(String::from(&*one.key), value.map(Into::into));
        match one.operator {
            Operator::In => {
                Some((facet, one.values.iter().map(|value| pair(Some(value))).collect()))
            }
            Operator::Exists => Some((facet, vec![pair(None)])),
            _ => None,
        }
    })
}
