//! Pods and policies built to be expensive. Each gets a fresh server, and must be answered within
//! the chart's limits.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::process::mebibytes;
use crate::support::objects::{REQUIRED, pod, review, workload};
use crate::support::policy_text;
use crate::support::process::Server;
use crate::{inputs, print_table_header};

/// Half the chart's memory limit.
const MAX_MEBIBYTES: f64 = 256.0;
const MAX_TIME: Duration = Duration::from_millis(200);

fn array_of(count: usize, element: impl Fn(usize) -> Value) -> Value {
    (0..count).map(element).collect()
}

fn labels(count: usize) -> Value {
    (0..count).map(|n| (format!("k{n}"), json!("v"))).collect::<Map<_, _>>().into()
}

fn pod_with(spec: Value) -> Value {
    let mut pod = pod(&[]);
    json_patch::merge(&mut pod["spec"], &spec);
    pod
}

/// A pod with these required terms. It tolerates every taint, so every pool must check the terms.
fn pod_with_terms(terms: Value) -> Value {
    pod_with(
        json!({"tolerations": [{"operator": "Exists"}], "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}),
    )
}

/// A policy of pools that fence. Excluding a pool of `labels` labels splits each term in as many.
fn fencing_policy(pools: usize, labels: usize) -> String {
    let pool = |n| {
        let selector: Map<_, _> =
            (0..labels).map(|label| (format!("p{n}-{label}"), json!("v"))).collect();
        json!({"name": format!("p{n}"), "nodes": {"matchLabels": selector}, "taints": [format!("p{n}:NoSchedule")], "onTrespass": "Fence"})
    };
    policy_text(&format!("controlPlane: {{enabled: false}}\npools: {}", array_of(pools, pool)))
}

pub fn run() {
    let toleration = |n| json!({"key": "dedicated", "value": format!("t{n}")});
    let requirement = |n| json!({"key": format!("k{n}"), "operator": "NotIn", "values": ["v"]});
    let term = |n| json!({"matchExpressions": [requirement(n)]});
    let team_requirement =
        |n| json!({"key": "team", "operator": "NotIn", "values": [format!("x{n}")]});
    let container = |n| json!({"name": format!("c{n}"), "resources": {"limits": {format!("example.com/r{}", n % 900): "1"}}});
    let (mut labelled, tolerates_all) =
        (pod(&[]), pod_with(json!({"tolerations": [{"operator": "Exists"}]})));
    labelled["metadata"]["labels"] = labels(25_000);
    let (teams, flat, branching) =
        (inputs::policy(500), fencing_policy(500, 1), fencing_policy(500, 3));
    let hosts = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": array_of(5_000, |n| format!("node-{n}").into())}]});
    let by_name = policy_text(&format!(
        "pools: [{{name: a, nodes: {hosts}, route: [{{namespaces: [shop]}}]}}]"
    ));
    let named = |n| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [format!("node-{n}")]}]});
    let mut naming_nodes = pod_with_terms(array_of(6_600, named));
    naming_nodes["spec"]["tolerations"] = array_of(990, toleration);
    let cases = [
        ("A pool of 5,000 hostnames, 6,000 terms", &by_name, pod_with_terms(array_of(6_000, term))),
        (
            "1,000 tolerations",
            &teams,
            pod_with(json!({"tolerations": array_of(1_000, toleration)})),
        ),
        (
            "20,000 tolerations",
            &teams,
            pod_with(json!({"tolerations": array_of(20_000, toleration)})),
        ),
        ("6,000 terms", &teams, pod_with_terms(array_of(6_000, term))),
        ("10,000 terms", &teams, pod_with_terms(array_of(10_000, term))),
        (
            "One term of 9,000 requirements",
            &teams,
            pod_with_terms(json!([{"matchExpressions": array_of(9_000, team_requirement)}])),
        ),
        ("6,600 named nodes and 990 tolerations", &teams, naming_nodes),
        ("20,000 containers", &teams, pod_with(json!({"containers": array_of(20_000, container)}))),
        ("25,000 labels", &teams, labelled),
        ("Nesting 1,000,000 deep", &teams, pod_with(json!({"unknown": "DEEP"}))),
        ("500 fences of one label", &flat, tolerates_all.clone()),
        ("500 fences of one label, 6,000 terms", &flat, pod_with_terms(array_of(6_000, term))),
        ("500 fences of three labels", &branching, tolerates_all),
        (
            "500 fences of three labels, a DaemonSet of 80 terms",
            &branching,
            workload("DaemonSet", &pod_with_terms(array_of(80, term))),
        ),
    ];
    print_table_header(&["Pod", "`/mutate`, ms", "`/validate`, ms", "Peak, MiB", "Answer"]);
    let mut over_limit = Vec::new();
    for (name, policy, mut object) in cases {
        let server = Server::start(Some(policy), &[]);
        let deep = "[".repeat(1_000_000) + &"]".repeat(1_000_000);
        let body = review("shop", &object, None).to_string().replace("\"DEEP\"", &deep);
        let timed = |path, body: &str| {
            let start = Instant::now();
            let (_, response) = server.post(path, body);
            (start.elapsed(), response)
        };
        let (mutating, patched) = timed("/mutate", &body);
        let body = patched["patch"].as_str().map_or(body, |encoded| {
            let patch: json_patch::Patch =
                serde_json::from_slice(&BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
            json_patch::patch(&mut object, &patch).unwrap();
            review("shop", &object, None).to_string()
        });
        let (validating, judged) = timed("/validate", &body);
        let peak = mebibytes(&server.process, "VmHWM").unwrap();
        let answer = match judged["status"]["message"].as_str() {
            Some(message)
                if message.contains("limit") || message.contains("would take more than") =>
            {
                "Denied at a limit"
            }
            Some(_) => "Denied",
            None if patched["patch"].is_string() => "Fenced",
            None => "Allowed",
        };
        println!(
            "| {name} | {} | {} | {peak:.0} | {answer} |",
            mutating.as_millis(),
            validating.as_millis()
        );
        over_limit
            .extend((mutating.max(validating) > MAX_TIME || peak > MAX_MEBIBYTES).then_some(name));
    }
    assert!(over_limit.is_empty(), "over a limit: {over_limit:?}");
}
