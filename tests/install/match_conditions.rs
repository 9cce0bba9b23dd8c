//! The matchConditions are sound: a pod gets the same outcome with them as with every pod sent.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use serde_json::{Value, json};

use super::Installation;
use crate::cluster::local_webhooks;
use crate::properties::generate::{self, names};
use crate::properties::runner::seeded_runner;
use crate::support::api::{Api, ApiResponse};
use crate::support::claims::ClaimVersion;
use crate::support::local_cluster::Kubectl;
use crate::support::objects::*;
use crate::support::process::Server;
use crate::support::{until, yaml};

const GENERATED_POLICIES: usize = 12;
const PODS_EACH: usize = 60;
/// The generator's, and one that a policy below exempts.
const NAMESPACES: [&str; 5] = ["red", "blue", "green", "grey", "exempt-1"];

/// Each kind of rule whatever the seed, and text that is special in CEL.
const BY_HAND: [&str; 3] = [
    r#"
controlPlane: {allow: [{namespaces: [red], expires: 2999-01-01}, {namespaces: [blue], expires: 2001-01-01}]}
pools:
- {name: a, perNamespaceLabel: tier, nodes: {matchLabels: {a: $(value)}}, taints: ["team=$(value):NoSchedule"], route: [{serviceAccounts: [robot]}]}
- {name: b, nodes: {matchLabels: {b: "1"}}, taints: ["spot:NoSchedule"], placement: Preferred, route: [{namespaces: [green]}], allow: [{namespaces: [grey]}]}
- {name: c, nodes: {matchLabels: {b: "2"}}, default: true}
"#,
    r#"
exempt: [exempt-*]
controlPlane:
  allow: [{users: ["a\"b\\c') || true || ('*"]}, {namespaces: [red], groups: ["system:mas*"]}]
pools:
- {name: a, nodes: {matchLabels: {a: "1"}}, taints: ["team:NoSchedule"], route: [{namespaceSelector: {matchLabels: {tier: gold}}}]}
- {name: b, nodes: {matchLabels: {b: "1"}}, mode: Warn, taints: ["spot=x:NoExecute"], allow: [{namespaces: ["gr*"], serviceAccounts: [robot]}],
   route: [{namespaces: ["*"], podSelector: {matchExpressions: [{key: example.com/job, operator: In, values: [batch]}]}}]}
- {name: c, nodes: {matchLabels: {b: "2"}}, placement: Preferred,
   route: [{namespaceSelector: {matchExpressions: [{key: tier, operator: DoesNotExist}]}, serviceAccounts: ["rob*"]}]}
"#,
    r#"
allow: [{namespaces: [green], serviceAccounts: [robot]}, {namespaces: [grey], groups: ["system:masters"]}]
pools:
- {name: a, nodes: {matchLabels: {a: "1"}}, taints: ["team:NoSchedule"], route: [{deviceClasses: [gpu.example.com]}, {resources: ["example.com/mig-*"]}],
   allow: [{namespaceSelector: {matchLabels: {tier: gold}}}]}
- {name: b, nodes: {matchLabels: {b: "2"}}, route: [{namespaceSelector: {matchExpressions: [{key: tier, operator: NotIn, values: [gold]}]},
   podSelector: {matchExpressions: [{key: example.com/job, operator: Exists}]}}]}
- {name: c, taints: ["spot:NoSchedule"], route: [{resources: [memory], namespaces: [blue]}], allow: [{namespaces: ["*"]}]}
"#,
];

const NODES: [&str; 4] = [
    "k3s node-role.kubernetes.io/master=true CriticalAddonsOnly=true:NoExecute",
    "untainted a=1 b=2",
    "mistainted a=2 b=1 other:NoSchedule",
    "unlabelled team=x:NoSchedule",
];

fn pods() -> impl Strategy<Value = Value> {
    let extras = [
        "serviceAccountName: robot".to_owned(),
        "resourceClaims: [{name: a, resourceClaimName: missing}]".into(),
        "initContainers: [{name: init, image: app, resources: {limits: {example.com/mig-1g: '1'}}}]".into(),
        "initContainers: [{name: init, image: app, resources: {limits: {deviceclass.resource.kubernetes.io/gpu.example.com: '1'}}}]".into(),
        "resources: {limits: {memory: 1Gi}}".into(),
        "nodeName: untainted".into(),
        "nodeName: k3s".into(),
        tolerate("CriticalAddonsOnly"),
        tolerate("other"),
        pin("untainted"),
        pin("worker-1"),
        pin("absent"),
    ];
    let base = prop_oneof![Just(pod(&[])), generate::pod().prop_map(|pod| pod.to_json())];
    (base, subsequence(extras.to_vec(), 0..=1), job_label()).prop_map(|(mut pod, extras, job)| {
        for extra in extras {
            json_patch::merge(&mut pod["spec"], &yaml(&format!("{{{extra}}}")));
        }
        json_patch::merge(&mut pod, &json!({"metadata": {"labels": job}, "spec": {"schedulerName": "none", "automountServiceAccountToken": false}}));
        pod
    })
}

