//! Each step is predicted, and then carried out with no webhook.

use itertools::Itertools;
use serde_json::{Value, json};

use super::sentence;
use crate::support::command::{WorkDir, column, host, list};
use crate::support::local_cluster::{Kubectl, LocalCluster};
use crate::support::objects::*;
use crate::support::{assert_mentions, eventually, until};

const TAINT: &str = "dedicated=true:NoExecute";
const TOLERATION: &str = "tolerations: [{key: dedicated, value: 'true', effect: NoExecute}]";
const STUCK: &str = "0/3 nodes are available: 1 node(s) had untolerated taint(s), 2 node(s) didn't match pod topology spread constraints.";

struct Stage<'l> {
    cluster: &'l LocalCluster,
    admin: Kubectl<'l>,
    dir: WorkDir,
}

impl<'l> Stage<'l> {
    fn new(cluster: &'l LocalCluster, nodes: &[&str]) -> Self {
        cluster.admin().create(&list(&nodes.iter().map(|node| host(node)).collect_vec())).ok();
        Self { cluster, admin: cluster.admin(), dir: WorkDir::new() }
    }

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

    #[track_caller]
    fn run_pod(&self, name: &str, fields: &[&str], node: &str) {
        let pod = named(name, pod(fields));
        assert_eq!(self.explain(&pod)["feasible"][0], node);
        self.admin.create(&pod).ok();
        assert_eq!(self.admin.place_of(name), node);
    }

    /// The prediction, and where the three replicas went. As many are Pending as was said, and why.
    #[track_caller]
    fn deploy(&self, name: &str, fields: &[&str]) -> (Value, Vec<String>) {
        let mut deployment = named(name, workload("Deployment", &pod(fields)));
        json_patch::merge(
            &mut deployment,
            &json!({"spec": {"replicas": 3, "selector": {"matchLabels": {"app": name}}, "template": {"metadata": {"labels": {"app": name}}}}}),
        );
        let report = self.explain(&deployment);
        self.admin.create(&deployment).ok();
        let places = self.admin.places_of(name, 3);
        assert_eq!(
            report["replicas"]["fit"],
            places.iter().filter(|place| *place != "Pending").count()
        );
        assert_eq!(
            report["replicas"]["stuck"]["summary"].as_str().map(String::from),
            self.sentence_of(name)
        );
        (report, places)
    }

    fn sentence_of(&self, app: &str) -> Option<String> {
        self.admin.get(&format!("pods -l app={app}"))["items"]
            .as_array()
            .unwrap()
            .iter()
            .find_map(sentence)
    }
}

