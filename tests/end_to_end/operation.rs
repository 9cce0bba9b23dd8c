//! One install, which the tests take in turns. Each leaves it working.

use std::sync::{LazyLock, Mutex, MutexGuard};

use serde_json::Value;

use super::load::assert_no_request_fails;
use super::*;
use crate::support::assert_mentions;
use crate::support::objects::{named, required_terms};

fn installed() -> MutexGuard<'static, RealCluster> {
    static CLUSTER: LazyLock<Mutex<RealCluster>> = LazyLock::new(|| {
        let cluster = RealCluster::start(&[(VERSION, BINARY)]);
        cluster.deploy("install", CHART);
        // Here, since no test is sure to come first.
        for deployment in ["poolguard", "poolguard-controller"] {
            let pods = cluster.pods_of(deployment);
            assert!(!pods.is_empty() && pods.iter().all(is_ready), "helm did not wait: {pods:?}");
        }
        cluster.await_enforcement();
        Mutex::new(cluster)
    });
    CLUSTER.lock().unwrap_or_else(|_| panic!("an earlier test failed, and may have left it broken"))
}

/// The commands under "The off switch" in the manual: for the webhooks, then for the controller.
fn off_switch() -> [&'static str; 2] {
    let (_, rest) =
        include_str!("../../docs/operations.md").split_once("## The off switch").unwrap();
    let blocks = rest.split("\n## ").next().unwrap().split("```sh\n").skip(1);
    Vec::from_iter(blocks.map(|block| block.split("```").next().unwrap())).try_into().unwrap()
}

#[test]
#[ignore = "needs root and a container runtime"]
fn helm_install_leaves_a_replica_on_each_worker_and_the_controller_ready() {
    let cluster = installed();
    let (replicas, controllers) =
        (cluster.await_rollout(), cluster.pods_of("poolguard-controller"));
    let mut nodes = Vec::from_iter(replicas.iter().map(|pod| pod["spec"]["nodeName"].as_str()));
    nodes.sort();
    assert_eq!((nodes, controllers.len()), (WORKERS.map(Some).into(), 1));
    for pod in replicas.iter().chain(&controllers) {
        assert!(is_ready(pod), "{pod}");
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0, "{pod}");
    }
    cluster.tenant("shop").create(&pod(&[TOLERATE_ALL])).denied(&["spec.tolerations[0]"]);
}

#[test]
#[ignore = "needs root and a container runtime"]
fn a_gpu_deployment_runs_on_the_pools_node_and_an_ordinary_pod_does_not() {
    let cluster = installed();
    let tenant = cluster.tenant("training");
    tenant.create(&gpu_deployment(3)).ok();
    assert_eq!(await_running(&tenant, "deployment", 3), [GPU_NODE; 3]);
    assert_ordinary_pod_runs(&tenant);
}

#[test]
#[ignore = "needs root and a container runtime"]
fn no_request_fails_during_a_rolling_restart() {
    let cluster = installed();
    let before = cluster.await_rollout();
    assert_no_request_fails(&cluster, || {
        cluster.admin().run("rollout restart deployment/poolguard").ok();
        for replica in cluster.await_rollout() {
            let name = &replica["metadata"]["name"];
            assert!(before.iter().all(|old| old["metadata"]["name"] != *name), "{name} remains");
        }
    });
}

#[test]
#[ignore = "needs root and a container runtime"]
fn in_an_outage_ordinary_pods_run_and_gpu_pods_wait_for_its_end() {
    let cluster = installed();
    let tenant = cluster.tenant("outage");
    cluster.admin().run("scale deployment/poolguard --replicas 0").ok();
    until("the replicas to stop", || cluster.pods_of("poolguard").is_empty());

    assert_ordinary_pod_runs(&tenant);
    tenant.create(&gpu_deployment(1)).ok();
    let refusal = eventually("the ReplicaSet's failure", || {
        let condition = &tenant.get("replicasets")["items"][0]["status"]["conditions"][0];
        condition["message"].as_str().map(String::from)
    });
    assert_mentions(&refusal, &["failed calling webhook", "poolguard.dev"]);
    assert_eq!(tenant.run("get pods --selector app=deployment -o name").ok(), "");

    cluster.admin().run("scale deployment/poolguard --replicas 2").ok();
    assert_eq!(await_running(&tenant, "deployment", 1), [GPU_NODE]);
    cluster.await_rollout();
}

