use poolguard::policy::Policy;
use serde_json::{Value, json};

use super::{POOLS, cluster};
use crate::support::in_process::InProcessWebhook;
use crate::support::objects::*;
use crate::support::yaml;

const ON_GPU: &str = "{key: gpu, operator: In, values: ['true']}";
const GPU_TOLERATION: &str =
    "{key: nvidia.com/gpu, operator: Equal, value: present, effect: NoSchedule}";

const TWO_POOLS: &str = "
pools:
- {name: a, nodes: {matchLabels: {a: 'y'}}, route: [{namespaces: [team]}]}
- {name: b, nodes: {matchLabels: {b: 'y'}}, route: [{namespaces: [team]}]}
";

fn first_key(pod: &Value) -> &Value {
    &required_terms(pod)[0]["matchExpressions"][0]["key"]
}

#[test]
fn a_gpu_pod_gets_the_toleration_and_the_affinity_whichever_parent_is_missing() {
    for empty in [
        "tolerations: null, affinity: null".to_owned(),
        "tolerations: [], affinity: {}".to_owned(),
        "affinity: {nodeAffinity: null}".to_owned(),
        "affinity: {nodeAffinity: {}}".to_owned(),
        format!("affinity: {{nodeAffinity: {{{REQUIRED}: null}}}}"),
        format!("affinity: {{nodeAffinity: {{{REQUIRED}: {{}}}}}}"),
        terms(""),
    ] {
        let routed = cluster().create("shop", &pod(&[ONE_GPU, &empty])).admitted();
        assert_eq!(routed["spec"]["tolerations"], json!([yaml(GPU_TOLERATION)]), "{empty}");
        assert_eq!(
            *required_terms(&routed),
            json!([{"matchExpressions": [yaml(ON_GPU)]}]),
            "{empty}"
        );
    }
}

#[test]
fn every_way_to_ask_for_a_gpu_routes_and_zero_does_not() {
    for (resources, is_routed) in [
        ("containers: [{resources: {requests: {nvidia.com/gpu: 1000m}}}]", true),
        ("containers: [{}, {resources: {limits: {nvidia.com/mig-1g.10gb: 1}}}]", true),
        (
            "initContainers: [{restartPolicy: Always, resources: {limits: {nvidia.com/gpu: '2'}}}]",
            true,
        ),
        (
            "containers: [{resources: {limits: {deviceclass.resource.kubernetes.io/gpu.nvidia.com: '1'}}}]",
            true,
        ),
        (
            "containers: [{resources: {limits: {nvidia.com/gpu: 0m, nvidia.com/gpumem: '5'}}}]",
            false,
        ),
    ] {
        let admission = cluster().create("shop", &pod(&[resources]));
        assert_eq!(admission.mutation.routed == ["gpu"], is_routed, "{resources}");
    }
}

#[test]
fn the_pool_is_anded_into_every_term_but_an_empty_one() {
    let zone = "{key: zone, operator: In, values: [a]}";
    let not_old = "matchFields: [{key: metadata.name, operator: NotIn, values: [old]}]";
    let own = terms(&format!("{{matchExpressions: [{zone}]}}, {{}}, {{{not_old}}}"));
    let routed = cluster().create("shop", &pod(&[ONE_GPU, &own])).admitted();
    let wanted = format!(
        "[{{matchExpressions: [{zone}, {ON_GPU}]}}, {{}}, {{{not_old}, matchExpressions: [{ON_GPU}]}}]"
    );
    assert_eq!(*required_terms(&routed), yaml(&wanted));
}

#[test]
fn a_pod_that_already_has_what_it_needs_is_untouched() {
    cluster()
        .create(
            "shop",
            &pod(&[ONE_GPU, &tolerate("nvidia.com/gpu"), "nodeSelector: {gpu: 'true'}"]),
        )
        .untouched();
}

