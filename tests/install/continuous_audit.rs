//! The controller's audit, with the shipped Deployment's arguments and its service account's rights.

use poolguard::api::CustomKinds;
use serde_json::{Value, json};

use super::controller::start_controller;
use super::{Installation, POOLS};
use crate::support::command::{column, report_in};
use crate::support::custom_workloads::{definition, ray_cluster, trainer};
use crate::support::local_cluster::Kubectl;
use crate::support::objects::*;
use crate::support::process::Server;
use crate::support::{assert_mentions, eventually, policy_text, until};

const LENT: &str = "pools: [{name: lent, nodes: {matchLabels: {pool: lent}}, taints: ['lent:NoSchedule'], allow: [{namespaces: [shop]}]}]";
const ACCOUNT: &str = "system:serviceaccount:poolguard:poolguard-controller";

fn events(user: &Kubectl<'_>, reason: &str) -> Vec<Value> {
    serde_json::from_value(
        user.get(&format!("events --field-selector reason={reason}"))["items"].take(),
    )
    .unwrap()
}

#[track_caller]
fn await_event(user: &Kubectl<'_>, reason: &str) -> Value {
    eventually(reason, || events(user, reason).pop())
}

#[track_caller]
fn await_metric(controller: &Server, series: &str, value: f64) {
    until(&format!("{series} to be {value}"), || controller.metric(series) == value);
}

fn set_policy(install: &Installation, body: &str) {
    install.edit_policy(json!({"data": {"policy.yaml": policy_text(body)}})).ok();
}

fn misplaced_on_the_page(controller: &Server) -> Value {
    let findings = report_in(&controller.page("localhost").1)["findings"].take();
    findings
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["kind"] == "misplaced")
        .map(|finding| finding["pods"].clone())
        .collect()
}

#[test]
#[ignore = "needs a control plane"]
fn a_tighter_policy_shows_in_the_metrics_one_event_and_the_page_until_the_pods_are_gone() {
    let install = Installation::with_policy(LENT);
    let (shop, _replicas) = (install.cluster.tenant("shop", json!({})), install.start(1));
    install.cluster.add_nodes(&["lent-gpu pool=lent lent:NoSchedule"]);
    let mut deployment =
        workload("Deployment", &pod(&[ONE_GPU, &tolerate("lent"), "nodeSelector: {pool: lent}"]));
    deployment["spec"]["replicas"] = 2.into();
    shop.create(&deployment).ok();
    assert_eq!(shop.places_of("deployment", 2), ["lent-gpu"; 2]);
    let controller = start_controller(&install);
    await_metric(&controller, "pool_pods{pool=\"lent\"}", 2.0);
    let exported = [
        "pool_nodes{pool=\"lent\"}",
        "pool_accelerators_used{pool=\"lent\",resource=\"nvidia.com/gpu\"}",
        "pool_accelerators_free{pool=\"lent\",resource=\"nvidia.com/gpu\"}",
        "audit_complete",
    ];
    assert_eq!(exported.map(|series| controller.metric(series)), [1.0, 2.0, 4_998.0, 1.0]);
    until("the page", || controller.page("localhost").0 == 200);
    assert_eq!(misplaced_on_the_page(&controller), json!([]));

    set_policy(&install, &LENT.replace("shop", "other"));
    await_metric(&controller, "pool_misplaced_pods{pool=\"lent\"}", 2.0);
    assert_eq!(controller.metric("pool_denied_workloads{pool=\"lent\"}"), 1.0);
    let pods = shop.get("pods");
    let names = column(&pods["items"], "/metadata/name");
    assert_mentions(
        await_event(&shop, "Misplaced")["message"].as_str().unwrap(),
        &["pool \"lent\"", names[0], names[1], "Fix: "],
    );
    await_event(&shop, "WouldBeDenied");
    assert_mentions(
        &shop.run("describe deployment deployment").ok(),
        &["Misplaced", "WouldBeDenied"],
    );
    assert_eq!(misplaced_on_the_page(&controller), json!([names]));
    assert_eq!(controller.page("example.com:8081").0, 403);
    assert_eq!(controller.probe("/").0, 404);
    assert!(!controller.log().contains("WARN"), "{}", controller.log());

    drop(controller);
    let controller = start_controller(&install);
    await_metric(&controller, "event_writes_total{outcome=\"done\"}", 2.0);
    assert_eq!(events(&shop, "Misplaced").len(), 1, "a restart writes no second Event");

    shop.run("delete pods --all --force").ok();
    await_metric(&controller, "pool_misplaced_pods{pool=\"lent\"}", 0.0);
    until("the Event to go", || events(&shop, "Misplaced").is_empty());
    assert_eq!(
        (misplaced_on_the_page(&controller), events(&shop, "WouldBeDenied").len()),
        (json!([]), 1)
    );

    drop(controller);
    shop.run("delete deployment deployment").ok();
    let controller = start_controller(&install);
    until("the Event of a finding that ended meanwhile to go", || {
        events(&shop, "WouldBeDenied").is_empty()
    });
    set_policy(&install, "");
    until("the pool's series to go", || !controller.probe("/metrics").1.contains("lent"));
}

