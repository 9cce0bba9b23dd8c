//! Pods that ask for a GPU are routed to the GPU pool.

use serde_json::{Value, json};

use super::{SHARED, payments_tenant, prefer_node, tenant};
use crate::support::claims::ClaimVersion;
use crate::support::objects::*;
use crate::support::yaml;

fn is_shared_gpu(place: &str) -> bool {
    ["gpu-a", "gpu-b"].contains(&place)
}

#[test]
#[ignore = "needs a control plane"]
fn a_gpu_deployment_with_no_tolerations_lands_on_a_gpu_node() {
    let ml = tenant("trainer");
    ml.create(&workload("Deployment", &pod(&[ONE_GPU, "nodeSelector: {zone: a}"]))).ok();
    assert_eq!(ml.places_of("deployment", 1), ["gpu-a"]);
}

#[test]
#[ignore = "needs a control plane"]
fn init_containers_mig_slices_and_milli_quantities_are_routed() {
    let ml = tenant("resources");
    for fields in [
        "initContainers: [{name: init, image: app, resources: {limits: {nvidia.com/gpu: '1'}}}]",
        "containers: [{name: main, image: app, resources: {limits: {nvidia.com/mig-1g.10gb: '1'}}}]",
        "containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: 1000m}}}]",
    ] {
        let routed = ml.dry_run(&pod(&[fields])).json();
        assert_eq!(required_terms(&routed)[0]["matchExpressions"][0]["key"], "gpu", "{fields}");
        assert!(is_shared_gpu(&ml.schedule(&pod(&[fields]))), "{fields}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn zero_gpus_is_admitted_and_kept_off_the_pool_despite_the_plugins_toleration() {
    let shop = tenant("zero");
    let written = pod(&[ZERO_GPUS, &prefer_node("gpu-a")]);
    assert!(
        shop.dry_run(&written).json()["spec"]["tolerations"].to_string().contains("nvidia.com/gpu")
    );
    assert_eq!(shop.schedule(&written), "worker");
}

#[test]
#[ignore = "needs a control plane"]
fn a_pods_own_terms_still_hold() {
    let ml = tenant("terms");
    let zone =
        |zone| format!("{{matchExpressions: [{{key: zone, operator: In, values: [{zone}]}}]}}");
    let not_a = "{matchFields: [{key: metadata.name, operator: NotIn, values: [gpu-a]}]}";
    assert_eq!(ml.schedule(&pod(&[ONE_GPU, &terms(&zone("b"))])), "gpu-b");
    assert_eq!(
        ml.schedule(&pod(&[ONE_GPU, &terms(&format!("{}, {{}}, {not_a}", zone("none")))])),
        "gpu-b"
    );
    assert_eq!(
        ml.schedule(&pod(&[ONE_GPU, &terms(&format!("{{}}, {}", zone("none")))])),
        "Pending"
    );
}

#[test]
#[ignore = "needs a control plane"]
fn empty_parents_take_the_patch_and_other_fields_survive_it() {
    let ml = tenant("parents");
    for fields in [
        "tolerations: null, affinity: null",
        "tolerations: [], affinity: {}",
        "affinity: {nodeAffinity: {}}",
    ] {
        assert!(is_shared_gpu(&ml.schedule(&pod(&[ONE_GPU, fields]))), "{fields}");
    }
    let tolerations = "tolerations: [{key: other, operator: Exists}, {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}]";
    let unread = "enableServiceLinks: false, affinity: {podAntiAffinity: {}}";
    let spec = ml.dry_run(&pod(&[ONE_GPU, tolerations, unread])).json()["spec"].take();
    let keys: Vec<_> = spec["tolerations"]
        .as_array()
        .unwrap()
        .iter()
        .map(|toleration| &toleration["key"])
        .collect();
    assert_eq!(
        keys,
        [
            "other",
            "nvidia.com/gpu",
            "node.kubernetes.io/not-ready",
            "node.kubernetes.io/unreachable"
        ]
    );
    assert_eq!(
        (&spec["enableServiceLinks"], &spec["affinity"]["podAntiAffinity"]),
        (&json!(false), &json!({}))
    );
}

#[test]
#[ignore = "needs a control plane"]
fn the_pools_wait_beats_the_api_servers_default_but_not_the_authors() {
    let ml = tenant("seconds");
    let waits = |fields: &[&str]| -> Vec<Value> {
        let stored = ml.dry_run(&pod(fields)).json();
        let unreachable = stored["spec"]["tolerations"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|toleration| toleration["key"] == "node.kubernetes.io/unreachable");
        unreachable.map(|toleration| toleration["tolerationSeconds"].clone()).collect()
    };
    let chosen = "tolerations: [{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 20}]";
    assert_eq!([waits(&[ONE_GPU]), waits(&[ONE_GPU, chosen]), waits(&[])], [[900], [20], [300]]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_claim_on_a_gpu_class_routes_and_a_missing_one_is_named() {
    let ml = tenant("claims");
    // The devices are on offer everywhere, so only routing can put the pod on a GPU node.
    let admin = ml.as_admin();
    let version = ClaimVersion::of(&SHARED.0).expect("a release with claims");
    admin.create(&version.object("DeviceClass", "gpu.nvidia.com", json!({}))).ok();
    // `basic` is required in v1beta1, and dropped in v1.
    let slice = "{driver: gpu.nvidia.com, allNodes: true, pool: {name: all, resourceSliceCount: 1}, devices: [{name: a, basic: {}}, {name: b, basic: {}}]}";
    admin.create(&version.object("ResourceSlice", "all", yaml(slice))).ok();

    let from_template = pod(&["resourceClaims: [{name: gpu, resourceClaimTemplateName: one}]"]);
    ml.create(&from_template).denied(&["ResourceClaimTemplate \"one\", which does not exist"]);
    ml.create(&workload("Deployment", &from_template)).warned(&["ResourceClaimTemplate \"one\""]);
    admin.create(&version.template("one", &["gpu.nvidia.com"])).ok();
    let mut claim = version.claim("shared", &["gpu.nvidia.com"]);
    if version == ClaimVersion::V1 {
        claim["spec"]["devices"]["requests"][0] =
            yaml("{name: gpu, firstAvailable: [{name: a, deviceClassName: gpu.nvidia.com}]}");
    }
    admin.create(&claim).ok();
    ml.create(&pod(&["resourceClaims: [{name: gpu, resourceClaimName: shared}]"])).ok();

    // The scheduler may try a pod before it has seen the claim.
    for app in ["deployment", "app"] {
        let place = crate::support::eventually("a node", || {
            ml.places_of(app, 1).pop().filter(|place| place != "Pending")
        });
        assert!(is_shared_gpu(&place), "{app} is on {place}");
    }
}

#[test]
#[ignore = "needs a control plane"]
fn a_teams_gpu_node_takes_only_that_teams_gpu_pods() {
    let wish = prefer_node("payments-gpu");
    let team = payments_tenant("team-gpu");
    assert_eq!(team.schedule(&pod(&[ONE_GPU, &wish])), "payments-gpu");
    assert_eq!(team.schedule(&pod(&[&wish])), "payments");
    assert!(is_shared_gpu(&tenant("other-gpu").schedule(&pod(&[ONE_GPU, &wish]))));
}

#[test]
#[ignore = "needs a control plane"]
fn batch_pods_prefer_spot_nodes_spill_over_and_may_use_spot_gpus() {
    let batch = tenant("batch-1");
    assert_eq!(batch.schedule(&pod(&[])), "spot");
    assert_eq!(batch.schedule(&pod(&["nodeSelector: {zone: a}"])), "worker");
    assert_eq!(batch.schedule(&pod(&[ONE_GPU, &prefer_node("spot-gpu")])), "spot-gpu");
}

#[test]
#[ignore = "needs a control plane"]
fn an_allowed_add_on_reaches_gpu_nodes_with_no_gpu() {
    let operator = tenant("gpu-operator");
    assert_eq!(
        operator.schedule(&pod(&[&tolerate("nvidia.com/gpu"), &prefer_node("gpu-b")])),
        "gpu-b"
    );
}
