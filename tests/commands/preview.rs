//! `preview taint`'s arguments and messages. `tests/scheduler` checks it against the controllers.

use serde_json::{Value, json};

use crate::support::command::{WorkDir, column, host, mirrored, owned_by, running};
use crate::support::objects::{REQUIRED, pod, tolerate, workload};
use crate::support::{assert_mentions, yaml};

const PREVIEW: &str = "preview taint --snapshot cluster.json";

fn dir() -> WorkDir {
    let big = "containers: [{name: main, image: app, resources: {requests: {cpu: 3}}}]";
    WorkDir::new().with_snapshot(&[
        host("a zone=x +cpu=16"),
        host("b zone=y"),
        host("c zone=z old=1:NoSchedule"),
        running("shop/bare a", &[]),
        running("shop/calm a", &[&tolerate("t")]),
        running("shop/slow a", &["tolerations: [{key: t, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]"]),
        owned_by("StatefulSet", "db", running("bank/db-0 a", &[big])),
        owned_by("StatefulSet", "db", running("bank/db-1 a", &[big])),
        owned_by("DaemonSet", "logs", running("ops/logs a", &[])),
        mirrored(running("ops/static a", &[])),
        running("shop/waiting", &["nodeSelector: {zone: z}"]),
    ])
}

fn preview(arguments: &str) -> Value {
    dir().run(&format!("{PREVIEW} -o json {arguments}")).report()
}

#[test]
fn it_says_which_pods_are_evicted_when_and_what_replaces_them() {
    let shown = dir().run(&format!("{PREVIEW} a t=1:NoExecute")).exits(1);
    assert_mentions(
        &shown,
        &[
            "Evicted at once: 4 pods\n  bank/db-0 on a: its replacement fits b\n  bank/db-1 on a: its replacement would be Pending",
            "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) had untolerated taint(s).",
            "ops/logs on a: its DaemonSet leaves this node",
            "shop/bare on a: a bare pod, which will not come back",
            "Evicted after 60 s: 1 pod\n  shop/slow",
            "Staying: 2 pods\n  ops/static on a: a static pod\n  shop/calm on a: tolerates it",
        ],
    );
}

#[test]
fn no_schedule_evicts_nobody() {
    assert_mentions(
        &dir().run(&format!("{PREVIEW} a t:NoSchedule")).exits(0),
        &["No pod is evicted", "Staying: 7 pods"],
    );
}

#[test]
fn nodes_are_chosen_as_kubectl_chooses_them() {
    for choice in [
        "a b",
        "nodes a b",
        "node/a no/b",
        "-l 'zone in (x, y)'",
        "nodes --selector 'zone!=z,!gone,zone'",
    ] {
        assert_eq!(
            preview(&format!("{choice} t:NoSchedule"))["nodes"],
            json!(["a", "b"]),
            "{choice}"
        );
    }
    assert_eq!(preview("nodes --all t:NoSchedule u:NoSchedule")["nodes"], json!(["a", "b", "c"]));
}

#[test]
fn a_removal_lets_pending_pods_in() {
    for removal in ["old-", "old:NoSchedule-", "old=2:NoSchedule-"] {
        assert_eq!(
            column(&preview(&format!("c {removal}"))["unblocked"], "/name"),
            ["waiting"],
            "{removal}"
        );
    }
}

#[test]
fn what_kubectl_would_refuse_is_refused() {
    let dir = dir();
    for (arguments, reason) in [
        ("a", "name a taint"),
        ("t:NoSchedule", "choose the nodes"),
        ("a --all t:NoSchedule", "choose the nodes"),
        ("a t=1", "has no effect"),
        ("z t:NoSchedule", "there is no node \"z\""),
        ("-l '' t:NoSchedule", "the selector is empty"),
        ("-l zone=q t:NoSchedule", "no node matches"),
        ("c old=2:NoSchedule", "--overwrite"),
        ("c old:NoExecute-", "is not on those nodes"),
        ("c old- old:NoSchedule", "changed twice"),
    ] {
        dir.run(&format!("{PREVIEW} {arguments}")).failed(&[reason]);
    }
    assert_eq!(preview("c old=2:NoSchedule --overwrite=true")["nodes"], json!(["c"]));
}

#[test]
fn some_workloads_get_no_replacement_that_lasts() {
    let mut job = workload("Job", &pod(&[]));
    job["spec"]["backoffLimit"] = 0.into();
    let dir = WorkDir::new().with_snapshot(&[
        host("a"),
        host("b"),
        job,
        workload("ReplicaSet", &pod(&["nodeName: a"])),
        owned_by("Job", "job", running("default/once a", &[])),
        owned_by("ReplicaSet", "replicaset", running("default/pinned a", &[])),
    ]);
    let report = dir.run(&format!("{PREVIEW} -o json a t:NoExecute")).report();
    assert_eq!(column(&report["evicted"], "/replacement/outcome"), ["job-fails", "loops"]);
}

#[test]
fn a_replacement_that_the_policy_denies_does_not_come_back() {
    let replica = owned_by("StatefulSet", "db", running("bank/db-0 a", &[&tolerate("old")]));
    let dir = WorkDir::with_policy(
        "pools: [{name: old, nodes: {matchLabels: {zone: z}}, taints: ['old=1:NoSchedule']}]",
    )
    .with_snapshot(&[host("a"), host("b"), host("c zone=z old=1:NoSchedule"), replica]);
    let preview = |flags| dir.run(&format!("{PREVIEW} -o json a t:NoExecute {flags}"));
    let outcome = |flags| preview(flags).report()["evicted"][0]["replacement"]["outcome"].take();
    assert_eq!([outcome(""), outcome("--policy policy.yaml")], ["placed", "denied"]);
}

