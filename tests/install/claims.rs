//! Everything that reads claims does so in the version that the cluster serves.

use serde_json::{Value, json};

use super::waiting_pods::assert_binding_denied;
use super::{Installation, POOLS};
use crate::support::claims::ClaimVersion;
use crate::support::command::{WorkDir, column};
use crate::support::local_cluster::Kubectl;
use crate::support::objects::*;
use crate::support::process::Server;
use crate::support::until;

const GPU: [&str; 1] = ["gpu.nvidia.com"];

/// Creates a claim on a GPU and a template of one, and returns a pod for each.
fn add_claims(admin: &Kubectl<'_>, version: ClaimVersion, name: &str) -> [Value; 2] {
    admin.create(&version.claim(name, &GPU)).ok();
    admin.create(&version.template(name, &GPU)).ok();
    ["resourceClaimName", "resourceClaimTemplateName"]
        .map(|field| pod(&[&format!("resourceClaims: [{{name: a, {field}: {name}}}]")]))
}

/// How many look-ups it takes to route the pod to the GPU pool.
#[track_caller]
fn lookups_to_route(replica: &Server, tenant: &Kubectl<'_>, pod: &Value) -> f64 {
    let lookups = || replica.metric(r#"lookups_total{outcome="answered"}"#);
    let before = lookups();
    assert_eq!(required_terms(&tenant.dry_run(pod).json())[0]["matchExpressions"][0]["key"], "gpu");
    lookups() - before
}

#[test]
#[ignore = "needs a control plane"]
fn claims_are_watched_listed_judged_again_at_binding_and_looked_up() {
    let policy =
        POOLS.replace("{resources: [nvidia.com/gpu]}", "{deviceClasses: [gpu.nvidia.com]}");
    let install = Installation::with_policy(&policy);
    let version = ClaimVersion::of(&install.cluster).expect("a release with claims");
    let ml = install.cluster.tenant("ml", json!({}));
    let (admin, replica) = (ml.as_admin(), install.start(1).remove(0));

    let dir = WorkDir::with_policy(&policy);
    for pod in add_claims(&admin, version, "watched") {
        until("the watch", || lookups_to_route(&replica, &ml, &pod) == 0.0);
        let explain = "explain --policy policy.yaml --namespace ml -o json -f -";
        let report = dir.ask(&install.cluster, explain, &pod).report();
        assert_eq!(column(&report["feasible"], ""), ["gpu-1"], "{report}");
    }

    // The quota keeps the claim from being made until its template asks for nothing.
    let quota = "gpu.nvidia.com.deviceclass.resource.k8s.io/devices";
    admin.run("delete resourceclaim watched").ok();
    admin.run(&format!("create quota none --hard {quota}=0")).ok();
    until("the quota", || admin.get("quota none")["status"]["used"][quota] == "0");
    ml.create(&pod(&["resourceClaims: [{name: a, resourceClaimTemplateName: watched}]"])).ok();
    admin.feed("replace --force -f -", version.template("watched", &[])).ok();
    assert_binding_denied(&ml, "app", &["node \"gpu-1\"", "pool \"gpu\""]);
    admin.run("delete quota/none pod/app").ok();

    // With its watches broken off and refused, the replica can learn of a claim only by a look-up.
    let only_get = json!([
        {"op": "test", "path": "/rules/2/resources/0", "value": "resourceclaims"},
        {"op": "replace", "path": "/rules/2/verbs", "value": ["get"]},
    ]);
    install.cluster.admin().patch("clusterrole poolguard", only_get).ok();
    let may_watch =
        "auth can-i watch resourceclaims --as system:serviceaccount:poolguard:poolguard";
    until("the role", || admin.run(may_watch).stdout.starts_with("no"));
    install.api_server_relay.cut();
    install.connect_api_server();
    for pod in add_claims(&admin, version, "unwatched") {
        assert!(lookups_to_route(&replica, &ml, &pod) > 0.0);
    }
}