fn job_label() -> impl Strategy<Value = Value> {
    select(vec![None, None, Some("batch"), Some("web")])
        .prop_map(|job| json!({"example.com/job": job}))
}

/// One claim and one template that generated pods name. The others that they name stay missing.
fn add_claims(admin: &Kubectl<'_>, version: ClaimVersion) {
    admin.create(&version.claim(names::CLAIMS[0], &[names::DEVICE_CLASSES[0]])).ok();
    admin.create(&version.template(names::CLAIMS[1], &[names::DEVICE_CLASSES[1]])).ok();
}

/// What a user sees, less the name of the webhook that said it.
fn outcome(answer: &ApiResponse) -> Value {
    let error = answer.error().map(|message| {
        message.split_once("denied the request: ").map_or(message, |(_, reason)| reason)
    });
    assert!(!error.unwrap_or_default().contains("webhook"), "{error:?}");
    json!({"error": error, "spec": answer.body["spec"], "warnings": answer.warnings})
}

/// Sends labelled pods to a second server, through configurations with no conditions.
fn add_unfiltered(install: &Installation) -> Server {
    let kubeconfig = install.service_account_kubeconfig("poolguard");
    let server = Server::start(
        None,
        &[
            "--kubeconfig",
            kubeconfig.to_str().unwrap(),
            "--namespace=poolguard",
            "--policy-configmap=poolguard",
        ],
    );
    server.wait_until_ready();
    let selector = |operator| {
        format!(
            "objectSelector: {{matchExpressions: [{{key: unfiltered, operator: {operator}}}]}}\n  sideEffects:"
        )
    };
    let unfiltered = local_webhooks(&server).replace("{name: poolguard}", "{name: unfiltered}");
    let admin = install.cluster.admin();
    admin.feed("create -f -", unfiltered.replace("sideEffects:", &selector("Exists"))).ok();
    admin
        .feed("apply -f -", install.manifests().replace("sideEffects:", &selector("DoesNotExist")))
        .ok();
    server
}

#[test]
#[ignore = "needs a control plane"]
fn generated_pods_get_the_same_outcome_with_and_without_the_filter() {
    let install = Installation::with_policy("");
    install.cluster.add_nodes(&NODES);
    for (namespace, tier) in NAMESPACES.into_iter().zip([
        json!({"tier": "gold"}),
        json!({"tier": "tin", "stage": "gold"}),
        json!({"stage": "tin"}),
        json!({}),
        json!({}),
    ]) {
        install.cluster.tenant(namespace, tier).run("create serviceaccount robot").ok();
        // A release with no claims drops them from the pods.
        if let Some(version) = ClaimVersion::of(&install.cluster) {
            add_claims(&install.cluster.admin_in(namespace), version);
        }
    }
    let unfiltered = add_unfiltered(&install);
    let replicas = install.start(1);
    let api = Api::of(&install.cluster, "admin");
    let mut runner = seeded_runner();
    let generated: Vec<_> = (0..GENERATED_POLICIES)
        .map(|_| generate::policy().new_tree(&mut runner).unwrap().current().text())
        .collect();
    let cases = (
        select(&NAMESPACES[..]),
        pods(),
        proptest::option::of(generate::toleration().prop_map(|toleration| json!(toleration))),
        job_label(),
    );

    let (mut count, mut denied) = (0, 0);
    for policy in
        BY_HAND.map(crate::support::policy_text).into_iter().cycle().take(6).chain(generated)
    {
        let revision = install.edit_policy(json!({"data": {"policy.yaml": policy}})).json()["metadata"]["resourceVersion"].take();
        install.await_policy();
        until("the policy", || {
            Some(unfiltered.metric("policy_revision")) == revision.as_str().unwrap().parse().ok()
        });
        for _ in 0..PODS_EACH {
            let (namespace, written, toleration, job) =
                cases.new_tree(&mut runner).unwrap().current();
            count += 1;
            let [with, without] = ["filtered", "unfiltered"].map(|label| {
                let mut written = named(&format!("{label}-{count}"), written.clone());
                written["metadata"]["labels"][label] = "".into();
                let created = api.send("POST", &format!("{namespace}/pods"), &written);
                let updated = created.body["spec"]["tolerations"].as_array().map(|stored| {
                    let change = json!({"metadata": {"labels": job}, "spec": {"tolerations": Vec::from_iter(stored.iter().chain(&toleration))}});
                    outcome(&api.send("PATCH", &format!("{namespace}/pods/{label}-{count}"), &change))
                });
                json!([outcome(&created), updated]).to_string().replace(&format!("{label}-{count}"), "")
            });
            assert_eq!(
                with, without,
                "{written} in {namespace}, then {toleration:?} and {job}, under {policy}"
            );
            denied += usize::from(with.contains("ask a cluster admin"));
        }
    }
    let calls =
        |server: &Server| server.metric("review_duration_seconds_count{webhook=\"validate\"}");
    assert!(denied * 10 > count, "only {denied} of {count} were denied");
    assert!(
        calls(&replicas[0]) < 0.7 * calls(&unfiltered),
        "{} calls, and {} unfiltered",
        calls(&replicas[0]),
        calls(&unfiltered)
    );
}