/// The outcome for each pod that `t:NoExecute` evicts from node `a`, and the notes.
fn evicting_from_a(objects: &[Value]) -> (Vec<String>, String) {
    let dir = WorkDir::new().with_snapshot(objects);
    let report = dir.run(&format!("{PREVIEW} -o json a t:NoExecute")).report();
    let outcomes = column(&report["evicted"], "/replacement/outcome");
    (outcomes.into_iter().map(str::to_owned).collect(), report["unmodelled"].to_string())
}

/// The only pod of a ReplicaSet, on node `a`, with the label `app`.
fn replica(app: &str, fields: &[&str]) -> Value {
    let mut pod = owned_by("ReplicaSet", app, running(&format!("shop/{app} a"), fields));
    pod["metadata"]["labels"] = json!({"app": app});
    pod
}

fn asking_for_cpu(amount: u8) -> String {
    format!("containers: [{{name: main, image: app, resources: {{requests: {{cpu: {amount}}}}}}}]")
}

fn pod_affinity(kind: &str, app: &str) -> String {
    format!(
        "affinity: {{{kind}: {{{REQUIRED}: [{{topologyKey: zone, labelSelector: {{matchLabels: {{app: {app}}}}}}}]}}}}"
    )
}

#[test]
fn a_job_fails_by_all_the_pods_that_it_loses_and_by_its_failure_policy() {
    let on_eviction = |action| {
        format!(
            "podFailurePolicy: {{rules: [{{action: Count, onExitCodes: {{operator: In, values: [42]}}}}, \
             {{action: {action}, onPodConditions: [{{type: DisruptionTarget}}]}}]}}"
        )
    };
    for (settings, expected) in [
        ("backoffLimit: 2".into(), "placed"),
        ("backoffLimit: 1".into(), "job-fails"),
        (format!("backoffLimit: 0, {}", on_eviction("Ignore")), "placed"),
        (format!("backoffLimit: 1, {}", on_eviction("Count")), "job-fails"),
        (on_eviction("FailJob"), "job-fails"),
        ("backoffLimitPerIndex: 1".into(), "placed"),
        ("backoffLimitPerIndex: 0".into(), "job-fails"),
    ] {
        let mut job = workload("Job", &pod(&[]));
        json_patch::merge(&mut job["spec"], &yaml(&format!("{{{settings}}}")));
        let [first, second] = ["default/first a", "default/second a"]
            .map(|place| owned_by("Job", "job", running(place, &[])));
        let (outcomes, _) = evicting_from_a(&[host("a"), host("b"), job, first, second]);
        assert_eq!(outcomes, [expected; 2], "{settings}");
    }
}

#[test]
fn a_replacement_waits_for_the_pods_that_it_must_run_beside() {
    let (outcomes, _) = evicting_from_a(&[
        host("a zone=x"),
        host("b zone=y"),
        replica("api", &[&pod_affinity("podAffinity", "cache")]),
        replica("cache", &[&pod_affinity("podAffinity", "db")]),
        replica("db", &[]),
        replica("lonely", &[&pod_affinity("podAffinity", "absent")]),
    ]);
    assert_eq!(outcomes, ["placed", "placed", "placed", "pending"]);
}

#[test]
fn the_higher_priority_gets_the_last_room_and_the_report_says_that_they_compete() {
    let (outcomes, notes) = evicting_from_a(&[
        host("a +cpu=8"),
        host("b"),
        replica("batch", &[&asking_for_cpu(3)]),
        replica("web", &[&asking_for_cpu(3), "priority: 1000"]),
    ]);
    assert_eq!(outcomes, ["pending", "placed"]);
    assert_mentions(&notes, &["compete for room"]);
}

#[test]
fn a_replacement_goes_to_the_emptier_node() {
    let (outcomes, notes) = evicting_from_a(&[
        host("a"),
        host("b zone=west +cpu=2"),
        host("c +cpu=32"),
        replica("anywhere", &[&asking_for_cpu(1)]),
        replica("zonal", &[&asking_for_cpu(2), "nodeSelector: {zone: west}"]),
    ]);
    assert_eq!((outcomes, &*notes), (vec!["placed".to_owned(); 2], "[]"));
}

#[test]
fn it_says_that_a_pod_which_goes_later_may_be_in_the_way() {
    let timed =
        "tolerations: [{key: t, operator: Exists, effect: NoExecute, tolerationSeconds: 60}]";
    let (_, notes) = evicting_from_a(&[
        host("a zone=x"),
        host("b zone=x"),
        replica("slow", &[timed]),
        replica("web", &[&pod_affinity("podAntiAffinity", "slow")]),
    ]);
    assert_mentions(&notes, &["evicted later than others"]);
}

#[test]
fn workloads_that_differ_in_one_toleration_or_selector_do_not_share_an_answer() {
    let tolerating = |value| format!("tolerations: [{{key: spot, value: {value}}}]");
    let requiring = |disk| {
        format!(
            "affinity: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{{matchExpressions: [{{key: disk, operator: In, values: [{disk}]}}]}}]}}}}}}"
        )
    };
    let (outcomes, _) = evicting_from_a(&[
        host("a"),
        host("b disk=hdd spot=cheap:NoSchedule"),
        replica("w1", &[&tolerating("cheap")]),
        replica("w2", &[&tolerating("other")]),
        replica("w3", &[&tolerating("cheap"), "nodeSelector: {disk: ssd}"]),
        replica("w4", &[&tolerating("cheap"), "nodeSelector: {disk: hdd}"]),
        replica("w5", &[&tolerating("cheap"), &requiring("ssd")]),
        replica("w6", &[&tolerating("cheap"), &requiring("hdd")]),
    ]);
    assert_eq!(outcomes, ["placed", "pending", "pending", "placed", "pending", "placed"]);
}
