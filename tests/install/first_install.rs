//! Installing and uninstalling, and what happens while the replicas or the API server are down.

use serde_json::{Value, json};

use super::{CONFIGURATIONS, Installation, POOLS, ROUTING_CONFIGURATION};
use crate::support::objects::*;
use crate::support::{assert_mentions, until};

const UNREACHABLE: [&str; 1] = ["failed calling webhook"];

#[test]
#[ignore = "needs a control plane"]
fn an_install_blocks_nothing_until_it_serves_and_leaves_nothing_behind() {
    let install = Installation::with_policy(POOLS);
    let (admin, shop) = (install.admin(), install.cluster.tenant("shop", json!({})));
    shop.dry_run(&pod(&[TOLERATE_ALL])).ok();
    let replica_nodes = crate::support::eventually("two pods", || {
        let nodes = admin.run("get pods -l app.kubernetes.io/name=poolguard -o jsonpath={.items[*].spec.nodeName}").ok();
        Some(itertools::sorted(nodes.split_whitespace().map(String::from)).collect::<Vec<_>>())
            .filter(|nodes| nodes.len() == 2)
    });
    assert_eq!(replica_nodes, ["worker-1", "worker-2"], "restricted pods, spread over nodes");

    let replicas = install.start(2);
    let logs = || {
        replicas
            .iter()
            .map(|replica| replica.log_line("\"ready\"") + &replica.log())
            .collect::<String>()
    };
    assert_eq!(logs().matches("wrote the certificate Secret").count(), 1, "{}", logs());
    assert!(!logs().contains("ERROR") && !logs().contains("WARN"), "{}", logs());
    assert!(replicas[0].log().lines().all(|line| serde_json::from_str::<Value>(line).is_ok()));
    assert_eq!(shop.schedule(&pod(&[ONE_GPU])), "gpu-1");
    assert_eq!(
        install.cluster.tenant("pay", json!({"team": "payments"})).schedule(&pod(&[])),
        "payments-1"
    );
    shop.create(&workload("Deployment", &pod(&[TOLERATE_ALL]))).denied(&["control-plane nodes"]);

    let before = install.configurations();
    for tool in ["diff", "diff --server-side --force-conflicts"] {
        let diff =
            install.cluster.admin().feed(&format!("{tool} -f -"), install.manifests()).stdout;
        // The policy differs on purpose, and kubectl rewrites its own bookkeeping.
        let other_objects =
            diff.split("diff -u").filter(|object| !object.contains("v1.ConfigMap."));
        let changed = other_objects
            .flat_map(str::lines)
            .filter(|line| line.starts_with("+ ") || line.starts_with("- "));
        let drift: Vec<_> = changed
            .filter(|line| !line.contains("{\"apiVersion\"") && !line.contains("generation:"))
            .collect();
        assert!(drift.is_empty() && diff.contains("v1.ConfigMap."), "{diff}");
    }
    assert_eq!(install.configurations(), before, "the replicas agree, and have stopped writing");

    // With no kubelet, the namespace waits for its pods for ever.
    install.cluster.admin().feed("delete --wait=false -f -", install.manifests()).ok();
    drop(replicas);
    until("the uninstall", || shop.dry_run(&pod(&[TOLERATE_ALL])).succeeded);
    assert_eq!(
        admin.run("get mutatingwebhookconfigurations,validatingwebhookconfigurations -o name").ok(),
        ""
    );
}

#[test]
#[ignore = "needs a control plane"]
fn with_every_replica_down_only_pods_that_the_policy_concerns_wait() {
    let install = Installation::with_policy(POOLS);
    let tenant = |namespace| install.cluster.tenant(namespace, json!({}));
    let (shop, flannel, monitoring) =
        (tenant("shop"), tenant("kube-flannel"), tenant("monitoring"));
    let payments = install.cluster.tenant("pay", json!({"team": "payments"}));
    let replicas = install.start(1);
    shop.create(&named("trainer", pod(&[ONE_GPU]))).ok();
    shop.create(&named("waiting", pod(&["schedulerName: by-hand"]))).ok();
    drop(replicas);

    assert_mentions(&shop.schedule(&pod(&[&tolerate("unrelated")])), &["worker"]);
    assert_eq!(shop.place_of("trainer"), "gpu-1");
    shop.run("label pod trainer more=labels").ok();
    shop.create(&workload("Deployment", &pod(&[]))).ok();
    shop.create(&workload("DaemonSet", &pod(&[]))).ok();
    assert_mentions(&shop.places_of("deployment", 1)[0], &["worker"]);
    assert_eq!(shop.places_of("daemonset", 2), ["worker-1", "worker-2"]);
    for add_on in [flannel, monitoring] {
        add_on.create(&workload("DaemonSet", &pod(&[TOLERATE_ALL]))).ok();
        assert_eq!(add_on.places_of("daemonset", 5)[0], "cp");
    }
    install.set_policy(POOLS.replace("flannel", "calico").as_str()).ok();

    let tolerating =
        json!([{"op": "add", "path": "/spec/tolerations/-", "value": {"operator": "Exists"}}]);
    for waiting in [
        shop.create(&pod(&[ONE_GPU])),
        shop.create(&pod(&[&tolerate(CONTROL_PLANE)])),
        shop.create(&pod(&["nodeName: cp"])),
        shop.patch("pod waiting", tolerating),
        shop.as_admin()
            .feed("create --raw /api/v1/namespaces/shop/bindings -f -", binding("waiting", "cp")),
        payments.create(&pod(&[])),
    ] {
        assert_mentions(&waiting.stderr, &UNREACHABLE);
    }
}

