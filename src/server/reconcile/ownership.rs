//! Who last wrote a webhook configuration, so that an older replica does not undo a newer one.

use std::collections::BTreeMap;

use crate::cache::Revision;
use crate::server::version;

const VERSION: &str = "poolguard.dev/version";
const REVISION: &str = "poolguard.dev/policy-revision";
const POLICY_UID: &str = "poolguard.dev/policy-uid";

type Annotations = BTreeMap<String, String>;

/// How the last writer compares with this replica.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Writer {
    NoNewer,
    Newer,
    /// A later binary, with an earlier policy. It is about to write again, or has been rolled back.
    NewerButBehind,
    /// Its policy came from another ConfigMap of the same name, so the revisions do not compare.
    OfAnotherConfigMap,
}

pub fn writer(annotations: &Annotations, own: &Revision) -> Writer {
    let is_later_binary = annotations.get(VERSION).is_some_and(|text| version::is_later(text));
    let number = annotations.get(REVISION).and_then(|text| text.parse::<u64>().ok());
    match annotations.get(POLICY_UID) {
        Some(uid) if *uid != own.uid => Writer::OfAnotherConfigMap,
        _ if number > Some(own.number) => Writer::Newer,
        _ if !is_later_binary => Writer::NoNewer,
        _ if number == Some(own.number) => Writer::Newer,
        _ => Writer::NewerButBehind,
    }
}

pub fn sign(annotations: &mut Annotations, own: &Revision) {
    let stamp = [
        (VERSION, version::OWN.to_owned()),
        (REVISION, own.number.to_string()),
        (POLICY_UID, own.uid.clone()),
    ];
    annotations.extend(stamp.map(|(key, value)| (key.to_owned(), value)));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_policy_decides_first_and_then_the_binary() {
        let own = Revision { uid: "a".into(), number: 10 };
        assert_eq!(writer(&Annotations::new(), &own), Writer::NoNewer);
        for (key, value, number, wanted) in [
            (VERSION, version::OWN, "9", Writer::NoNewer),
            (VERSION, "0.0.1", "10", Writer::NoNewer),
            (VERSION, "0.0.1", "11", Writer::Newer),
            (VERSION, "99.0.0", "10", Writer::Newer),
            (VERSION, "99.0.0", "9", Writer::NewerButBehind),
            (POLICY_UID, "b", "11", Writer::OfAnotherConfigMap),
        ] {
            let mut annotations = Annotations::new();
            sign(&mut annotations, &own);
            annotations.extend([(key.into(), value.into()), (REVISION.into(), number.into())]);
            assert_eq!(writer(&annotations, &own), wanted, "{value} at {number}");
        }
    }
}
