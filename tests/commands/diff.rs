//! `diff`'s words. `tests/properties/diff.rs` shows that it misses nothing.

use serde_json::json;

use crate::support::command::{WorkDir, column, host};
use crate::support::distributions::app_on;
use crate::support::objects::{ONE_GPU, tolerate};
use crate::support::{assert_mentions, policy_text};

const PAYMENTS: &str =
    "- {name: payments, nodes: {matchLabels: {team: pay}}, taints: ['pay:NoSchedule']";
const GPU: &str = "- {name: gpu, nodes: {matchLabels: {gpu: a}}, taints: ['gpu:NoSchedule'], route: [{resources: [nvidia.com/gpu]}]}";

fn dir(old: &str, new: &str) -> WorkDir {
    WorkDir::new().with("old.yaml", policy_text(old)).with("new.yaml", policy_text(new))
}

#[test]
fn it_says_who_gains_and_loses_each_pool() {
    let old = format!("pools:\n{PAYMENTS}, route: [{{namespaces: [pay, legacy]}}]}}\n{GPU}");
    let new = format!(
        "exempt: [calico]\npools:\n{GPU}\n{PAYMENTS}, onTrespass: Fence, route: [{{namespaces: [pay, fraud, risk]}}], allow: [{{namespaces: ['*']}}]}}"
    );
    assert_eq!(
        dir(&old, &new).run("diff old.yaml new.yaml").exits(1),
        "\
The whole policy
  + Now exempt, and free to use any node: pods of namespace calico.
  ~ order of pools was payments, gpu, and is now gpu, payments.

Pool payments
  + Now routed here: pods of namespaces fraud, risk.
  - No longer routed here: pods of namespace legacy.
  + Now allowed in: pods of every namespace.
  ~ onTrespass was not set, and is now Fence.
"
    );
}

#[test]
fn splitting_and_reordering_rules_is_no_difference() {
    let dir = WorkDir::new()
        .with(
            "old.yaml",
            policy_text(
                "allow: [{namespaces: [a, b]}, {groups: [sre]}]\ncontrolPlane: {onTrespass: Deny}",
            ),
        )
        .with("new/1.yaml", policy_text("allow: [{groups: [sre]}, {namespaces: [b]}]"))
        .with("new/2.yaml", policy_text("mode: Enforce\nallow: [{namespaces: [a]}]"));
    assert_mentions(&dir.run("diff old.yaml new").exits(0), &["No difference"]);
    dir.with("bad.yaml", policy_text("pool: []"))
        .run("diff old.yaml bad.yaml")
        .failed(&["bad.yaml:3:1"]);
}

#[test]
fn what_is_removed_is_said_to_be_open() {
    let shown = dir(&format!("pools:\n{GPU}"), "controlPlane: {enabled: false}")
        .run("diff old.yaml new.yaml")
        .exits(1);
    assert_mentions(
        &shown,
        &["The control plane is no longer guarded\n  + Any pod", "Removed pool gpu\n  + Any pod"],
    );
}

#[test]
fn names_and_reasons_stay_text_in_markdown() {
    let new = r#"allow: [{users: ["`a``[x](y)"], namespaces: ["*-x-*"], expires: 2999-01-01, reason: "@all <b>\n# |"}]"#;
    assert_eq!(
        dir("", new).run("diff old.yaml new.yaml -o markdown").exits(1),
        "\
## What this change to the placement policy does

### The whole policy

- Now allowed in every pool and on the control plane: pods of namespace `*-x-*`, sent by user ``` `a``[x](y) ```, until `2999-01-01T00:00:00Z`. Reason: `@all <b>\\n# |`.
"
    );
}

#[test]
fn with_a_snapshot_it_names_the_workloads_that_move_or_are_denied() {
    let old = format!("pools:\n{PAYMENTS}, allow: [{{namespaces: [guest]}}]}}\n{GPU}");
    let new = format!(
        "pools:\n{PAYMENTS}, route: [{{namespaces: [pay]}}], allow: [{{namespaces: [ops]}}]}}\n{GPU}"
    );
    let cluster = [
        ["worker", "pay-1 team=pay pay:NoSchedule", "gpu-1 gpu=a gpu:NoSchedule"]
            .map(host)
            .to_vec(),
        app_on("Deployment pay/api", &[], &["worker"]),
        app_on("Deployment guest/visitor", &[&tolerate("pay")], &["pay-1"]),
        app_on("Deployment ops/tool", &[&tolerate("pay")], &[]),
        app_on("Deployment ml/train", &[ONE_GPU], &["gpu-1"]),
    ];
    let (dir, diff) = (
        dir(&old, &new).with_snapshot(&cluster.concat()),
        "diff old.yaml new.yaml --snapshot cluster.json",
    );
    let workloads = dir.run(&format!("{diff} -o json")).report()["workloads"].take();
    assert_eq!(column(&workloads, "/effect"), ["denied", "moved", "admitted"]);
    assert_eq!(column(&workloads, "/workload/name"), ["visitor", "api", "tool"]);
    assert_mentions(
        &dir.run(diff).exits(1),
        &[
            "Deployment pay/api would be routed to payments, and was left as it is written. It would lose the nodes of 1 running pod.",
        ],
    );
    assert_eq!(dir.run(&format!("{diff} -n ml -o json")).report()["workloads"], json!([]));
}

#[test]
fn what_a_reviewer_could_take_for_harmless_is_spelled_out() {
    let named = GPU.replace("}]}", "}, {namespaces: [pay], resources: [nvidia.com/gpu]}]}");
    let teams = "- {name: team, perNamespaceLabel: team, nodes: {matchLabels: {team: $(value)}}";
    for (old, new, words) in [
        (format!("pools:\n{GPU}"), format!("pools:\n{named}"), "that ask for nvidia.com/gpu.\n"),
        (
            format!("mode: Audit\npools:\n{GPU}"),
            format!("pools:\n{}", GPU.replace("gpu,", "gpu, mode: Audit,")),
            "Pool gpu\n  ~ mode stays Audit",
        ),
        (
            format!("pools:\n{teams}}}"),
            format!("pools:\n{teams}, allow: [{{namespaces: [a]}}]}}"),
            "Pool team, for every value of its label",
        ),
        (
            String::new(),
            "allow: [{namespaces: [a], expires: 2020-01-01}]".into(),
            "That time has passed",
        ),
        (
            "allow: [{namespaces: [a]}]".into(),
            "allow: [{namespaces: [a], reason: b}]".into(),
            "Another entry covered them already",
        ),
        (
            String::new(),
            "pools: [{name: rest, nodes: {matchLabels: {a: b}}, default: true}]".into(),
            "Every pod that has no Required pool",
        ),
    ] {
        assert_mentions(&dir(&old, &new).run("diff old.yaml new.yaml").exits(1), &[words]);
    }
}