#[test]
#[ignore = "needs a control plane"]
fn the_off_switch_stays_off_and_the_service_account_cannot_do_more_than_it_needs() {
    let install = Installation::with_policy(POOLS);
    let replicas = install.start(1);
    let admin = install.admin();
    for forbidden in [
        "create pods",
        "list pods",
        "list secrets",
        "create secrets",
        "update configmaps/poolguard",
        "create validatingwebhookconfigurations",
        "update validatingwebhookconfigurations/another",
    ] {
        let answer = admin
            .run(&format!("auth can-i {forbidden} --as system:serviceaccount:poolguard:poolguard"));
        assert_eq!(answer.stdout, "no\n", "{forbidden}");
    }

    admin.run(&format!("delete {CONFIGURATIONS}")).ok();
    until("the metric", || replicas[0].metric("registration_in_sync") == 0.0);
    until("the off switch", || install.cluster.admin().dry_run(&pod(&[TOLERATE_ALL])).succeeded);
    assert_eq!(replicas[0].probe("/readyz").0, 200);

    let is_gone = || !admin.run(&format!("get {ROUTING_CONFIGURATION}")).succeeded;
    until("the owned configuration to go", is_gone);
    install.cluster.admin().feed("apply -f -", install.manifests()).ok();
    install.serve_from(&replicas);

    // It needs no replica.
    drop(replicas);
    admin.run(&format!("delete {CONFIGURATIONS}")).ok();
    until("the off switch", || install.cluster.admin().dry_run(&pod(&[ONE_GPU])).succeeded);
}

#[test]
#[ignore = "needs a control plane"]
fn while_the_api_server_is_away_it_answers_from_its_caches_and_then_catches_up() {
    let install = Installation::with_policy(POOLS);
    let (payments, shop) = (
        install.cluster.tenant("pay", json!({"team": "payments"})),
        install.cluster.tenant("shop", json!({})),
    );
    let replicas = install.start(1);
    install.api_server_relay.cut();
    until("the failure", || {
        replicas[0].metric("watch_errors_total{resource=\"namespaces\"}") > 0.0
    });

    assert_eq!(replicas[0].probe("/readyz").0, 200);
    assert_eq!(payments.schedule(&pod(&[])), "payments-1");
    shop.dry_run(&pod(&["nodeName: cp"])).denied(&["control-plane nodes"]);
    install.cluster.add_nodes(&["late"]);
    shop.dry_run(&pod(&["nodeName: late"])).denied(&["node \"late\", which could not be read"]);
    shop.as_admin().run("label namespace shop team=payments").ok();
    install.set_policy(&format!("{POOLS}  mode: Warn")).ok();

    install.connect_api_server();
    let is_current = || {
        shop.dry_run(&pod(&["nodeName: late"]))
            .stderr
            .contains("Would be denied: spec.nodeName puts this pod on node \"late\", outside")
    };
    until("the watches", is_current);
}

#[test]
#[ignore = "needs a control plane"]
fn a_policy_that_only_audits_blocks_nothing_in_an_outage() {
    let install = Installation::with_policy(POOLS);
    let payments = install.cluster.tenant("pay", json!({"team": "payments"}));
    let replicas = install.start(1);
    let pods = [pod(&[]), pod(&[TOLERATE_ALL])];
    install.set_policy(&format!("mode: Audit{POOLS}")).ok();
    install.await_policy();
    payments.dry_run(&pods[1]).ok();
    replicas[0].log_line("Would be denied");

    install.service.cut();
    until("failing open", || pods.iter().all(|pod| payments.dry_run(pod).succeeded));
    install.set_policy(POOLS).ok();
    until("failing closed", || {
        pods.iter().all(|pod| payments.dry_run(pod).stderr.contains(UNREACHABLE[0]))
    });
    assert!(!json!(install.configurations()).to_string().contains("audit."));
}
