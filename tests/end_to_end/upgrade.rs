//! From release 0.1.0 to this one, and back. `POOLGUARD_OLD_CHECKOUT` names a checkout of that
//! release, and `POOLGUARD_OLD_BINARY` its binary.

use serde_json::Value;

use super::load::failures_during;
use super::*;
use crate::support::assert_mentions;
use crate::support::objects::binding;

const OLD_VERSION: &str = "0.1.0";
const NEW_ENTRY: &str = "scheduler-bindings.poolguard.dev";

/// What an upgrade or a rollback must leave as it is.
fn certificate_and_policy(cluster: &RealCluster) -> [Value; 2] {
    ["secret poolguard-tls", "configmap poolguard"].map(|object| {
        let data = cluster.admin().get(object)["data"].take();
        assert!(data.is_object(), "{object} is empty");
        data
    })
}

/// Runs helm under load, until this version's replicas are the only ones and have written the rules.
fn change_release(cluster: &RealCluster, version: &str, helm: impl FnOnce() + Send) {
    let before = certificate_and_policy(cluster);
    let failures = failures_during(cluster, || {
        helm();
        for replica in cluster.await_rollout() {
            assert_eq!(replica["spec"]["containers"][0]["image"], format!("poolguard:{version}"));
        }
        until("the rules of this version", || {
            validating_configuration(cluster)["metadata"]["annotations"]["poolguard.dev/version"]
                == version
        });
    });
    // A rollback to 0.1.0 deletes the configuration that routes, a moment before the other takes over.
    let is_expected = |failure: &&String| {
        version == OLD_VERSION && failure.contains("does not keep this pod to pool")
    };
    assert_eq!(failures.iter().find(|failure| !is_expected(failure)), None);
    assert!(failures.len() < 50, "{} pods were not routed", failures.len());
    assert!(certificate_and_policy(cluster) == before, "the Secret or the policy changed");
}

fn validating_configuration(cluster: &RealCluster) -> Value {
    cluster.admin().get("validatingwebhookconfiguration poolguard")
}

fn assert_pods_are_placed(cluster: &RealCluster, namespace: &str) {
    let tenant = cluster.tenant(namespace);
    tenant.create(&gpu_deployment(1)).ok();
    assert_eq!(await_running(&tenant, "deployment", 1), [GPU_NODE]);
    assert_ordinary_pod_runs(&tenant);
}

/// The scheduler's binding of an ordinary pod onto the pool's node is denied, by the new entry.
fn assert_scheduler_bindings_are_judged(cluster: &RealCluster, namespace: &str) {
    let tenant = cluster.tenant(namespace);
    tenant.create(&pod(&["schedulerName: none"])).ok();
    let as_scheduler = "create --as system:kube-scheduler --validate=false -f -";
    let binding = binding("app", GPU_NODE);
    tenant.as_admin().feed(as_scheduler, binding).denied(&[NEW_ENTRY, "pool \"gpu\""]);
}

#[test]
#[ignore = "needs root, a container runtime, POOLGUARD_OLD_CHECKOUT and POOLGUARD_OLD_BINARY"]
fn upgrades_fail_no_request_and_like_a_rollback_keep_the_certificate_and_the_policy() {
    let [checkout, old_binary] = ["POOLGUARD_OLD_CHECKOUT", "POOLGUARD_OLD_BINARY"]
        .map(|name| std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set")));
    let cluster = RealCluster::start(&[(OLD_VERSION, &old_binary), (VERSION, BINARY)]);
    cluster.deploy("install", &format!("{checkout}/{CHART}"));
    cluster.await_enforcement();

    change_release(&cluster, VERSION, || cluster.deploy("upgrade", CHART));
    assert_pods_are_placed(&cluster, "upgraded");
    assert_scheduler_bindings_are_judged(&cluster, "upgraded-binding");
    assert_mentions(&cluster.have_controller_taint(WORKERS[0]), &[GPU_TAINT]);

    change_release(&cluster, OLD_VERSION, || cluster.helm("rollback poolguard"));
    assert_pods_are_placed(&cluster, "rolled-back");
    assert!(!validating_configuration(&cluster)["webhooks"].to_string().contains(NEW_ENTRY));
    until("the controller to stop", || cluster.pods_of("poolguard-controller").is_empty());

    let reusing_values = format!("upgrade poolguard {CHART} --reuse-values");
    change_release(&cluster, VERSION, || cluster.helm(&reusing_values));
    assert_pods_are_placed(&cluster, "reused-values");
    assert_scheduler_bindings_are_judged(&cluster, "reused-values-binding");
    assert_mentions(&cluster.have_controller_taint(WORKERS[1]), &[GPU_TAINT]);
}
