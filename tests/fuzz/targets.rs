//! Feeds libFuzzer's input to the parser that `$TARGET` names, and uses whatever it accepts.

#![no_main]

use std::sync::{Arc, LazyLock};

use poolguard::admission::match_conditions::MatchConditions;
use poolguard::admission::{self, ClusterView, NodeIndex};
use poolguard::api::{LabelSelector, Quantity, Taint};
use poolguard::policy::Policy;
use poolguard::reports::audit::audit;
use poolguard::reports::explain::{ExplainTarget, explain};
use poolguard::reports::init::init;
use poolguard::reports::preview::TaintChange;
use poolguard::server::review::{self, Review};
use poolguard::snapshot::ClusterSnapshot;
use poolguard::snapshot::files::{self, ManifestEntry};

const GPU_POD: &[u8] = include_bytes!("../../examples/reviews/gpu-pod.json");
const TOLERANT_POD: &[u8] = include_bytes!("../../examples/reviews/control-plane-pod.json");

static POLICY: LazyLock<Arc<Policy>> = LazyLock::new(|| {
    Arc::new(Policy::parse("policy", include_bytes!("../cluster/policy.yaml")).unwrap())
});

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match &*std::env::var("TARGET").unwrap() {
    "review" => |bytes| judge(&POLICY, bytes),
    "policy" => policy,
    "taint" => |bytes| taint(&String::from_utf8_lossy(bytes)),
    "quantity" => |bytes| quantity(&String::from_utf8_lossy(bytes)),
    "manifest" => manifests,
    other => panic!("there is no target {other}"),
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| TARGET(bytes));

fn judge(policy: &Policy, body: &[u8]) {
    let Ok(Review { identity, request }) = Review::parse(body) else {
        return drop(review::uid_of(body));
    };
    for judge in [admission::mutate, admission::validate] {
        review::answer(&identity.uid, &judge(policy, &ClusterView::default(), &request));
    }
}

fn policy(bytes: &[u8]) {
    match Policy::parse("policy", bytes).map(Arc::new) {
        Ok(policy) => {
            [GPU_POD, TOLERANT_POD].into_iter().for_each(|body| judge(&policy, body));
            MatchConditions::new(&policy, &NodeIndex::new(policy.clone()), &Default::default());
        }
        Err(error) => assert!(!error.to_string().contains(|c: char| c.is_control() && c != '\n')),
    }
}

fn taint(text: &str) {
    if let Ok(TaintChange::Add(taint)) = text.parse() {
        assert_eq!(taint.to_string().parse::<Taint>(), Ok(taint));
    }
    text.parse::<LabelSelector>().map(|selector| selector.is_satisfiable()).ok();
}

/// Past 19 digits, reading rounds up.
fn quantity(text: &str) {
    if let Ok(quantity) = text.parse::<Quantity>() {
        let shown = quantity.to_string();
        let again: Quantity = shown.parse().unwrap();
        assert!(again == quantity || shown.len() > 20 && again > quantity, "{shown}");
    }
}

fn manifests(bytes: &[u8]) {
    let mut snapshot = ClusterSnapshot::new("default");
    let mut take = |_, entry: ManifestEntry<'_>| match entry {
        ManifestEntry::Object(object) => drop(snapshot.add(object)),
        ManifestEntry::Other(object) => {
            snapshot.propose_custom(object).ok();
            snapshot.add_other(object).ok();
        }
        ManifestEntry::Broken(_) => {}
    };
    files::read(bytes, &mut take).ok();
    init(&snapshot, "poolguard", Default::default()).ok();
    snapshot.index_nodes(&POLICY);
    audit(&POLICY, &snapshot, "poolguard", None);
    for name in snapshot.pods.keys().chain(snapshot.workloads.keys()) {
        ExplainTarget::of_live(&snapshot, name)
            .and_then(|subject| explain(&snapshot, Some(&POLICY), &subject))
            .ok();
    }
}
