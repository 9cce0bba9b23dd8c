//! One `route` or `allow` rule.

use std::collections::BTreeSet;

use wildmatch::WildMatchPattern;

use crate::api::LabelSelector;

/// Conditions that must all hold. `None` asks nothing.
#[derive(Debug, Default)]
pub struct Rule {
    /// Where it is in the policy's file.
    pub line: u64,
    pub namespaces: Option<NamePatterns>,
    pub namespace_selector: Option<LabelSelector>,
    pub service_accounts: Option<NamePatterns>,
    pub pod_selector: Option<LabelSelector>,
    pub resources: Option<NamePatterns>,
    pub device_classes: Option<NamePatterns>,
    pub users: Option<NamePatterns>,
    pub groups: Option<NamePatterns>,
}

impl Rule {
    /// Whether it asks who sent the pod, which no stored pod tells.
    pub fn names_users(&self) -> bool {
        self.users.is_some() || self.groups.is_some()
    }

    /// Whether it says `namespaces: ["*"]` and nothing else.
    pub fn matches_every_pod(&self) -> bool {
        let names = [
            &self.service_accounts,
            &self.resources,
            &self.device_classes,
            &self.users,
            &self.groups,
        ];
        self.namespaces.as_ref().is_some_and(NamePatterns::is_everything)
            && names.into_iter().all(Option::is_none)
            && self.namespace_selector.is_none()
            && self.pod_selector.is_none()
    }
}

/// `*` is the only wildcard. NUL, which no name holds, takes the place of `?`.
type Glob = WildMatchPattern<'*', '\0'>;

/// Names, some of which may be globs.
#[derive(Debug, Default)]
pub struct NamePatterns {
    exact: BTreeSet<String>,
    globs: Vec<Glob>,
}

impl NamePatterns {
    /// Whether the name is listed or matches a glob.
    pub fn contains(&self, name: &str) -> bool {
        self.exact.contains(name) || self.globs.iter().any(|glob| glob.matches(name))
    }

    pub(super) fn insert(&mut self, pattern: &str) {
        if pattern.contains('*') {
            self.globs.push(Glob::new(pattern));
        } else {
            self.exact.insert(pattern.to_owned());
        }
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