#[test]
#[ignore = "needs a control plane"]
fn findings_about_nodes_and_rules_go_on_the_node_and_the_config_map() {
    let soon = k8s_openapi::jiff::Timestamp::now() + std::time::Duration::from_hours(24);
    let install = Installation::with_policy(&LENT.replace(
        "[shop]}]",
        &format!("[shop], expires: {soon}, reason: launch}}], keepTaints: false"),
    ));
    install.cluster.add_nodes(&["untainted pool=lent", "unlabelled lent:NoSchedule"]);
    let (controller, admin) = (start_controller(&install), install.cluster.admin());
    for series in ["nodes_missing_taint", "nodes_missing_label", "expiring_rules"] {
        await_metric(&controller, &format!("pool_{series}{{pool=\"lent\"}}"), 1.0);
    }
    assert_eq!(await_event(&admin, "MissingTaint")["involvedObject"]["name"], "untainted");
    await_event(&admin, "MissingLabel");
    assert_mentions(
        &admin.run("describe node unlabelled").ok(),
        &["MissingLabel", "kubectl label nodes"],
    );
    await_event(&install.admin(), "ExpiringAllow");
    assert_mentions(&install.admin().run("describe configmap poolguard").ok(), &["ExpiringAllow"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_tenant_that_may_not_list_nodes_reads_why_its_pod_is_pending() {
    let install = Installation::with_policy(&format!(
        "{POOLS}- {{name: secret, nodes: {{matchLabels: {{kind: closed}}}}, taints: ['team=secret:NoSchedule']}}"
    ));
    let (cluster, _replicas) = (&install.cluster, install.start(1));
    let [shop, secret] = ["shop", "secret"].map(|name| cluster.tenant(name, json!({})));
    let on_a_port = |mut pod: Value| {
        pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
        pod
    };
    cluster.add_nodes(&[
        "special kind=special special=yes:NoSchedule",
        "closed kind=closed team=secret:NoSchedule",
    ]);
    secret
        .create(&named(
            "holder",
            on_a_port(pod(&["nodeSelector: {kubernetes.io/hostname: worker-1}"])),
        ))
        .ok();
    assert_eq!(secret.place_of("holder"), "worker-1");
    let too_many = ONE_GPU.replace('1', "9000");
    let mut too_large = pod(&[]);
    too_large["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "9000"}});
    for (name, pod) in [
        ("large", too_large),
        ("outsider", pod(&["nodeSelector: {kind: closed}"])),
        ("intolerant", pod(&["nodeSelector: {kind: special}"])),
        ("greedy", pod(&[&too_many])),
        ("second", on_a_port(pod(&["nodeSelector: {kubernetes.io/hostname: worker-1}"]))),
    ] {
        shop.create(&named(name, pod)).ok();
        assert_eq!(shop.place_of(name), "Pending");
    }
    let _controller = start_controller(&install);
    until("the Events", || events(&shop, "Unplaceable").len() >= 4);
    assert!(!shop.run("get nodes").succeeded);
    let described = |pod: &str| shop.run(&format!("describe pod {pod}")).ok();
    assert_mentions(
        &described("intolerant"),
        &["untolerated taint special=yes:NoSchedule", "Smallest change: "],
    );
    assert_mentions(
        &described("greedy"),
        &["It must run in pool \"gpu\"", "not enough nvidia.com/gpu"],
    );
    assert_mentions(&described("second"), &["host port 80"]);
    assert_mentions(&described("outsider"), &["are reserved for others"]);
    assert!(!described("large").contains("Unplaceable"));
    let all = json!(events(&shop, "Unplaceable")).to_string();
    assert!(!all.contains("secret") && !all.contains("holder"), "{all}");

    cluster.admin().run("taint node special special-").ok();
    assert_eq!(
        eventually("a node", || shop.get("pod intolerant")["spec"]["nodeName"]
            .as_str()
            .map(String::from)),
        "special"
    );
    until("its Event to go", || !described("intolerant").contains("Unplaceable"));
}

#[test]
#[ignore = "needs a control plane"]
fn custom_workloads_are_audited_and_a_missing_permission_shows_in_a_metric() {
    let install = Installation::with_policy(POOLS);
    let (admin, ml) = (install.cluster.admin(), install.cluster.tenant("ml", json!({})).as_admin());
    for (group, kind) in [("ray.io", "RayCluster"), ("example.com", "Trainer")] {
        admin.create(&definition(group, kind, "Namespaced", &["v1"])).ok();
    }
    let trespasser = pod(&[&tolerate("nvidia.com/gpu")]);
    for object in [ray_cluster(&trespasser, &[]), trainer(&trespasser)] {
        until("the definition", || ml.create(&object).succeeded);
    }
    let (controller, _replicas) = (start_controller(&install), install.start(1));
    assert_eq!(await_event(&ml, "WouldBeDenied")["involvedObject"]["apiVersion"], "ray.io/v1");
    for row in CustomKinds::built_in().iter() {
        let attributes = json!({"group": row.group, "resource": row.plural, "verb": "watch"});
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": {"user": ACCOUNT, "resourceAttributes": attributes}});
        assert_eq!(admin.create(&review).json()["status"]["allowed"], true, "{attributes}");
    }

    set_policy(
        &install,
        &format!(
            "{POOLS}workloads: [{{group: example.com, kind: Trainer, resource: trainers, templates: ['spec.workers[*].template']}}]"
        ),
    );
    await_metric(&controller, "watch_errors_total{resource=\"trainers.example.com\"}", 1.0);
    until("the note", || {
        report_in(&controller.page("127.0.0.1").1)["notes"]
            .to_string()
            .contains("trainers.example.com")
    });
    assert_eq!(
        ["audit_complete", "pool_denied_workloads{pool=\"gpu\"}"]
            .map(|series| controller.metric(series)),
        [0.0, 1.0]
    );
    set_policy(&install, POOLS);
    await_metric(&controller, "audit_complete", 1.0);

    // The rights that the controller had before it audited.
    drop(controller);
    let rules =
        json!([{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list", "watch", "patch"]}]);
    admin
        .patch(
            "clusterrole poolguard-controller",
            json!([{"op": "replace", "path": "/rules", "value": rules}]),
        )
        .ok();
    let controller = start_controller(&install);
    until("the cause", || controller.page("localhost").1.contains("is forbidden: User"));
    assert!(!controller.page("localhost").1.contains("Status {"));
    assert!(
        controller.metric("audit_complete") == 0.0
            && !controller.probe("/metrics").1.contains("poolguard_pool_")
    );
    install.cluster.add_nodes(&["bare gpu=true"]);
    until("the taint", || admin.get("node bare")["spec"]["taints"].is_array());
    ml.dry_run(&trespasser).denied(&["pool \"gpu\""]);
}