#[test]
#[ignore = "needs root and a container runtime"]
fn the_controller_taints_a_node_that_has_only_the_pools_label() {
    let cluster = installed();
    assert_mentions(&cluster.have_controller_taint(WORKERS[1]), &[GPU_TAINT, "pool \"gpu\""]);
}

#[test]
#[ignore = "needs root and a container runtime"]
fn the_off_switch_holds_until_the_next_upgrade() {
    let cluster = installed();
    let tenant = cluster.tenant("switched-off");
    let [webhooks_off, controller_off] = off_switch();
    cluster.shell(webhooks_off, "").ok();
    let trespasser = pod(&[TOLERATE_ALL]);
    until("an admitted trespasser", || tenant.dry_run(&trespasser).succeeded);
    let unrouted = tenant.create(&named("unrouted", sleeping_pod(1))).json();
    assert_eq!(*required_terms(&unrouted), Value::Null);
    assert_ne!(await_running(&tenant, "app", 1), [GPU_NODE]);

    cluster.shell(controller_off, "").ok();
    until("the controller to stop", || cluster.pods_of("poolguard-controller").is_empty());
    // The replicas have been running all this time, and have put nothing back.
    let configurations =
        "get mutatingwebhookconfigurations,validatingwebhookconfigurations -o name";
    assert_eq!(cluster.0.admin().run(configurations).ok(), "");

    cluster.deploy("upgrade", CHART);
    cluster.await_enforcement();
    assert!(matches!(&cluster.pods_of("poolguard-controller")[..], [pod] if is_ready(pod)));
}

#[test]
#[ignore = "needs root and a container runtime"]
fn running_pods_that_a_tighter_policy_misplaces_are_shown_until_they_are_gone() {
    let cluster = installed();
    let (tenant, admin) = (cluster.tenant("tightened"), cluster.admin());
    tenant.create(&gpu_deployment(2)).ok();
    assert_eq!(await_running(&tenant, "deployment", 2), [GPU_NODE; 2]);
    let pods = tenant.get("pods");
    let pod = pods["items"][0]["metadata"]["name"].as_str().unwrap();
    let shown = || {
        let [metrics, page] = [(8080, "metrics"), (8081, "")]
            .map(|(port, path)| cluster.forwarded_from_controller(port, path));
        let is_counted = metrics.lines().any(|line| {
            line.starts_with("poolguard_pool_misplaced_pods{pool=\"gpu\"}") && !line.ends_with(" 0")
        });
        let events = tenant.get("events --field-selector reason=Misplaced").to_string();
        [is_counted, events.contains(pod), page.contains(pod)]
    };
    let policy = admin.get("configmap poolguard")["data"].take();
    let tighter = policy_text(
        &POOLS.replace("[{resources", "[{namespaces: [training, outage, switched-off], resources"),
    );
    let set_policy = |data: Value| {
        admin
            .patch(
                "configmap poolguard --field-manager helm",
                json!([{"op": "replace", "path": "/data", "value": data}]),
            )
            .ok()
    };
    set_policy(json!({"policy.yaml": tighter}));
    until("the metric, the Event and the page", || shown() == [true; 3]);
    tenant.run("delete deployment deployment").ok();
    until("all three to clear", || shown() == [false; 3]);
    set_policy(policy);
    until("the old policy", || {
        *required_terms(&tenant.dry_run(&sleeping_pod(1)).json()) != Value::Null
    });
}
