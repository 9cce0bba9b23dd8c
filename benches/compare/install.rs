//! poolguard on a real control plane, for the sections that measure through one.

use serde_json::{Value, json};

use crate::inputs;
use crate::support::local_cluster::LocalCluster;
use crate::support::process::Server;

/// The only namespace whose requests reach poolguard.
pub const GUARDED: &str = "guarded";

pub fn namespace_selector(namespace: &str) -> Value {
    json!({"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": [namespace]}]})
}

/// The shipped manifests, kept to one namespace, with the Service leading to a local replica.
pub fn install_poolguard(cluster: &LocalCluster) -> Server {
    let admin = cluster.admin_in("poolguard");
    cluster.admin().feed("apply -f -", include_str!("../../manifests/install.yaml")).ok();
    let merge = |what, change: Value| {
        admin.feed(&format!("patch {what} --type merge --patch-file /dev/stdin"), change).ok()
    };
    merge(
        "service poolguard",
        json!({"spec": {"type": "ExternalName", "externalName": "localhost"}}),
    );
    merge("configmap poolguard", json!({"data": {"policy.yaml": inputs::policy(2)}}));
    let deployment = admin.get("deployment poolguard");
    let shipped =
        deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
    let flags = shipped[1..]
        .iter()
        .filter_map(Value::as_str)
        .chain(["--kubeconfig", cluster.kubeconfig.to_str().unwrap()]);
    let server = Server::start(None, &flags.collect::<Vec<_>>());
    server.wait_until_ready();
    let port: u16 = server.address.rsplit(':').next().unwrap().parse().unwrap();
    for what in [
        "mutatingwebhookconfiguration zzzz-poolguard",
        "mutatingwebhookconfiguration poolguard",
        "validatingwebhookconfiguration poolguard",
    ] {
        let edits = (0..admin.get(what)["webhooks"].as_array().unwrap().len()).flat_map(|index| {
            [("clientConfig/service/port", json!(port)), ("namespaceSelector", namespace_selector(GUARDED))]
                .map(|(field, value)| json!({"op": "add", "path": format!("/webhooks/{index}/{field}"), "value": value}))
        });
        admin.patch(what, edits.collect()).ok();
    }
    server
}
