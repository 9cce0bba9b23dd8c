//! Each file in `examples/recipes` does what docs/recipes.md says of it.

use std::fs;

use serde_json::{Value, json};

use super::CONTROL_PLANE_NODE;
use crate::support::command::{WorkDir, column, host, namespace};
use crate::support::objects::*;
use crate::support::{assert_mentions, policy_text, yaml};

/// The date in the recipe of an exception, which tests move.
const EXPIRY: &str = "2027-03-01";

fn text_of(name: &str) -> String {
    fs::read_to_string(format!("examples/recipes/{name}.yaml")).unwrap()
}

struct Recipe(WorkDir);

impl Recipe {
    fn new(policy: String, nodes: &[&str], others: &[Value]) -> Self {
        let names = ["shop", "ci", "research", "vision", "payments", "monitoring"]
            .map(|name| namespace(name, json!({})));
        let nodes = nodes.iter().map(|node| host(node)).collect();
        Self(
            WorkDir::new()
                .with("policy.yaml", policy)
                .with_snapshot(&[nodes, names.to_vec(), others.to_vec()].concat()),
        )
    }

    fn explain(&self, namespace: &str, fields: &[&str]) -> Value {
        self.explain_object(namespace, pod(fields))
    }

    fn explain_object(&self, namespace: &str, object: Value) -> Value {
        self.0.feed(&format!("explain --policy policy.yaml --snapshot cluster.json -o json -n {namespace} -f -"), object).report()
    }

    /// The nodes that the pod fits, best first.
    fn nodes(&self, namespace: &str, fields: &[&str]) -> String {
        column(&self.explain(namespace, fields)["feasible"], "").join(" ")
    }

    #[track_caller]
    fn denies(&self, namespace: &str, fields: &[&str], reason: &[&str]) {
        let admission = self.explain(namespace, fields)["admission"].take();
        assert_eq!(admission["verdict"], "denied");
        assert_mentions(
            &[
                column(&admission["objections"], "/problem"),
                column(&admission["objections"], "/note"),
            ]
            .concat()
            .join(" "),
            reason,
        );
    }
}

const GPUS: [&str; 3] = [
    "l4 karpenter.sh/nodepool=l4 nvidia.com/gpu:NoSchedule +nvidia.com/gpu=1",
    "h100 karpenter.sh/nodepool=h100 nvidia.com/gpu:NoSchedule +nvidia.com/gpu=8",
    "worker",
];

#[test]
fn each_is_on_the_page_fits_the_schema_and_draws_no_warning() {
    let (page, schema) =
        (include_str!("../../docs/recipes.md"), WorkDir::new().run("schema").json());
    for entry in fs::read_dir("examples/recipes").unwrap() {
        let text = fs::read_to_string(entry.unwrap().path()).unwrap();
        assert_mentions(page, &[text.split_once(&policy_text("")).unwrap().1]);
        assert!(jsonschema::is_valid(&schema, &yaml(&text)), "{text}");
        let dir = WorkDir::new().with("policy.yaml", text.replace(EXPIRY, "2999-01-01"));
        assert_eq!(
            dir.run("check --policy policy.yaml -o json").json()["warnings"],
            json!([]),
            "{text}"
        );
    }
}

#[test]
fn h100s_for_research_and_l4s_for_all() {
    let recipe = Recipe::new(text_of("two-gpu-models"), &GPUS, &[]);
    assert_eq!(
        [recipe.nodes("research", &[ONE_GPU]), recipe.nodes("shop", &[ONE_GPU])],
        ["h100 l4", "l4"]
    );
    recipe.denies(
        "shop",
        &[ONE_GPU, "nodeSelector: {karpenter.sh/nodepool: h100}"],
        &["pool \"h100\""],
    );
}

#[test]
fn ci_prefers_spot_and_production_never_runs_there() {
    let recipe = Recipe::new(
        text_of("spot-for-ci"),
        &["a", "spot karpenter.sh/capacity-type=spot spot=true:NoSchedule"],
        &[],
    );
    assert_eq!([recipe.nodes("ci", &[]), recipe.nodes("shop", &[])], ["spot a", "a"]);
    recipe.denies("shop", &[&tolerate("spot")], &["pool \"spot\""]);
}

