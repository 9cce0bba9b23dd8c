//! `init` and `audit` on a live cluster.

use itertools::Itertools;
use serde_json::json;

use crate::support::api::Api;
use crate::support::claims::with_claims;
use crate::support::command::{WorkDir, column, list, running};
use crate::support::distributions::kubeadm;
use crate::support::local_cluster::LocalCluster;
use crate::support::{assert_mentions, until};

const RESOURCES: &str = "nodes,namespaces,runtimeclasses,deployments,statefulsets,daemonsets,replicasets,replicationcontrollers,jobs,cronjobs,pods";
/// More than a page holds.
const MANY_PODS: usize = 520;

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn a_live_cluster_and_its_snapshots_give_one_answer() {
    let (cluster, dir, mut objects) = (LocalCluster::start(), WorkDir::new(), kubeadm());
    // With only its toleration it would run on a worker, and the draft would rightly not let it into its pool.
    let postgres =
        objects.iter_mut().find(|object| object["metadata"]["name"] == "postgres").unwrap();
    postgres["spec"]["template"]["spec"]["nodeSelector"] = json!({"node-type": "database"});
    let (admin, api) = (cluster.admin(), Api::of(&cluster, "admin"));
    let apps = objects.iter().filter_map(|object| {
        object["metadata"]["namespace"].as_str().zip(object["metadata"]["name"].as_str())
    });
    for (namespace, account) in apps {
        admin.run(&format!("create namespace {namespace}"));
        cluster.admin_in(namespace).run(&format!("create serviceaccount {account}"));
    }
    admin.create(&list(&objects)).ok();
    until("the add-ons' pods", || {
        let pods = api.must("GET", "/api/v1/pods", &json!({}));
        column(&pods["items"], "/spec/nodeName").iter().filter(|node| **node != "-").count() >= 22
    });

    dir.write("policy.yaml", dir.ask(&cluster, "init", "").ok());
    assert_mentions(
        &dir.ask(&cluster, "audit --policy policy.yaml", "").exits(0),
        &["No findings", "nvidia.com/gpu:"],
    );

    for number in 0..MANY_PODS {
        api.must(
            "POST",
            "/api/v1/namespaces/default/pods",
            &running(&format!("default/miner-{number} cp-1"), &[]),
        );
    }
    let live = dir.ask(&cluster, "audit --policy policy.yaml -o json", "").report();
    assert_eq!(
        column(&live["findings"], "/kind").into_iter().dedup_with_count().collect_vec(),
        [(MANY_PODS, "misplaced")]
    );
    let resources = with_claims(&cluster, RESOURCES);
    for format in ["yaml", "json"] {
        dir.write("snapshot", admin.run(&format!("get {resources} -A -o {format}")).ok());
        assert_eq!(
            dir.run("audit --policy policy.yaml --snapshot snapshot -o json").report(),
            live,
            "{format}"
        );
    }

    dir.ask(&cluster, "audit --context tenant", "")
        .failed(&["cannot list nodes", "User \"tenant\" cannot list resource \"nodes\""]);
}
