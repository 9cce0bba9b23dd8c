//! Scenarios in which `explain` or `preview` predicts each step, and a cluster with no webhook then
//! carries it out.

use itertools::Itertools;
use serde_json::{Value, json};

use super::unschedulable_message;
use crate::support::command::{WorkDir, column, host, list};
use crate::support::local_cluster::{Kubectl, LocalCluster};
use crate::support::objects::*;
use crate::support::{assert_mentions, eventually, until};

const TAINT: &str = "dedicated=true:NoExecute";
const TOLERATION: &str = "tolerations: [{key: dedicated, value: 'true', effect: NoExecute}]";
const UNSCHEDULABLE_MESSAGE: &str = "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 node(s) didn't match pod topology spread constraints.";

struct Scenario<'l> {
    cluster: &'l LocalCluster,
    admin: Kubectl<'l>,
    dir: WorkDir,
}

impl<'l> Scenario<'l> {
    fn new(cluster: &'l LocalCluster, nodes: &[&str]) -> Self {
        cluster.admin().create(&list(&nodes.iter().map(|node| host(node)).collect_vec())).ok();
        Self { cluster, admin: cluster.admin(), dir: WorkDir::new() }
    }

    /// Runs `kubectl taint`, and returns the preview made just before.
    fn taint(&self, arguments: &str) -> Value {
        let preview = self
            .dir
            .ask(self.cluster, &format!("preview taint nodes {arguments} -o json"), "")
            .report();
        self.admin.run(&format!("taint nodes {arguments}")).ok();
        preview
    }

    fn explain(&self, object: &Value) -> Value {
        self.dir.ask(self.cluster, "explain -o json -f -", object).report()
    }

    /// Checks that `explain` ranks `node` first, and that the scheduler picks it.
    #[track_caller]
    fn run_pod(&self, name: &str, fields: &[&str], node: &str) {
        let pod = named(name, pod(fields));
        assert_eq!(self.explain(&pod)["feasible"][0], node);
        self.admin.create(&pod).ok();
        assert_eq!(self.admin.place_of(name), node);
    }