#[test]
fn fields_newer_than_poolguard_survive() {
    let written =
        pod(&[ONE_GPU, "future: 1, tolerations: [{key: a, future: 2}], affinity: {future: 3}"]);
    let spec = cluster().create("shop", &written).admitted()["spec"].take();
    assert_eq!(
        json!([spec["future"], spec["tolerations"][0]["future"], spec["affinity"]["future"]]),
        json!([1, 2, 3])
    );
}

#[test]
fn a_pod_in_two_pools_gets_both_tolerations_and_the_first_affinity() {
    let routed = cluster().create("payments", &pod(&[ONE_GPU])).admitted();
    assert_eq!(routed["spec"]["tolerations"][1]["key"], "dedicated");
    assert_eq!(*required_terms(&routed), json!([{"matchExpressions": [yaml(ON_GPU)]}]));
}

#[test]
fn a_pod_that_selects_or_rules_out_a_pool_goes_to_the_second() {
    let webhook = InProcessWebhook::new(TWO_POOLS);
    webhook.create("team", &pod(&["nodeSelector: {b: 'y'}"])).untouched();
    assert_eq!(
        first_key(&webhook.create("team", &pod(&["nodeSelector: {a: 'n'}"])).admitted()),
        "b"
    );
    webhook
        .create("team", &pod(&["nodeSelector: {a: 'n', b: 'n'}"]))
        .denied(&["rules out pool \"a\"", "or pool \"b\""]);
}

#[test]
fn a_preferred_pool_whose_nodes_all_fail_the_pod_gives_way_only_to_one_that_fits() {
    let policy = TWO_POOLS.replace("route:", "placement: Preferred, route:");
    for (nodes, wanted) in [
        (["a1 a=y zone=west", "b1 b=y zone=east"], "b"),
        (["a1 a=y zone=west", "b1 b=y zone=west"], "a"),
        (["other", "b1 b=y zone=east"], "a"),
    ] {
        let webhook = InProcessWebhook::new(&policy).with_nodes(&nodes);
        assert_eq!(
            webhook.create("team", &pod(&["nodeSelector: {zone: east}"])).mutation.routed,
            [wanted]
        );
    }
}

#[test]
fn a_preferred_pool_adds_a_preference_unless_a_required_one_applies() {
    let spot = "- {name: spot, nodes: {matchLabels: {spot: 'y'}}, taints: ['spot:NoSchedule'], placement: Preferred, \
                weight: 40, route: [{namespaces: [ci-*]}]}";
    let webhook = InProcessWebhook::new(&format!("{POOLS}{spot}"));
    let batch = webhook.create("ci-1", &pod(&[])).admitted();
    let preference = yaml(
        "[{weight: 40, preference: {matchExpressions: [{key: spot, operator: In, values: ['y']}]}}]",
    );
    assert_eq!(batch["spec"]["affinity"]["nodeAffinity"], json!({PREFERRED: preference}));

    let spot_gpu = webhook.create("ci-1", &pod(&[ONE_GPU])).admitted();
    assert_eq!(
        spot_gpu["spec"]["tolerations"][1],
        yaml("{key: spot, operator: Exists, effect: NoSchedule}")
    );
    assert_eq!(spot_gpu["spec"]["affinity"]["nodeAffinity"][PREFERRED], Value::Null);
}

#[test]
fn a_route_takes_all_of_its_fields() {
    let webhook = InProcessWebhook::new(
        "pools: [{name: a, nodes: {matchLabels: {a: b}}, route: [{namespaces: [shop], serviceAccounts: [default], \
         podSelector: {matchLabels: {app: app}}}]}]",
    );
    assert_eq!(webhook.create("shop", &pod(&[])).mutation.routed, ["a"]);
    webhook.create("other", &pod(&[])).untouched();
    webhook.create("shop", &pod(&["serviceAccountName: other"])).untouched();
    let mut unlabelled = pod(&[]);
    unlabelled["metadata"]["labels"].take();
    webhook.create("shop", &unlabelled).untouched();
}

