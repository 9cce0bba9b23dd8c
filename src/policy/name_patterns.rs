//! A list of names in a policy, such as `[monitoring, team-*]`.

use std::collections::BTreeSet;

use wildmatch::WildMatchPattern;

use crate::api::WorkMeter;

/// `*` is the only wildcard. NUL, which no name holds, takes the place of `?`.
type Glob = WildMatchPattern<'*', '\0'>;

/// Names, some of which may be globs.
#[derive(Clone, Debug, Default)]
pub struct NamePatterns {
    exact: BTreeSet<String>,
    globs: Vec<Glob>,
}

impl NamePatterns {
    /// Whether the name is listed or matches a glob.
    pub fn contains(&self, name: &str) -> bool {
        self.exact.contains(name) || self.globs.iter().any(|glob| glob.matches(name))
    }

    /// The steps that [`Self::contains`] may take for the name.
    pub fn steps_for(&self, name: &str) -> usize {
        WorkMeter::LOOKUP + self.globs.len() * (name.len() + 4)
    }

    pub(super) fn insert(&mut self, pattern: &str) {
        if pattern.contains('*') {
            self.globs.push(Glob::new(pattern));
        } else {
            self.exact.insert(pattern.to_owned());
        }
    }

    pub(super) fn extend(&mut self, other: &Self) {
        other.entries().for_each(|pattern| self.insert(&pattern));
    }

    /// The names that are not globs.
    pub fn exact(&self) -> impl Iterator<Item = &str> {
        self.exact.iter().map(String::as_str)
    }

    /// The globs, as they were written.
    pub fn globs(&self) -> impl Iterator<Item = String> {
        self.globs.iter().map(Glob::pattern)
    }

    /// The names and the globs.
    pub fn entries(&self) -> impl Iterator<Item = String> {
        self.exact.iter().cloned().chain(self.globs())
    }

    /// Whether it surely holds every name that `other` does. A glob is matched as text, so only a `*` meets its `*`.
    pub fn covers(&self, other: &Self) -> bool {
        other.entries().all(|entry| self.contains(&entry))
    }

    /// Whether one of the globs is `*`.
    pub fn is_everything(&self) -> bool {
        self.globs.iter().any(|glob| glob.pattern_chars() == ['*'])
    }
}

impl<'a> FromIterator<&'a str> for NamePatterns {
    fn from_iter<I: IntoIterator<Item = &'a str>>(patterns: I) -> Self {
        let mut names = Self::default();
        patterns.into_iter().for_each(|pattern| names.insert(pattern));
        names
    }
}
