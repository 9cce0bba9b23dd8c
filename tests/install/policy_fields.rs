//! `perNamespaceLabel`, `default`, `expires`, `runtimeClassName` and a policy of several files, through the
//! shipped manifests.

use std::process::Command;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::chart::helm;
use super::{Installation, POOLS};
use crate::support::api::Api;
use crate::support::command::{WorkDir, namespace, within};
use crate::support::local_cluster::{CommandOutput, LocalCluster};
use crate::support::objects::*;
use crate::support::{assert_mentions, policy_text, until, yaml};

const TEAMS: &str = "pools: [{name: team, perNamespaceLabel: squad, nodes: {matchLabels: {squad: $(value)}}, taints: ['squad=$(value):NoSchedule']}]";

#[test]
#[ignore = "needs a control plane"]
fn each_value_of_a_label_has_its_pool_and_its_nodes_are_kept_tainted() {
    let install = Installation::with_policy(TEAMS);
    let (cluster, replicas) = (&install.cluster, install.start(1));
    let entries = || install.configurations().into_iter().map(|mut it| it["webhooks"].take());
    let with_no_team: Vec<_> = entries().collect();
    let controller = install.launch_deployment("poolguard-controller", &[], &[]);
    cluster.add_nodes(&["a-1 squad=a", "b-1 squad=b", "nobodys squad=c"]);
    let taint_of = |node: &str| {
        cluster.admin().get(&format!("node {node}"))["spec"]["taints"][0]["value"].take()
    };
    until("the taints", || ["a-1", "b-1", "nobodys"].map(taint_of) == ["a", "b", "c"]);

    let [a, b] =
        ["a", "b"].map(|team| cluster.tenant(&format!("of-{team}"), json!({"squad": team})));
    let shop = cluster.tenant("shop", json!({}));
    assert_eq!([a.schedule(&pod(&[])), b.schedule(&pod(&[&tolerate("squad")]))], ["a-1", "b-1"]);
    assert!(shop.schedule(&pod(&[])).starts_with("worker"));
    a.dry_run(&pod(&["nodeName: b-1"])).denied(&["pool \"team-b\""]);
    shop.dry_run(&pod(&["tolerations: [{key: squad, value: c}]"])).denied(&["pool \"team-c\""]);
    shop.dry_run(&pod(&[&tolerate("squad")])).denied(&["pool \"team-*\""]);

    // The conditions are wider while a node lacks its taint, and a replica may be late to narrow them.
    until("entries that name no team", || entries().eq(with_no_team.iter().cloned()));
    for process in [&replicas[0], &controller] {
        let (_, metrics) = process.probe("/metrics");
        assert!(metrics.contains("pool=\"team\"") && !metrics.contains("team-"), "{metrics}");
    }
    drop(replicas);
    shop.dry_run(&pod(&[])).ok();
    assert_mentions(&a.dry_run(&pod(&[])).stderr, &["failed calling webhook"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_pod_that_follows_its_namespaces_label_at_once_is_routed() {
    let cluster = LocalCluster::with(&["--disable-admission-plugins=ServiceAccount"], "");
    let install = Installation::prepare_in(cluster).install(TEAMS);
    let (_replicas, api) = (install.start(2), Api::of(&install.cluster, "admin"));
    for number in 0..150 {
        let (name, labels) = (format!("team-{number}"), json!({"squad": format!("t{number}")}));
        let is_labelled_later = number % 3 > 0;
        api.must(
            "POST",
            "/api/v1/namespaces",
            &namespace(&name, if is_labelled_later { json!({}) } else { labels.clone() }),
        );
        if is_labelled_later {
            assert_eq!(required_terms(&api.dry_run(&within(&name, pod(&[]))).body), &Value::Null);
            api.must(
                "PATCH",
                &format!("/api/v1/namespaces/{name}"),
                &json!({"metadata": {"labels": labels}}),
            );
        }
        let answer = api.dry_run(&within(&name, pod(&[]))).body;
        assert_eq!(
            required_terms(&answer)[0]["matchExpressions"][0]["values"][0],
            labels["squad"],
            "{number}: {answer}"
        );
    }
}

#[test]
#[ignore = "needs a control plane"]
fn the_default_pool_takes_what_is_left_and_fails_open() {
    let spot = "- {name: spot, nodes: {matchLabels: {pool: spot}}, taints: ['spot:NoSchedule'], placement: Preferred, route: [{namespaces: [ci]}]}";
    let install = Installation::with_policy(&format!(
        "{POOLS}{spot}\n- {{name: general, nodes: {{matchLabels: {{pool: general}}}}, default: true}}"
    ));
    let cluster = &install.cluster;
    cluster.add_nodes(&["general-1 pool=general", "spot-1 pool=spot spot:NoSchedule"]);
    let replicas = install.start(1);
    let [shop, ci, monitoring] =
        ["shop", "ci", "monitoring"].map(|name| cluster.tenant(name, json!({})));
    assert_eq!(
        [shop.schedule(&pod(&[])), shop.schedule(&pod(&[ONE_GPU])), ci.schedule(&pod(&[]))],
        ["general-1", "gpu-1", "spot-1"]
    );
    assert_eq!(
        monitoring.schedule(&pod(&[&tolerate("dedicated"), "nodeSelector: {team: payments}"])),
        "payments-1"
    );
    shop.create(&workload("DaemonSet", &pod(&[]))).ok();
    assert_eq!(shop.places_of("daemonset", 3), ["general-1", "worker-1", "worker-2"]);
    shop.dry_run(&pod(&["nodeSelector: {pool: other}"])).denied(&["rules out pool \"general\""]);
    shop.dry_run(&pod(&["nodeSelector: {disk: ssd}"])).warned(&["No node of pool \"general\""]);

    drop(replicas);
    assert_eq!(required_terms(&shop.dry_run(&pod(&[])).json()), &Value::Null);
}

#[test]
#[ignore = "needs a control plane"]
fn an_exception_ends_on_every_replica_and_in_an_outage_with_no_edit() {
    let install = Installation::with_policy("");
    let (replicas, vision) = (install.start(2), install.cluster.tenant("vision", json!({})));
    let (borrower, end) =
        (pod(&[&tolerate(CONTROL_PLANE)]), Timestamp::now() + SignedDuration::from_secs(8));
    install
        .set_policy(&format!("controlPlane: {{allow: [{{namespaces: [vision], expires: {end}}}]}}"))
        .ok();
    until("the exception", || vision.dry_run(&borrower).succeeded);
    install.await_policy();
    let waiting = named("waiting", pod(&[&tolerate(CONTROL_PLANE), "schedulerName: none"]));
    vision.create(&waiting).ok();

    // The API server's clock is read to the second.
    until("its end", || Timestamp::now() > end + SignedDuration::from_secs(1));
    for replica in &replicas {
        install.service.send_to([&replica.address]);
        vision.dry_run(&borrower).denied(&["control-plane nodes", "Its exception ended at"]);
    }
    vision.as_admin().create(&binding("waiting", "cp")).denied(&["control-plane nodes"]);
    drop(replicas);
    assert_mentions(&vision.dry_run(&borrower).stderr, &["failed calling webhook"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_pools_runtime_class_is_given_and_judged() {
    let install = Installation::with_policy(
        &POOLS.replace("- name: gpu\n", "- name: gpu\n  runtimeClassName: nvidia\n"),
    );
    let (cluster, _replicas) = (&install.cluster, install.start(1));
    let ml = cluster.tenant("ml", json!({}));
    for object in [pod(&[ONE_GPU]), workload("Deployment", &pod(&[ONE_GPU]))] {
        ml.dry_run(&object)
            .denied(&["Pool \"gpu\" gives this pod RuntimeClass \"nvidia\", which does not exist"]);
    }
    let class = |name: &str| {
        let fields = "overhead: {podFixed: {cpu: 100m}}, scheduling: {nodeSelector: {gpu: 'true'}, tolerations: [{key: dedicated, operator: Exists}]}";
        yaml(&format!(
            "{{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {{name: {name}}}, handler: nvidia, {fields}}}"
        ))
    };
    cluster.admin().create(&class("nvidia")).ok();
    let spec = ml.create(&pod(&[ONE_GPU])).json()["spec"].take();
    assert_eq!(
        json!([spec["runtimeClassName"], spec["overhead"], spec["nodeSelector"]]),
        json!(["nvidia", {"cpu": "100m"}, {"gpu": "true"}])
    );
    assert_mentions(&spec["affinity"].to_string(), &["NotIn", "payments"]);
    assert_eq!(ml.place_of("app"), "gpu-1");
    assert_eq!(
        ml.dry_run(&named("plain", pod(&[]))).json()["spec"]["runtimeClassName"],
        Value::Null
    );

    cluster.admin().create(&yaml("{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: own}, handler: runc}")).ok();
    assert_eq!(
        ml.dry_run(&named("own", pod(&[ONE_GPU, "runtimeClassName: own"]))).json()["spec"]["runtimeClassName"],
        "own"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn every_key_of_the_config_map_counts_whether_helm_or_kustomize_made_it() {
    let dir = WorkDir::new()
        .with("pools.yaml", policy_text(POOLS))
        .with("ops.yaml", policy_text("controlPlane: {allow: [{namespaces: [ops]}]}"));
    let root = dir.0.path().display();
    let generator = "{name: poolguard, namespace: poolguard, behavior: replace, files: [pools.yaml, ops.yaml], options: {disableNameSuffixHash: true}}";
    dir.write("install.yaml", include_str!("../../manifests/install.yaml"));
    dir.write(
        "kustomization.yaml",
        format!("resources: [install.yaml]\nconfigMapGenerator: [{generator}]"),
    );
    let [of_helm, of_kustomize] = [
        helm(&format!("template poolguard manifests/chart --set-file policies.pools={root}/pools.yaml --set-file policies.ops={root}/ops.yaml"), ""),
        CommandOutput::of(Command::new("kubectl").arg("kustomize").arg(dir.0.path()), ""),
    ]
    .map(|rendered| {
        let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered.ok()).unwrap();
        objects.into_iter().find(|object| object["kind"] == "ConfigMap" && object["metadata"]["name"] == "poolguard").unwrap()
    });
    assert_eq!(
        [&of_helm["data"], &of_helm["metadata"]["labels"]],
        [&of_kustomize["data"], &of_kustomize["metadata"]["labels"]]
    );

    let install = Installation::with_policy("");
    let (cluster, _replicas) = (&install.cluster, install.start(1));
    install
        .admin()
        .patch(
            "configmap poolguard",
            json!([{"op": "replace", "path": "/data", "value": of_helm["data"]}]),
        )
        .ok();
    install.await_policy();
    let ops = cluster.tenant("ops", json!({}));
    assert_eq!(ops.schedule(&pod(&[ONE_GPU, &tolerate(CONTROL_PLANE)])), "gpu-1");
    install.edit_policy(json!({"data": {"team.yaml": policy_text("pools: [{name: gpu, nodes: {matchLabels: {a: b}}}]")}})).denied(&["team.yaml:3", "of pools.yaml"]);
}
