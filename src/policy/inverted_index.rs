//! Finds items by something that a pod or a node must have for them to match.
//!
//! Take a route with `namespaces: [ml]` and `resources: [nvidia.com/gpu]`. A pod must have both, so
//! storing the route under either is enough to find it. It is stored under the one that the fewest
//! other routes share, which keeps each look-up's result short.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use crate::api::Labels;

/// What a pod or a node can be looked up by. Between equally rare keys the earlier field wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum IndexField {
    Namespace,
    Resource,
    PodLabel,
    Claim,
    NamespaceLabel,
    Taint,
    NodeLabel,
}

/// Something that a pod or a node may have in one field.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Key {
    /// A name and its value, with `None` for any value.
    Pair(String, Option<String>),
    /// Any name that starts with this, which stands for a glob.
    Prefix(String),
}

/// An item can match only what has one of these keys in this field.
pub type Keys = (IndexField, Vec<Key>);

/// Positions of pools in the policy, which may repeat.
pub type Positions = Vec<usize>;

#[derive(Clone, Debug, Default)]
pub struct InvertedIndex {
    buckets: BTreeMap<IndexField, FieldIndex>,
    /// Items with no key at all, which every look-up must include.
    pub unindexed: Positions,
}

/// The items that are stored under the keys of one field.
#[derive(Clone, Debug, Default)]
pub struct FieldIndex {
    by_name: BTreeMap<String, ByValue>,
    by_prefix: BTreeMap<String, Positions>,
    prefix_lengths: BTreeSet<usize>,
}

#[derive(Clone, Debug, Default)]
struct ByValue {
    any_value: Positions,
    by_value: BTreeMap<String, Positions>,
}

impl Key {
    pub fn pair(name: &str, value: Option<&str>) -> Self {
        Self::Pair(name.to_owned(), value.map(str::to_owned))
    }
}

impl InvertedIndex {
    /// Each item is a position, and sets of keys that must each be met.
    pub fn new(items: impl Iterator<Item = (usize, Vec<Keys>)>) -> Self {
        let items: Vec<_> = items.collect();
        let all_keys = items.iter().flat_map(|(_, required)| required);
        let uses = all_keys.flat_map(|(field, keys)| keys.iter().map(|key| (*field, key))).counts();
        let popularity = |(field, keys): &&Keys| {
            (keys.iter().filter_map(|key| uses.get(&(*field, key))).max().copied(), *field)
        };
        let mut index = Self::default();
        for (position, required) in &items {
            match required.iter().min_by_key(popularity) {
                Some((field, keys)) => {
                    let bucket = index.buckets.entry(*field).or_default();
                    keys.iter().for_each(|key| bucket.insert(key.clone(), *position));
                }
                None => index.unindexed.push(*position),
            }
        }
        index
    }

    /// Each field that has items. A caller that matches on the field cannot forget one.
    pub fn buckets(&self) -> impl Iterator<Item = (IndexField, &FieldIndex)> {
        self.buckets.iter().map(|(field, bucket)| (*field, bucket))
    }

    pub fn bucket(&self, field: IndexField) -> Option<&FieldIndex> {
        self.buckets.get(&field)
    }
}

impl FieldIndex {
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

    /// Adds the items under this name and value. `None` stands for every value.
    pub fn find(&self, name: &str, value: Option<&str>, found: &mut Positions) {
        let prefixes = self.prefix_lengths.iter().filter_map(|length| name.get(..*length));
        found.extend(prefixes.filter_map(|prefix| self.by_prefix.get(prefix)).flatten());
        let Some(ByValue { any_value, by_value }) = self.by_name.get(name) else { return };
        found.extend(any_value);
        match value {
            Some(value) => found.extend(by_value.get(value).into_iter().flatten()),
            None => found.extend(by_value.values().flatten()),
        }
    }

    pub fn find_labels(&self, labels: &Labels<'_>, found: &mut Positions) {
        labels.iter().for_each(|(key, value)| self.find(key, Some(value), found));
    }

    /// Everything that is stored under a name.
    pub fn all(&self, found: &mut Positions) {
        self.by_name.keys().for_each(|name| self.find(name, None, found));
    }
}
