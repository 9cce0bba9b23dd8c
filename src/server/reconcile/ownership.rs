//! Records in annotations who last wrote a webhook configuration, so that during a rollout or a
//! policy change an older replica does not undo a newer one's write.

use std::collections::BTreeMap;

use crate::cache::PolicyRevision;
use crate::server::version;

const VERSION_ANNOTATION: &str = "poolguard.dev/version";
const REVISION_ANNOTATION: &str = "poolguard.dev/policy-revision";
const POLICY_UID_ANNOTATION: &str = "poolguard.dev/policy-uid";

type AnnotationMap = BTreeMap<String, String>;

/// How the last writer compares with this replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastWriter {
    /// Neither its policy nor its binary is later, or nobody has written yet.
    SameOrOlder,
    /// It had a later policy, or the same policy and a later binary.
    Newer,
    /// A later binary, with an earlier policy. It is about to write again, or has been rolled back.
    NewerBinaryOlderPolicy,
    /// Its policy came from another ConfigMap of the same name, so the revisions do not compare.
    DifferentConfigMap,
}

/// Compares the annotations with this binary and the revision of its policy.
pub fn last_writer(annotations: &AnnotationMap, revision: &PolicyRevision) -> LastWriter {
    let is_later_binary =
        annotations.get(VERSION_ANNOTATION).is_some_and(|text| version::is_later(text));
    let resource_version =
        annotations.get(REVISION_ANNOTATION).and_then(|text| text.parse::<u64>().ok());
    match annotations.get(POLICY_UID_ANNOTATION) {
        Some(uid) if *uid != revision.uid => LastWriter::DifferentConfigMap,
        _ if resource_version > Some(revision.resource_version) => LastWriter::Newer,
        _ if !is_later_binary => LastWriter::SameOrOlder,
        _ if resource_version == Some(revision.resource_version) => LastWriter::Newer,
        _ => LastWriter::NewerBinaryOlderPolicy,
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
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_policy_decides_first_and_then_the_binary() {
        let revision = PolicyRevision { uid: "a".into(), resource_version: 10 };
        assert_eq!(last_writer(&AnnotationMap::new(), &revision), LastWriter::SameOrOlder);
        for (key, value, resource_version, expected) in [
            (VERSION_ANNOTATION, version::CURRENT, "9", LastWriter::SameOrOlder),
            (VERSION_ANNOTATION, "0.0.1", "10", LastWriter::SameOrOlder),
            (VERSION_ANNOTATION, "0.0.1", "11", LastWriter::Newer),
            (VERSION_ANNOTATION, "99.0.0", "10", LastWriter::Newer),
            (VERSION_ANNOTATION, "99.0.0", "9", LastWriter::NewerBinaryOlderPolicy),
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