fn spread(app: &str, more: &str) -> String {
    format!(
        "topologySpreadConstraints: [{{maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: DoNotSchedule, labelSelector: {{matchLabels: {{app: {app}}}}}, {more}}}]"
    )
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn from_a_taint_to_a_dedicated_node() {
    let cluster = LocalCluster::start();
    let stage = Stage::new(
        &cluster,
        &[&format!("cplane-01 {CONTROL_PLANE}"), "node-01 node-type=dedicated", "node-02"],
    );
    let (one_each, affinity) = (
        json!({"cplane-01": 1, "node-01": 1, "node-02": 1}),
        require("{key: node-type, operator: In, values: [dedicated]}"),
    );

    assert_eq!(stage.taint(&format!("node-01 node-02 {TAINT}"))["evicted"], json!([]));
    stage.run_pod("plain", &[], "cplane-01");

    stage.taint(&format!("node-02 {TAINT}-"));
    let (report, places) = stage.deploy("tolerant", &[TOLERATION, &spread("tolerant", "")]);
    assert_eq!(
        (&report["replicas"]["placed"], json!(places.iter().counts())),
        (&one_each, one_each.clone())
    );

    stage.taint(&format!("node-01 {TAINT}-"));
    stage.run_pod("bare", &[&affinity], "node-01");
    let (report, places) = stage.deploy("web", &[&spread("web", "")]);
    assert_eq!(
        (&report["replicas"]["placed"], json!(places.iter().counts())),
        (&one_each, one_each.clone())
    );

    let preview = stage.taint(&format!("node-01 {TAINT}"));
    assert_eq!(column(&preview["evicted"], "/workload/name"), ["bare", "web"]);
    assert_eq!(column(&preview["evicted"], "/replacement/outcome"), ["none", "pending"]);
    assert_eq!(
        (
            column(&preview["staying"], "/workload/name"),
            &preview["evicted"][1]["replacement"]["summary"]
        ),
        (vec!["tolerant"], &json!(STUCK))
    );
    assert_eq!(eventually("the replacement", || stage.sentence_of("web")), STUCK);
    until("the evictions", || {
        let pods = stage.admin.get("pods");
        let going = pods["items"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|pod| pod["metadata"]["deletionTimestamp"].is_string());
        going.map(|pod| &pod["metadata"]["name"]).eq(column(&preview["evicted"], "/name"))
    });
    let shown = stage.dir.ask(&cluster, "explain deployment/web", "").exits(1);
    assert_mentions(
        &shown,
        &["2 of 3 replicas fit", STUCK, "Smallest change: Set nodeTaintsPolicy: Honor"],
    );

    let (report, places) = stage.deploy("late", &[&spread("late", "")]);
    assert_eq!(places, ["Pending", "cplane-01", "node-02"]);
    assert_mentions(column(&report["changes"], "")[0], &["nodeTaintsPolicy: Honor", "3 of 3"]);
    let (report, _) = stage.deploy("honoring", &[&spread("honoring", "nodeTaintsPolicy: Honor")]);
    assert_eq!(report["replicas"]["fit"], 3);

    stage.run_pod("member", &[&affinity, TOLERATION], "node-01");
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn trainers_never_share_a_gpu_node() {
    let cluster = LocalCluster::start();
    let stage = Stage::new(
        &cluster,
        &["gpu-1 gpu=true gpu=true:NoSchedule", "gpu-2 gpu=true gpu=true:NoSchedule", "worker"],
    );
    let affinity = |app| {
        let apart = format!(
            "podAntiAffinity: {{{REQUIRED}: [{{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: {{app: {app}}}}}}}]}}"
        );
        require("{key: gpu, operator: In, values: ['true']}").replacen(
            '{',
            &format!("{{{apart}, "),
            1,
        )
    };
    let (report, places) = stage.deploy("trainer", &[&affinity("trainer"), &tolerate("gpu")]);
    assert_eq!(
        (places, &report["replicas"]["placed"]),
        (
            ["Pending", "gpu-1", "gpu-2"].map(String::from).to_vec(),
            &json!({"gpu-1": 1, "gpu-2": 1})
        )
    );
    let (report, places) = stage.deploy("intolerant", &[&affinity("intolerant")]);
    assert_eq!(places, ["Pending"; 3]);
    assert_mentions(column(&report["changes"], "")[0], &["Add the toleration {key: gpu", "2 of 3"]);
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn the_node_that_ranks_first_is_the_one_that_the_scheduler_takes() {
    let cluster = LocalCluster::start();
    let stage = Stage::new(
        &cluster,
        &[
            "a soft:PreferNoSchedule +cpu=999 +memory=999Gi",
            "b disk=ssd +cpu=999 +memory=999Gi",
            "c soft:PreferNoSchedule +cpu=999 +memory=999Gi",
        ],
    );
    let soft = tolerate("soft");
    let wish = |node| {
        format!(
            "affinity: {{nodeAffinity: {{{PREFERRED}: [{{weight: 5, preference: {{matchExpressions: [{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}]}}}}]}}}}"
        )
    };
    let about_the_others = |sign| {
        format!(
            "affinity: {{{sign}: {{{PREFERRED}: [{{weight: 5, podAffinityTerm: {{topologyKey: kubernetes.io/hostname, labelSelector: {{}}}}}}]}}}}"
        )
    };
    stage.run_pod("shy", &[], "b");
    stage.run_pod("outweighed", &[&wish("c")], "b");
    stage.run_pod("wishful", &[&soft, &wish("c")], "c");
    stage.run_pod("loner", &[&soft, &about_the_others("podAntiAffinity")], "a");
    stage.run_pod("joiner", &[&soft, &about_the_others("podAffinity")], "b");
}
