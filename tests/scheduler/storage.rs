//! Volume claims in every state, for generated pods to use.

use serde_json::{Value, json};

use super::list_items;
use crate::support::api::Api;
use crate::support::command::{list, within};
use crate::support::local_cluster::LocalCluster;
use crate::support::until;
use crate::support::volumes::{ZONE, storage_class, volume, volume_claim};

/// Pods in the other namespaces find no claim.
pub const NAMESPACE: &str = "red";
pub const BETA_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";

/// Claims that some nodes can serve. Those that seldom keep a pod off a node are listed thrice.
pub const USABLE: [&str; 20] = [
    "zonal",
    "zonal",
    "exclusive",
    "exclusive",
    "exclusive",
    "anywhere",
    "zonal",
    "either",
    "local",
    "labelled",
    "labelled",
    "labelled",
    "beta",
    "waiting",
    "limited",
    "limited-twice",
    "selected",
    "small",
    "small-too",
    "large",
];
/// Claims that keep a pod off every node.
pub const UNUSABLE: [&str; 6] =
    ["absent", "immediate", "no-such-class", "no-class", "lost", "leaving"];

fn reachable_from(terms: &[(&str, &str)]) -> String {
    let term = |(key, values): &(&str, &str)| {
        format!("{{matchExpressions: [{{key: {key}, operator: In, values: [{values}]}}]}}")
    };
    let terms = itertools::join(terms.iter().map(term), ", ");
    format!("nodeAffinity: {{required: {{nodeSelectorTerms: [{terms}]}}}}")
}

fn objects() -> Vec<Value> {
    let on_host = |name| reachable_from(&[("kubernetes.io/hostname", name)]);
    let bound = [
        ("anywhere", String::new()),
        ("zonal", format!("spec: {{{}}}", reachable_from(&[("zone", "a, b")]))),
        ("either", format!("spec: {{{}}}", reachable_from(&[("zone", "c"), ("rack", "b")]))),
        ("local", format!("spec: {{{}}}", on_host("n1"))),
        ("labelled", format!("metadata: {{labels: {{{ZONE}: a__b}}}}")),
        ("beta", format!("metadata: {{labels: {{{BETA_ZONE}: c}}}}")),
        ("leaving", String::new()),
    ];
    let bound = bound.iter().flat_map(|(name, fields)| {
        let claim =
            format!("metadata: {{finalizers: [example.com/hold]}}, spec: {{volumeName: {name}}}");
        [volume(name, "", fields), volume_claim(name, "", &claim)]
    });
    let topology =
        |key, values| format!("{{matchLabelExpressions: [{{key: {key}, values: [{values}]}}]}}");
    let others = [
        storage_class("any", ""),
        storage_class("limited", &format!("allowedTopologies: [{}]", topology("zone", "a, b"))),
        storage_class(
            "twice",
            &format!("allowedTopologies: [{}, {}]", topology("zone", "c"), topology("size", "big")),
        ),
        storage_class("immediate", "volumeBindingMode: Immediate"),
        storage_class("by-hand", "provisioner: kubernetes.io/no-provisioner"),
        volume("free-0", "by-hand", &format!("spec: {{{}}}", on_host("n0"))),
        volume(
            "free-1",
            "by-hand",
            &format!("spec: {{capacity: {{storage: 5Gi}}, {}}}", on_host("n0, n2")),
        ),
        volume_claim("waiting", "any", ""),
        volume_claim("exclusive", "any", "spec: {accessModes: [ReadWriteOncePod]}"),
        volume_claim("limited", "limited", ""),
        volume_claim("limited-twice", "twice", ""),
        volume_claim(
            "selected",
            "any",
            "metadata: {annotations: {volume.kubernetes.io/selected-node: n1}}",
        ),
        volume_claim("small", "by-hand", ""),
        volume_claim("small-too", "by-hand", ""),
        volume_claim("large", "by-hand", "spec: {resources: {requests: {storage: 3Gi}}}"),
        volume_claim("immediate", "immediate", ""),
        volume_claim("no-such-class", "typo", ""),
        volume_claim("no-class", "", "spec: {resources: {requests: {storage: 1Ti}}}"),
        volume_claim(
            "lost",
            "",
            "metadata: {annotations: {pv.kubernetes.io/bind-completed: 'yes'}}, spec: {volumeName: gone}",
        ),
    ];
    bound.chain(others).map(|object| within(NAMESPACE, object)).collect()
}

/// Creates them, and waits until the volume controller has given each its phase.
pub fn create(cluster: &LocalCluster, api: &Api) {
    cluster.admin_in(NAMESPACE).feed("create -f -", list(&objects())).ok();
    let claims = format!("/api/v1/namespaces/{NAMESPACE}/persistentvolumeclaims");
    until("the volume controller", || {
        let with_volumes = list_items(api, &claims)
            .into_iter()
            .filter(|claim| claim["spec"]["volumeName"].is_string());
        with_volumes
            .chain(list_items(api, "/api/v1/persistentvolumes"))
            .all(|object| object["status"]["phase"] != "Pending")
    });
    api.must("DELETE", &format!("{claims}/leaving"), &json!({}));
}