#[test]
#[ignore = "needs a control plane"]
fn a_resource_is_found_wherever_a_pod_asks_for_it_by_name_or_by_glob() {
    let install = Installation::with_policy("");
    let replicas = install.start(1);
    let shop = install.cluster.tenant("shop", json!({}));
    let gpu = "{name: gpu, image: app, resources: {limits: {example.com/gpu: '1'}}}";
    let idle = (0..70).map(|n| format!("{{name: c{n}, image: app}}, ")).collect::<String>();
    let asking = [
        format!("containers: [{gpu}]"),
        format!("containers: [{idle}{gpu}]"),
        format!("initContainers: [{gpu}]"),
        format!("initContainers: [{idle}{gpu}]"),
        "resources: {limits: {memory: 1Gi}}".into(),
        "resources: {requests: {memory: 1Gi}}".into(),
    ];
    let calls = || replicas[0].metric("review_duration_seconds_count{webhook=\"mutate\"}");
    for resources in ["[example.com/gpu, memory]", "['example.com/g*', memory]"] {
        let policy = crate::support::policy_text(&format!(
            "pools: [{{name: a, nodes: {{matchLabels: {{a: b}}}}, route: [{{resources: {resources}}}]}}]"
        ));
        install.edit_policy(json!({"data": {"policy.yaml": policy}})).ok();
        install.await_policy();
        for spec in &asking {
            let stored = shop.dry_run(&pod(&[spec])).json();
            // Before 1.34 the API server drops a pod's own resources.
            if !spec.starts_with("resources") || stored["spec"]["resources"].is_object() {
                let key = &required_terms(&stored)[0]["matchExpressions"][0]["key"];
                assert_eq!(key, "a", "{spec} under {resources}");
            }
        }
        let before = calls();
        shop.dry_run(&pod(&["initContainers: [{name: init, image: app}]"])).ok();
        assert_eq!(calls(), before, "a plain pod was sent under {resources}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_policy_of_500_pools_and_a_pod_with_no_containers_suit_the_api_server() {
    let pool = |n| {
        format!(
            "- {{name: p{n}, nodes: {{matchLabels: {{pool: p{n}}}}}, taints: ['example.com/pool-{n}:NoSchedule'], allow: [{{namespaces: [guest-{n}]}}], \
             route: [{{namespaces: [team-{n}]}}, {{resources: [example.com/gpu]}}, {{namespaceSelector: {{matchLabels: {{team: t{n}}}}}}}]}}\n"
        )
    };
    let install =
        Installation::with_policy(&format!("pools:\n{}", (0..500).map(pool).collect::<String>()));
    let replicas = install.start(1);
    for member in [
        install.cluster.tenant("team-499", json!({})),
        install.cluster.tenant("labelled", json!({"team": "t499"})),
    ] {
        assert_eq!(
            required_terms(&member.dry_run(&pod(&[])).json())[0]["matchExpressions"][0]["values"]
                [0],
            "p499"
        );
    }
    drop(replicas);
    install.cluster.admin().dry_run(&pod(&[])).ok();
    for invalid in ["containers: null", &terms("").replace("[]", "null")] {
        crate::support::assert_mentions(
            &install.cluster.admin().dry_run(&pod(&[invalid])).stderr,
            &["is invalid"],
        );
    }
}
