//! Pods and policies built to be expensive. Each gets a fresh server, and must be answered within
//! the chart's limits.

use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value, json};

use crate::process::mebibytes;
use crate::support::objects::{REQUIRED, pod, review, workload};
use crate::support::policy_text;
use crate::support::process::Server;
use crate::{heading, inputs};

/// Half the chart's memory limit, and a fifth of its webhooks' timeout.
const MAX_MEBIBYTES: f64 = 256.0;
const MAX_TIME: Duration = Duration::from_secs(1);

fn many(count: usize, one: impl Fn(usize) -> Value) -> Value {
    (0..count).map(one).collect()
}

fn labels(count: usize) -> Value {
    (0..count).map(|n| (format!("k{n}"), json!("v"))).collect::<Map<_, _>>().into()
}

fn with(spec: Value) -> Value {
    let mut pod = pod(&[]);
    json_patch::merge(&mut pod["spec"], &spec);
    pod
}

/// With a toleration for every taint, so that each pool has a question to ask of the terms.
fn with_terms(terms: Value) -> Value {
    with(
        json!({"tolerations": [{"operator": "Exists"}], "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}),
    )
}

/// Each pool has this many labels, and excluding it splits every term in as many.
fn fences(pools: usize, labels: usize) -> String {
    let pool = |n| {
        let selector: Map<_, _> =
            (0..labels).map(|label| (format!("p{n}-{label}"), json!("v"))).collect();
        json!({"name": format!("p{n}"), "nodes": {"matchLabels": selector}, "taints": [format!("p{n}:NoSchedule")], "onTrespass": "Fence"})
    };
    policy_text(&format!("controlPlane: {{enabled: false}}\npools: {}", many(pools, pool)))
}

pub fn run() {
    let toleration = |n| json!({"key": "dedicated", "value": format!("t{n}")});
    let requirement = |n| json!({"key": format!("k{n}"), "operator": "NotIn", "values": ["v"]});
    let term = |n| json!({"matchExpressions": [requirement(n)]});
    let of_teams = |n| json!({"key": "team", "operator": "NotIn", "values": [format!("x{n}")]});
    let container = |n| json!({"name": format!("c{n}"), "resources": {"limits": {format!("example.com/r{}", n % 900): "1"}}});
    let (mut labelled, everywhere) =
        (pod(&[]), with(json!({"tolerations": [{"operator": "Exists"}]})));
    labelled["metadata"]["labels"] = labels(400_000);
    let (teams, flat, branching) = (inputs::policy(500), fences(500, 1), fences(500, 3));
    let hosts = json!({"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": many(5_000, |n| format!("node-{n}").into())}]});
    let by_name = policy_text(&format!(
        "pools: [{{name: a, nodes: {hosts}, route: [{{namespaces: [shop]}}]}}]"
    ));
    let cases = [
        ("A pool of 5,000 hostnames, 6,000 terms", &by_name, with_terms(many(6_000, term))),
        ("1,000 tolerations", &teams, with(json!({"tolerations": many(1_000, toleration)}))),
        ("20,000 tolerations", &teams, with(json!({"tolerations": many(20_000, toleration)}))),
        ("6,000 terms", &teams, with_terms(many(6_000, term))),
        ("10,000 terms", &teams, with_terms(many(10_000, term))),
        (
            "One term of 9,000 requirements",
            &teams,
            with_terms(json!([{"matchExpressions": many(9_000, of_teams)}])),
        ),
        ("20,000 containers", &teams, with(json!({"containers": many(20_000, container)}))),
        ("400,000 labels", &teams, labelled),
        ("Nesting 1,000,000 deep", &teams, with(json!({"unknown": "DEEP"}))),
        ("500 fences of one label", &flat, everywhere.clone()),
        ("500 fences of one label, 6,000 terms", &flat, with_terms(many(6_000, term))),
        ("500 fences of three labels", &branching, everywhere),
        (
            "500 fences of three labels, a DaemonSet of 80 terms",
            &branching,
            workload("DaemonSet", &with_terms(many(80, term))),
        ),
    ];
    heading(&["Pod", "`/mutate`, ms", "`/validate`, ms", "Peak, MiB", "Answer"]);
    let mut over = Vec::new();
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
        over.extend((mutating.max(validating) > MAX_TIME || peak > MAX_MEBIBYTES).then_some(name));
    }
    assert!(over.is_empty(), "over a limit: {over:?}");
}
