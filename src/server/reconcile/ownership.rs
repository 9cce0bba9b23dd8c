//! Records in annotations who last wrote a webhook configuration, so that during a rollout or a
//! policy change an older replica does not undo a newer one's write.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::cache::PolicyRevision;
use crate::server::version;

const VERSION_ANNOTATION: &str = "poolguard.dev/version";
const REVISION_ANNOTATION: &str = "poolguard.dev/policy-revision";
const POLICY_UID_ANNOTATION: &str = "poolguard.dev/policy-uid";
const CONTESTED_ANNOTATION: &str = "poolguard.dev/contested-by";

/// A running replica answers within a second.
const TIME_TO_ANSWER: Duration = Duration::from_secs(10);
/// Each contest is two writes, for as long as a rollout is stuck halfway.
const CONTEST_EVERY: Duration = Duration::from_secs(20);

type AnnotationMap = BTreeMap<String, String>;

/// How the last writer compares with this replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastWriter {
    /// Neither its policy nor its binary is later, or nobody has written yet.
    SameOrOlder,
    /// It had this later revision of the policy, unless the annotation is wrong, as after a restore.
    NewerPolicy(u64),
    /// A later binary. It is still running, or has been rolled back.
    NewerBinary,
    /// Its policy came from another ConfigMap of the same name, so the revisions do not compare.
    DifferentConfigMap,
}

/// Compares the annotations with this binary and the revision of its policy.
pub fn last_writer(annotations: &AnnotationMap, revision: &PolicyRevision) -> LastWriter {
    let is_later_binary =
        annotations.get(VERSION_ANNOTATION).is_some_and(|text| version::is_later(text));
    let resource_version =
        annotations.get(REVISION_ANNOTATION).and_then(|text| text.parse().ok()).unwrap_or(0);
    match annotations.get(POLICY_UID_ANNOTATION) {
        Some(uid) if *uid != revision.uid => LastWriter::DifferentConfigMap,
        _ if resource_version > revision.resource_version => {
            LastWriter::NewerPolicy(resource_version)
        }
        _ if is_later_binary => LastWriter::NewerBinary,
        _ => LastWriter::SameOrOlder,
    }
}

/// Names this binary and the revision of its policy as the last writer.
pub fn record_writer(annotations: &mut AnnotationMap, revision: &PolicyRevision) {
    let entries = [
        (VERSION_ANNOTATION, version::CURRENT.to_owned()),
        (REVISION_ANNOTATION, revision.resource_version.to_string()),
        (POLICY_UID_ANNOTATION, revision.uid.clone()),
    ];
    annotations.extend(entries.map(|(key, value)| (key.to_owned(), value)));
    annotations.remove(CONTESTED_ANNOTATION);
}

/// Gives up this binary's claim, and says whether it had one.
pub fn release(annotations: &mut AnnotationMap) -> bool {
    annotations.get(VERSION_ANNOTATION).is_some_and(|claimed| claimed == version::CURRENT)
        && annotations.remove(VERSION_ANNOTATION).is_some()
}

/// Finds out whether a later binary is still running. An older replica adds an annotation, which any
/// replica that may write removes. If it stays, the later binary's claim has expired.
#[derive(Default)]
pub struct NewerBinaryProbe {
    unanswered_since: Option<Instant>,
    last_started: Option<Instant>,
}

impl NewerBinaryProbe {
    /// Whether the claim has expired. If not, this may contest it in `annotations`.
    pub fn has_expired(&mut self, annotations: &mut AnnotationMap, now: Instant) -> bool {
        if annotations.contains_key(CONTESTED_ANNOTATION) {
            self.last_started = Some(now);
            return now >= *self.unanswered_since.get_or_insert(now) + TIME_TO_ANSWER;
        }
        self.unanswered_since = None;
        if self.last_started.is_none_or(|last| now >= last + CONTEST_EVERY) {
            self.last_started = Some(now);
            annotations.insert(CONTESTED_ANNOTATION.into(), version::CURRENT.into());
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_expires_only_if_nobody_answers() {
        let (mut contest, mut annotations, start) =
            (NewerBinaryProbe::default(), AnnotationMap::new(), Instant::now());
        let mut expired_at = |seconds, is_answered| {
            let has_expired =
                contest.has_expired(&mut annotations, start + Duration::from_secs(seconds));
            if is_answered {
                annotations.clear();
            }
            has_expired
        };
        assert!(!(0..100).any(|second| expired_at(second, true)));
        assert_eq!((100..200).find(|second| expired_at(*second, false)), Some(111));
    }

    #[test]
    fn the_policy_decides_first_and_then_the_binary() {
        let revision = PolicyRevision { uid: "a".into(), resource_version: 10 };
        assert_eq!(last_writer(&AnnotationMap::new(), &revision), LastWriter::SameOrOlder);
        for (key, value, resource_version, expected) in [
            (VERSION_ANNOTATION, version::CURRENT, "9", LastWriter::SameOrOlder),
            (VERSION_ANNOTATION, "0.0.1", "10", LastWriter::SameOrOlder),
            (VERSION_ANNOTATION, "0.0.1", "11", LastWriter::NewerPolicy(11)),
            (VERSION_ANNOTATION, "99.0.0", "10", LastWriter::NewerBinary),
            (VERSION_ANNOTATION, "99.0.0", "9", LastWriter::NewerBinary),
            (POLICY_UID_ANNOTATION, "b", "11", LastWriter::DifferentConfigMap),
        ] {
            let mut annotations = AnnotationMap::new();
            record_writer(&mut annotations, &revision);
            annotations.extend([
                (key.into(), value.into()),
                (REVISION_ANNOTATION.into(), resource_version.into()),
            ]);
            assert_eq!(
                last_writer(&annotations, &revision),
                expected,
                "{value} at {resource_version}"
            );
        }
    }
}
