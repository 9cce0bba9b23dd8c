//! Who a draft exempts and allows.

use serde_json::{Value, json};

use super::CONTROL_PLANE_NODE;
use super::init::{init, pool};
use crate::support::command::{WorkDir, column, host, running};
use crate::support::distributions::{self, app, app_on, finished, spawned};
use crate::support::objects::{CONTROL_PLANE, TOLERATE_ALL, tolerate};
use crate::support::{assert_mentions, yaml};

fn cluster(objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let nodes = [
        CONTROL_PLANE_NODE,
        "worker",
        "batch-1 purpose=batch batch:NoSchedule",
        "db-1 purpose=db db:NoSchedule",
    ];
    nodes.into_iter().map(host).chain(objects).collect()
}

#[test]
fn neither_a_bare_pod_nor_a_network_plugins_name_earns_an_allow_or_exempt_entry() {
    let objects =
        [running("default/debugger cp", &[TOLERATE_ALL]), app("DaemonSet shop/cilium", &[])];
    let (text, policy) = init(&cluster(objects), &["misplaced"]);
    assert!(policy["exempt"].is_null() && !text.contains("allow:"), "{text}");
    assert_mentions(
        &text,
        &["nothing is known to create these pods again", "#   Pod default/debugger"],
    );
}

#[test]
fn bare_pods_that_something_keeps_spawning_get_a_rule_even_once_finished() {
    let on_batch = tolerate("batch");
    let objects = [
        spawned("hub/jupyter-1 batch-1", "component=singleuser-server", "notebook", &[&on_batch]),
        finished(spawned(
            "ci/runner-1 batch-1",
            "actions-ephemeral-runner=True",
            "runner",
            &[&on_batch],
        )),
        finished(spawned("etl/task-1 batch-1", "dag_id=nightly", "airflow", &[&on_batch])),
        spawned("lab/a batch-1", "run=a", "alike", &[&on_batch]),
        spawned("lab/b batch-1", "run=b", "alike", &[&on_batch]),
    ];
    let elsewhere = ["hub", "ci", "etl", "lab"]
        .map(|namespace| app_on(&format!("Deployment {namespace}/web"), &[], &["worker"]));
    let (_, policy) = init(&cluster(objects.into_iter().chain(elsewhere.concat())), &[]);
    assert_eq!(
        column(&pool(&policy, "batch")["allow"], "/serviceAccounts/0"),
        ["runner", "airflow", "notebook", "alike"]
    );
}

#[test]
fn an_add_on_that_runs_everywhere_is_allowed_once() {
    let (text, policy) = init(&cluster([app("DaemonSet logging/agent", &[TOLERATE_ALL])]), &[]);
    assert_eq!(policy["allow"], yaml("[{namespaces: [logging], serviceAccounts: [agent]}]"));
    assert_eq!(text.matches("[agent]").count(), 1, "{text}");
}

#[test]
fn an_ordinary_workload_that_tolerates_too_much_gets_no_grant() {
    for toleration in [TOLERATE_ALL, &tolerate(CONTROL_PLANE)] {
        let (text, policy) =
            init(&cluster(app_on("Deployment shop/web", &[toleration], &["worker"])), &["denied"]);
        assert!(!policy.to_string().contains("shop"), "{text}");
        assert_mentions(&text, &["could land on the control plane", "#   Deployment shop/web"]);
        let commented = text.matches("  # - {namespaces: [shop], serviceAccounts: [web]}").count();
        assert_eq!(commented, if toleration == TOLERATE_ALL { 2 } else { 0 }, "{text}");
    }
}

#[test]
fn openshifts_namespaces_are_exempt_only_on_openshift() {
    assert_eq!(init(&distributions::openshift(), &[]).1["exempt"], json!(["openshift-*"]));
    assert_eq!(
        init(&cluster([app("Deployment openshift-fans/web", &[])]), &[]).1["exempt"],
        Value::Null
    );
}

#[test]
fn uncommenting_a_withheld_rule_admits_its_workload() {
    let nodes = ["worker", "db-1 purpose=db db:NoSchedule"].map(host);
    let objects =
        [nodes.to_vec(), app_on("Deployment shop/web", &[TOLERATE_ALL], &["worker"])].concat();
    let (text, _) = init(&objects, &["denied"]);
    let dir =
        WorkDir::new().with_snapshot(&objects).with("policy.yaml", text.replace("  # - ", "  - "));
    assert_mentions(
        &dir.run("audit --policy policy.yaml --snapshot cluster.json").exits(0),
        &["No findings"],
    );
}

#[test]
fn a_tenant_gets_the_control_plane_neither_by_a_daemon_set_nor_by_a_priority_class() {
    let as_default = |mut app: Value| {
        app["spec"]["template"]["spec"]["serviceAccountName"] = "default".into();
        app
    };
    let api = as_default(app("Deployment ml/api", &[TOLERATE_ALL]));
    for (objects, findings, warned) in [
        (
            vec![app("DaemonSet ml/prepull", &[TOLERATE_ALL, "nodeSelector: {purpose: batch}"])],
            1,
            "DaemonSet ml/prepull",
        ),
        (
            vec![as_default(app("DaemonSet ml/prepull", &[TOLERATE_ALL])), api],
            2,
            "Deployment ml/api",
        ),
        (
            vec![as_default(app(
                "Deployment ml/vip",
                &[TOLERATE_ALL, "priorityClassName: system-cluster-critical"],
            ))],
            1,
            "Deployment ml/vip",
        ),
    ] {
        let (text, policy) = init(&cluster(objects), &vec!["denied"; findings]);
        assert!(policy["allow"].is_null() && policy["controlPlane"]["allow"].is_null(), "{text}");
        assert_mentions(&text, &[&format!("#   {warned}")]);
    }
}