    /// Creates a Deployment of three replicas, and checks that `explain` predicted how many stay
    /// Pending and why. Returns its report, and each replica's node or `Pending`.
    #[track_caller]
    fn deploy(&self, name: &str, fields: &[&str]) -> (Value, Vec<String>) {
        let mut deployment = named(name, workload("Deployment", &pod(fields)));
        json_patch::merge(
            &mut deployment,
            &json!({"spec": {"replicas": 3, "selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}}}}),
        );
        let report = self.explain(&deployment);
        self.admin.create(&deployment).ok();
        let nodes = self.admin.places_of(name, 3);
        assert_eq!(
            report["replicas"]["fit"],
            nodes.iter().filter(|node| *node != "Pending").count()
        );
        assert_eq!(
            report["replicas"]["stuck"]["summary"].as_str().map(String::from),
            self.unschedulable_message_of(name)
        );
        (report, nodes)
    }

    fn unschedulable_message_of(&self, app: &str) -> Option<String> {
        self.admin.get(&format!("pods -l app={app}"))["items"]
            .as_array()
            .unwrap()
            .iter()
            .find_map(unschedulable_message)
    }
}

fn spread(app: &str, extra_fields: &str) -> String {
    format!(
        "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: {app}}}}}, {extra_fields}}}]"
    )
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn from_a_taint_to_a_dedicated_node() {
    let cluster = LocalCluster::start();
    let scenario = Scenario::new(
        &cluster,
        &[&format!("cplane-01 {CONTROL_PLANE}"), "node-01 node-type=dedicated", "node-02"],
    );
    let (one_each, affinity) = (
        json!({"cplane-01": 1, "node-01": 1, "node-02": 1}),
        require("{key: node-type, operator: In, values: [dedicated]}"),
    );

    assert_eq!(scenario.taint(&format!("node-01 node-02 {TAINT}"))["evicted"], json!([]));
    scenario.run_pod("plain", &[], "cplane-01");

    scenario.taint(&format!("node-02 {TAINT}-"));
    let (report, nodes) = scenario.deploy("tolerant", &[TOLERATION, &spread("tolerant", "")]);
    assert_eq!(
        (&report["replicas"]["placed"], json!(nodes.iter().counts())),
        (&one_each, one_each.clone())
    );

    scenario.taint(&format!("node-01 {TAINT}-"));
    scenario.run_pod("bare", &[&affinity], "node-01");
    let (report, nodes) = scenario.deploy("web", &[&spread("web", "")]);
    assert_eq!(
        (&report["replicas"]["placed"], json!(nodes.iter().counts())),
        (&one_each, one_each.clone())
    );

    let preview = scenario.taint(&format!("node-01 {TAINT}"));
    assert_eq!(column(&preview["evicted"], "/workload/name"), ["bare", "web"]);
    assert_eq!(column(&preview["evicted"], "/replacement/outcome"), ["none", "pending"]);
    assert_eq!(
        (
            column(&preview["staying"], "/workload/name"),
            &preview["evicted"][1]["replacement"]["summary"]
        ),
        (vec!["tolerant"], &json!(UNSCHEDULABLE_MESSAGE))
    );
    assert_eq!(
        eventually("the replacement", || scenario.unschedulable_message_of("web")),
        UNSCHEDULABLE_MESSAGE
    );
    until("the evictions", || {
        let pods = scenario.admin.get("pods");
        let terminating = pods["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_string());
        terminating.map(|pod| &pod["metadata"]["name"]).eq(column(&preview["evicted"], "/name"))
    });
    let output = scenario.dir.ask(&cluster, "explain deployment/web", "").exits(1);
    assert_mentions(
        &output,
        &[
            "2 of 3 replicas fit",
            UNSCHEDULABLE_MESSAGE,
            "Smallest change: Set nodeTaintsPolicy: Honor",
        ],
    );

    let (report, nodes) = scenario.deploy("late", &[&spread("late", "")]);
    assert_eq!(nodes, ["Pending", "cplane-01", "node-02"]);
    assert_mentions(column(&report["changes"], "")[0], &["nodeTaintsPolicy: Honor", "3 of 3"]);
    let (report, _) =
        scenario.deploy("honoring", &[&spread("honoring", "nodeTaintsPolicy: Honor")]);
    assert_eq!(report["replicas"]["fit"], 3);

    scenario.run_pod("member", &[&affinity, TOLERATION], "node-01");
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn trainers_never_share_a_gpu_node() {
    let cluster = LocalCluster::start();
    let scenario = Scenario::new(
        &cluster,
        &["gpu-1 gpu=true gpu=true:NoSchedule", "gpu-2 gpu=true gpu=true:NoSchedule", "worker"],
    );
    let affinity = |app| {
        let anti_affinity = format!(
            "podAntiAffinity: {{{REQUIRED}: [{{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: {{app: {app}}}}}}}]}}"
        );
        require("{key: gpu, operator: In, values: ['true']}").replacen(
            '{',
            &format!("{{{anti_affinity}, "),
            1,
        )
    };
    let (report, nodes) = scenario.deploy("trainer", &[&affinity("trainer"), &tolerate("gpu")]);
    assert_eq!(
        (nodes, &report["replicas"]["placed"]),
        (
            ["Pending", "gpu-1", "gpu-2"].map(String::from).to_vec(),
            &json!({"gpu-1": 1, "gpu-2": 1})
        )
    );
    let (report, nodes) = scenario.deploy("intolerant", &[&affinity("intolerant")]);
    assert_eq!(nodes, ["Pending"; 3]);
    assert_mentions(column(&report["changes"], "")[0], &["Add the toleration {key: gpu", "2 of 3"]);
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn the_node_that_ranks_first_is_the_one_that_the_scheduler_takes() {
    let cluster = LocalCluster::start();
    let scenario = Scenario::new(
        &cluster,
        &[
            "a soft:PreferNoSchedule +cpu=999 +memory=999Gi",
            "b disk=ssd +cpu=999 +memory=999Gi",
            "c soft:PreferNoSchedule +cpu=999 +memory=999Gi",
        ],
    );
    let toleration = tolerate("soft");
    let prefer_node = |node| {
        format!(
            "affinity: {{nodeAffinity: {{{PREFERRED}: [{{weight: 5, preference: {{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]}}}}]}}}}"
        )
    };
    let prefer_by_any_pod = |field| {
        format!(
            "affinity: {{{field}: {{{PREFERRED}: [{{weight: 5, podAffinityTerm: {{topologyKey: kubernetes.io/hostname, labelSelector: {{}}}}}}]}}}}"
        )
    };
    scenario.run_pod("avoids-soft-taints", &[], "b");
    scenario.run_pod("taint-outweighs-preference", &[&prefer_node("c")], "b");
    scenario.run_pod("prefers-c", &[&toleration, &prefer_node("c")], "c");
    scenario.run_pod(
        "avoids-other-pods",
        &[&toleration, &prefer_by_any_pod("podAntiAffinity")],
        "a",
    );
    scenario.run_pod("joins-other-pods", &[&toleration, &prefer_by_any_pod("podAffinity")], "b");
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn a_manifest_gets_the_toleration_that_the_api_server_gave_other_gpu_pods() {
    let cluster = LocalCluster::start();
    let gpu_node = "gpu-1 nvidia.com/gpu=present:NoSchedule +nvidia.com/gpu=8";
    let scenario = Scenario::new(&cluster, &[gpu_node, "worker"]);
    scenario.admin.create(&workload("Deployment", &pod(&[ONE_GPU]))).ok();
    assert_eq!(scenario.admin.places_of("deployment", 1), ["gpu-1"]);

    let (report, nodes) = scenario.deploy("trainer", &[ONE_GPU]);
    assert_eq!(nodes, ["gpu-1"; 3]);
    assert_mentions(&report["hints"].to_string(), &["taken to tolerate nvidia.com/gpu"]);
}
