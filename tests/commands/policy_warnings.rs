//! What `check` and `audit` say of a policy that is valid.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;

use crate::support::assert_mentions;
use crate::support::command::{WorkDir, column, host, namespace, running};
use crate::support::objects::pod;

const GPU: &str =
    "{name: gpu, nodes: {matchLabels: {gpu: a}}, route: [{resources: [nvidia.com/*]}]";
const TEAM: &str = "{name: pay, nodes: {matchLabels: {team: pay}}, taints: ['pay:NoSchedule'], route: [{namespaces: [pay]}]";

fn warnings(policy: &str) -> Vec<String> {
    let report = WorkDir::with_policy(policy).run("check --policy policy.yaml -o json").json();
    column(&report["warnings"], "/message").into_iter().map(String::from).collect()
}

#[test]
fn what_is_probably_not_meant_draws_one_warning() {
    let h100 = "{name: h100, nodes: {matchLabels: {gpu: b}}, route: [{namespaces: [ml], resources: [nvidia.com/gpu]}]}";
    let unless_labelled =
        "{namespaceSelector: {matchExpressions: [{key: locked, operator: DoesNotExist}]}}";
    for (policy, warning) in [
        (format!("pools: [{GPU}}}, {h100}]"), "Pool \"gpu\" takes every pod that this route does"),
        (
            format!("pools: [{GPU}}}, {TEAM}}}]"),
            "pool \"gpu\" is listed before \"pay\", so their pods can leave",
        ),
        ("exempt: ['*']".into(), "exempts every namespace"),
        ("pools: [{name: team, perNamespaceLabel: t, nodes: {matchLabels: {t: $(value)}}}, {name: team-a, nodes: {matchLabels: {b: c}}}]".into(), "for the value \"a\""),
        (format!("exempt: ['pa*']\npools: [{TEAM}}}]"), "exempts a namespace of pool \"pay\""),
        (
            "controlPlane: {allow: [{namespaces: ['*']}]}".into(),
            "any new namespace onto control-plane nodes.",
        ),
        (format!("allow: [{unless_labelled}]"), "control-plane nodes and every pool"),
        (
            format!("pools: [{TEAM}, allow: [{{namespaces: ['*'], expires: 2999-01-01}}]}}]"),
            "onto the nodes of pool \"pay\"",
        ),
    ] {
        let found = warnings(&policy);
        assert_eq!(found.len(), 1, "{policy}: {found:?}");
        assert_mentions(&found[0], &[warning]);
    }
    for fine in [
        format!("pools: [{TEAM}}}, {h100}, {GPU}, allow: [{{namespaces: ['*']}}]}}]"),
        format!("pools: [{GPU}, spill: true}}, {h100}]"),
    ] {
        assert_eq!(warnings(&fine), [""; 0], "{fine}");
    }
}

#[test]
fn check_and_audit_give_a_weeks_notice() {
    let dir = |days: i64| {
        let moment = Timestamp::now() + SignedDuration::from_hours(24 * days);
        WorkDir::with_policy(&format!(
            "controlPlane:\n  allow: [{{namespaces: [ops], expires: {moment}, reason: upgrade}}]"
        ))
        .with_snapshot(&[host("worker"), running("ops/tool worker", &[])])
    };
    for (days, kinds, words) in [
        (8, &[][..], &[][..]),
        (6, &["expiring-allow"], &["policy.yaml:4: warning: ", "expires at", "(\"upgrade\")"]),
        (-1, &["expired-allow"], &["expired at"]),
    ] {
        let (dir, check) = (dir(days), "check --policy policy.yaml");
        for shown in [dir.run(check).exits(0), dir.feed(&format!("{check} -"), pod(&[])).exits(0)] {
            assert_eq!(shown.contains("warning"), !words.is_empty(), "{shown}");
            assert_mentions(&shown, words);
        }
        assert_eq!(
            column(
                &dir.run("audit --policy policy.yaml --snapshot cluster.json -o json").report()["findings"],
                "/kind"
            ),
            kinds
        );
    }
}

#[test]
fn audit_has_a_pool_for_each_value_and_names_a_missing_runtime_class() {
    let policy = "pools: [{name: team, perNamespaceLabel: team, runtimeClassName: gone, nodes: {matchLabels: {team: $(value)}}, taints: ['dedicated=$(value):NoSchedule']}]";
    let objects = [
        host("a-1 team=a dedicated=a:NoSchedule"),
        host("b-1 team=b"),
        host("c-1 dedicated=c:NoSchedule"),
        namespace("of-a", json!({"team": "a"})),
        namespace("of-d", json!({"team": "d"})),
        running("of-a/home a-1", &[]),
        running("of-d/guest a-1", &[]),
    ];
    let report = WorkDir::with_policy(policy)
        .with_snapshot(&objects)
        .run("audit --policy policy.yaml --snapshot cluster.json -o json")
        .report();
    assert_eq!(
        column(&report["pools"], "/name"),
        ["controlPlane", "team-a", "team-b", "team-c", "team-d", "-"]
    );
    let findings = itertools::izip!(
        column(&report["findings"], "/kind"),
        column(&report["findings"], "/pool")
    )
    .collect::<Vec<_>>();
    assert_eq!(
        findings,
        [
            ("misplaced", "team-a"),
            ("misplaced", "team-d"),
            ("missing-runtime-class", "team"),
            ("missing-taint", "team-b"),
            ("missing-label", "team-c"),
            ("empty-pool", "team-c"),
            ("empty-pool", "team-d")
        ]
    );
    assert_mentions(
        &report.to_string(),
        &[
            "b-1 dedicated=b:NoSchedule",
            "c-1 team=c",
            "- name: team\\n",
            "every value of that label",
        ],
    );
}
