//! Who sends a pod, and the annotation that records it.

use serde::Serialize;
use serde_json::Value;

use super::Policy;
use super::rule::glob_matches;

pub const ADMITTED_FOR: &str = "poolguard.dev/admitted-for";

/// The default has no names, so no `users` or `groups` rule matches it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct User {
    #[serde(skip_serializing_if = "str::is_empty")]
    pub username: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<&'static str>,
}

impl User {
    pub fn new(username: &'static str, groups: &[&'static str]) -> Self {
        Self { username, groups: groups.to_vec() }
    }

    /// Those of its names that the policy mentions, which are all that the annotation may hold.
    pub fn as_named_by(&self, policy: &Policy) -> Self {
        let of_pools = policy.pools.iter().flat_map(|pool| &pool.allow);
        let rules: Vec<_> =
            of_pools.chain(&policy.control_plane.allow).chain(&policy.allow).collect();
        let is_among = |globs: &[&str], name| globs.iter().any(|glob| glob_matches(glob, name));
        let is_named = rules.iter().any(|rule| is_among(&rule.users, self.username));
        let mut groups = self.groups.clone();
        groups.retain(|group| rules.iter().any(|rule| is_among(&rule.groups, group)));
        groups.sort_unstable();
        Self { username: if is_named { self.username } else { "" }, groups }
    }

    /// Whether the pod's annotation holds exactly these names.
    pub fn is_recorded_on(&self, pod: &Value) -> bool {
        let record = pod["metadata"]["annotations"][ADMITTED_FOR].as_str().unwrap_or("{}");
        serde_json::from_str::<Value>(record).ok() == serde_json::to_value(self).ok()
    }
}
