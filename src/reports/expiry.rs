//! `allow` rules that have expired, or soon will.

use std::fmt;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::api::Text;
use crate::policy::{Policy, ProtectedNodes, Rule};

const NOTICE: SignedDuration = SignedDuration::from_hours(7 * 24);

pub struct ExpiryNotice<'p> {
    /// `None` for a top-level rule.
    pub target: Option<ProtectedNodes<'p>>,
    pub rule: &'p Rule,
    pub has_expired: bool,
    moment: Timestamp,
}

pub fn notices(policy: &Policy, now: Timestamp) -> impl Iterator<Item = ExpiryNotice<'_>> {
    policy.all_allow_rules().filter_map(move |(target, rule)| {
        let moment = rule.expires().filter(|moment| moment.duration_since(now) <= NOTICE)?;
        Some(ExpiryNotice { target, rule, has_expired: moment <= now, moment })
    })
}

/// Follows the words that name the rule.
impl fmt::Display for ExpiryNotice<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let nodes = self.target.map_or("all nodes".into(), |target| target.to_string());
        write!(
            f,
            "for {nodes} {} at {}",
            if self.has_expired { "expired" } else { "expires" },
            self.moment
        )?;
        self.rule.reason.iter().try_for_each(|reason| write!(f, " (\"{}\")", Text::from(&**reason)))
    }
}