#[test]
fn a_pool_for_each_team() {
    let nodes =
        ["worker", "a-1 team=a dedicated=a:NoSchedule", "b-1 team=b dedicated=b:NoSchedule"];
    let recipe =
        Recipe::new(text_of("pool-per-team"), &nodes, &[namespace("of-a", json!({"team": "a"}))]);
    assert_eq!([recipe.nodes("of-a", &[]), recipe.nodes("shop", &[])], ["a-1", "worker"]);
    recipe.denies("shop", &["tolerations: [{key: dedicated, value: b}]"], &["pool \"team-b\""]);
    assert_eq!(
        recipe.nodes("monitoring", &[TOLERATE_ALL, "serviceAccountName: node-exporter"]),
        "a-1 b-1 worker"
    );
}

#[test]
fn opting_in_by_a_label() {
    let recipe = Recipe::new(
        text_of("opt-in-by-label"),
        &["worker", "arm kubernetes.io/arch=arm64 arch=arm64:NoSchedule"],
        &[],
    );
    let mut opted_in = pod(&[]);
    opted_in["metadata"]["labels"]["example.com/arch"] = "arm64".into();
    assert_eq!(
        (&recipe.explain_object("shop", opted_in)["feasible"], &*recipe.nodes("shop", &[])),
        (&json!(["arm"]), "worker")
    );
}

#[test]
fn a_default_pool() {
    let nodes = [
        "general pool=general",
        "stray",
        "spot pool=spot spot=true:NoSchedule",
        "gpu pool=gpu nvidia.com/gpu:NoSchedule +nvidia.com/gpu=1",
    ];
    let recipe = Recipe::new(text_of("default-pool"), &nodes, &[]);
    assert_eq!(
        [recipe.nodes("shop", &[]), recipe.nodes("ci", &[]), recipe.nodes("shop", &[ONE_GPU])],
        ["general", "spot general", "gpu"]
    );
    assert_eq!(
        recipe.explain_object("shop", workload("DaemonSet", &pod(&[])))["feasible"],
        json!(["general", "stray"])
    );
}

#[test]
fn a_temporary_exception() {
    let until =
        |date| Recipe::new(text_of("temporary-exception").replace(EXPIRY, date), &GPUS[1..], &[]);
    let borrower =
        [ONE_GPU, &tolerate("nvidia.com/gpu"), "nodeSelector: {karpenter.sh/nodepool: h100}"];
    assert_eq!(until("2999-01-01").nodes("vision", &borrower), "h100");
    until("2020-01-01").denies(
        "vision",
        &borrower,
        &["pool \"h100\"", "Its exception ended at 2020-01-01T00:00:00Z."],
    );
}

#[test]
fn moving_from_pod_node_selector() {
    let recipe = Recipe::new(
        text_of("from-pod-node-selector"),
        &["general pool=general", "stray", "pay pool=payments dedicated=payments:NoSchedule"],
        &[],
    );
    assert_eq!([recipe.nodes("payments", &[]), recipe.nodes("shop", &[])], ["pay", "general"]);
}

#[test]
fn moving_from_kyverno() {
    let nodes = [CONTROL_PLANE_NODE, "worker", "box pool=sandbox sandbox=true:NoSchedule"];
    let others = [
        namespace("guest", json!({"untrusted": "true"})),
        yaml(
            "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: gvisor}, handler: runsc}",
        ),
    ];
    assert_eq!(Recipe::new(text_of("from-kyverno"), &nodes, &others).nodes("guest", &[]), "worker");
    let enforced = Recipe::new(text_of("from-kyverno").replace("mode: Audit", ""), &nodes, &others);
    let report = enforced.explain("guest", &[]);
    assert_eq!(report["feasible"], json!(["box"]));
    assert_mentions(
        &report["admission"]["patch"].to_string(),
        &["/spec/runtimeClassName", "gvisor"],
    );
    enforced.denies("shop", &[&tolerate(CONTROL_PLANE)], &["control-plane nodes"]);
}