#[test]
fn extra_seconds_beat_the_default_and_yield_to_the_author() {
    let wait = |seconds: &str| {
        format!(
            "tolerations: [{{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, {seconds}}}]"
        )
    };
    for (policy, own, wanted) in [
        ("tolerationSeconds: 900", "tolerationSeconds: 300", "tolerationSeconds: 900"),
        ("tolerationSeconds: 900", "tolerationSeconds: 30", "tolerationSeconds: 30"),
        ("tolerationSeconds: 900", "", ""),
        ("", "tolerationSeconds: 300", ""),
    ] {
        let webhook = InProcessWebhook::new(&format!(
            "pools: [{{name: a, route: [{{namespaces: ['*']}}], {}}}]",
            wait(policy)
        ));
        assert_eq!(webhook.create("shop", &pod(&[&wait(own)])).admitted(), pod(&[&wait(wanted)]));
    }
}

#[test]
fn a_time_limit_with_no_key_does_not_evict_a_pod_from_its_own_pool() {
    let pool = |name| {
        format!(
            "{{name: {name}, nodes: {{matchLabels: {{{name}: x}}}}, taints: ['team=x:NoExecute'], route: [{{namespaces: [shop]}}]}}"
        )
    };
    let webhook = InProcessWebhook::new(&format!(
        "controlPlane: {{enabled: false}}\npools: [{}, {}]",
        pool("a"),
        pool("b")
    ));
    let seconds_on_the_pool = |own: &str| {
        let routed = webhook.create("shop", &pod(&[&format!("tolerations: [{own}]")])).admitted();
        webhook.create("shop", &routed).untouched();
        let tolerations = routed["spec"]["tolerations"].as_array().unwrap().iter();
        let matching = tolerations.filter(|toleration| toleration["effect"] == "NoExecute");
        Vec::from_iter(matching.map(|toleration| toleration["tolerationSeconds"].as_i64()))
    };
    let timed = "operator: Exists, effect: NoExecute, tolerationSeconds: 60";
    assert_eq!(seconds_on_the_pool(&format!("{{{timed}}}")), [None, Some(60)]);
    assert_eq!(seconds_on_the_pool(&format!("{{key: team, {timed}}}")), [Some(60)]);
    assert_eq!(seconds_on_the_pool("{operator: Exists, effect: NoExecute}"), [None]);
}

#[test]
fn the_built_in_policy_adds_the_vendors_toleration_and_reserves_nothing() {
    let webhook = InProcessWebhook::of(Policy::built_in().unwrap());
    let one_value = "tolerations: [{key: nvidia.com/gpu, value: 'true'}]";
    let routed = webhook.create("shop", &pod(&[ONE_GPU, one_value])).admitted();
    assert_eq!(
        routed["spec"]["tolerations"][1],
        yaml("{key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}")
    );
    assert_eq!(routed["spec"]["affinity"], Value::Null);
    webhook.create("shop", &pod(&[&tolerate("amd.com/gpu")])).untouched();
    webhook.create("shop", &pod(&[TOLERATE_ALL])).denied(&["control-plane nodes"]);
}

#[test]
fn a_member_cannot_leave_its_pool() {
    cluster()
        .validate("payments", &pod(&[]))
        .denied(&["spec.affinity does not keep this pod to pool \"payments\""]);
    for (field, pinned) in
        [("spec.nodeName", "nodeName: worker"), ("spec.affinity", &pin("worker"))]
    {
        cluster()
            .create("payments", &pod(&[pinned]))
            .denied(&[field, "node \"worker\", outside pool \"payments\""]);
    }
    let at_home = cluster().create("payments", &pod(&[&pin("payments-1")])).admitted();
    assert_eq!(first_key(&at_home), "team");
}

#[test]
fn exempt_namespaces_are_never_looked_at() {
    let webhook = InProcessWebhook::new(&format!("exempt: [openshift-*]{POOLS}"));
    for namespace in ["kube-system", "openshift-dns"] {
        webhook.create(namespace, &pod(&[ONE_GPU, TOLERATE_ALL])).untouched();
    }
}
