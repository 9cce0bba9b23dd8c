//! `pools`, and `audit --fail-on`.

use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::command::{WorkDir, column, host, namespace, report_in, running};
use crate::support::objects::{ONE_GPU, tolerate};

const POLICY: &str = "
allow: [{namespaces: [monitoring], serviceAccounts: [agent]}]
pools:
- {name: team, perNamespaceLabel: team, nodes: {matchLabels: {team: $(value)}}, taints: ['team=$(value):NoSchedule']}
- name: gpu
  nodes: {matchLabels: {gpu: a}}
  taints: ['gpu:NoSchedule']
  route: [{resources: [nvidia.com/gpu]}]
  allow: [{namespaces: [lab], expires: 2999-01-01, reason: trial}, {namespaces: [shop], expires: 2020-01-01}]
";

fn company() -> WorkDir {
    let nodes = [
        "gpu-1 gpu=a gpu:NoSchedule +nvidia.com/gpu=8",
        "pay-1 team=pay team=pay:NoSchedule",
        "risk-1 team=risk team=risk:NoSchedule",
        "worker",
    ];
    let mut objects = Vec::from(nodes.map(host));
    objects.extend(["lab", "ml", "monitoring", "shop"].map(|name| namespace(name, json!({}))));
    objects.extend(["pay", "risk"].map(|name| namespace(name, json!({"team": name}))));
    objects.extend(["ml/a gpu-1", "ml/b gpu-1"].map(|place| running(place, &[ONE_GPU])));
    objects.push(running("shop/squatter gpu-1", &[&tolerate("gpu")]));
    WorkDir::with_policy(POLICY).with_snapshot(&objects)
}

const POOLS: &str = "pools --policy policy.yaml --snapshot cluster.json";

#[test]
fn it_says_who_is_on_each_pool_and_by_which_rule_each_namespace_may_enter() {
    let report = company().run(&format!("{POOLS} -o json")).json();
    let names =
        Vec::from_iter(report["pools"].as_array().unwrap().iter().map(|pool| pool["name"].clone()));
    assert_eq!(json!(names), json!(["controlPlane", "team-pay", "team-risk", "gpu", null]));
    let gpu = &report["pools"][3];
    assert_eq!(
        gpu["namespaces"],
        json!({"ml": {"pods": 2, "accelerators": {"nvidia.com/gpu": 2}}, "shop": {"pods": 1, "accelerators": {}}})
    );
    assert_eq!(
        [&gpu["accelerators"], &gpu["misplacedPods"]],
        [&json!({"nvidia.com/gpu": {"used": 2, "free": 6}}), &json!(1)]
    );
    let row = |row: &Value| {
        let grant = |grant: &Value| {
            let rule = &report["rules"][grant["rule"].as_u64().unwrap() as usize];
            format!("{} {} {}", grant["pool"], rule["by"], grant["isForEveryPod"]).replace('"', "")
        };
        json!([
            row["namespaces"],
            Vec::from_iter(row["grants"].as_array().unwrap().iter().map(grant))
        ])
    };
    assert_eq!(
        Value::from_iter(report["access"].as_array().unwrap().iter().map(row)),
        json!([
            [["lab"], ["gpu route false", "gpu allow true"]],
            [["ml", "shop"], ["gpu route false"]],
            [
                ["monitoring"],
                [
                    "controlPlane allow false",
                    "team allow false",
                    "gpu route false",
                    "gpu allow false"
                ]
            ],
            [["pay", "risk"], ["team route true"]],
        ])
    );
    assert_eq!(column(&report["findings"], "/kind"), ["misplaced"]);
}

#[test]
fn a_namespace_is_shown_only_the_pools_that_it_may_use() {
    let dir = company();
    let of_team = dir.run(&format!("{POOLS} -n pay")).ok();
    assert_mentions(&of_team, &["team-pay: 1 node", "in namespaces labelled team=pay"]);
    assert!(!of_team.contains("gpu") && !of_team.contains("risk"), "{of_team}");
    dir.run(&format!("{POOLS} gpu -n pay")).failed(&["no pool \"gpu\" that namespace pay may use"]);
    let of_lab = dir.run(&format!("{POOLS} -n lab")).ok();
    assert_mentions(&of_lab, &["until 2999-01-01T00:00:00Z: trial", "(no pool): 1 node"]);
    assert!(!of_lab.contains("shop") && !of_lab.contains("ml:"), "{of_lab}");
    let data = report_in(&dir.run(&format!("{POOLS} -n ml -o html")).ok()).to_string();
    for foreign in ["squatter", "shop", "risk", "trial", "monitoring"] {
        assert!(!data.contains(foreign), "{foreign} in {data}");
    }
    dir.run(&format!("{POOLS} -n labs")).failed(&["there is no namespace \"labs\""]);
}

#[test]
fn a_pool_can_be_named() {
    let shown = company().run(&format!("{POOLS} gpu")).ok();
    assert_mentions(
        &shown,
        &[
            "ml: 2 pods, 2 nvidia.com/gpu",
            "but that ended at 2020",
            "Pod shop/squatter",
            "service account agent",
        ],
    );
    assert!(!shown.contains("team-pay"), "{shown}");
    company().run(&format!("{POOLS} gpus")).failed(&["there is no pool \"gpus\""]);
}

#[test]
fn audit_fails_for_a_fault_and_not_for_a_note_unless_told_otherwise() {
    let audit = "audit --policy policy.yaml --snapshot cluster.json";
    let healthy = WorkDir::with_policy(POLICY).with_snapshot(&[host("worker")]);
    assert_mentions(
        &healthy.run(audit).exits(0),
        &["empty-pool", "unused-allow", "None of them fails"],
    );
    for (kinds, of_healthy, of_company) in [
        ("all", 1, 1),
        ("none", 0, 0),
        ("misplaced,denied", 0, 1),
        ("empty-pool --fail-on no-pods", 1, 0),
    ] {
        healthy.run(&format!("{audit} --fail-on {kinds}")).exits(of_healthy);
        company().run(&format!("{audit} --fail-on {kinds}")).exits(of_company);
    }
    company().run(audit).exits(1);
    assert_mentions(
        &healthy.run(&format!("{audit} --fail-on misplace")).stderr,
        &["use all, none, or some of misplaced, denied"],
    );
}

#[test]
fn the_controllers_page_is_refused_any_address_but_loopback() {
    let refusal = WorkDir::new().run("controller --page-listen 0.0.0.0:8081");
    assert_eq!(refusal.code, Some(2));
    assert_mentions(&refusal.stderr, &["names every tenant's workloads"]);
}
