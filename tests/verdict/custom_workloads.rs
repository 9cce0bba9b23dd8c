use poolguard::admission::Severity;
use poolguard::api::MAX_TEMPLATES;
use serde_json::{Value, json};

use super::{NODES, POOLS, cluster};
use crate::support::custom_workloads::*;
use crate::support::in_process::InProcessWebhook;
use crate::support::objects::*;
use crate::support::yaml;

const MAY_BE_DENIED: &str = "Its pods may be denied: ";

fn trespasser() -> Value {
    pod(&[&tolerate(CONTROL_PLANE)])
}

fn with_policy(body: &str) -> InProcessWebhook {
    InProcessWebhook::new(body).with_nodes(&NODES)
}

#[test]
fn a_copied_template_is_denied_with_its_full_path_and_never_patched() {
    for (api_version, kind, path) in COPIED {
        let with = |pod| custom(api_version, kind, path, &template_of(&pod));
        cluster()
            .create("shop", &with(trespasser()))
            .denied(&[&format!("{path}.spec.tolerations[0]"), "control-plane nodes"]);
        cluster().create("shop", &with(pod(&[ONE_GPU]))).untouched();
    }
    cluster()
        .create("shop", &ray_cluster(&pod(&[]), &[pod(&[]), trespasser()]))
        .denied(&["spec.workerGroupSpecs[1].template.spec.tolerations[0]"]);
}

#[test]
fn a_template_that_is_merged_into_something_else_draws_a_warning() {
    for (api_version, kind, path) in MERGED {
        let fields = yaml(&tolerate(CONTROL_PLANE));
        cluster()
            .create("shop", &custom(api_version, kind, path, &fields))
            .warned(&[&format!("{MAY_BE_DENIED}{path}.tolerations[0]")]);
    }
}

#[test]
fn resources_outside_a_pod_spec_count_for_its_route() {
    let (gpu, tolerant) = ("{limits: {nvidia.com/gpu: 1}}", tolerate("nvidia.com/gpu"));
    for (api_version, kind, spec) in [
        (
            "sparkoperator.k8s.io/v1beta2",
            "SparkApplication",
            format!("executor: {{{tolerant}, gpu: {{name: nvidia.com/gpu, quantity: 1}}}}"),
        ),
        (
            "serving.kserve.io/v1beta1",
            "InferenceService",
            format!("predictor: {{{tolerant}, model: {{resources: {gpu}}}}}"),
        ),
        (
            "trainer.kubeflow.org/v1alpha1",
            "TrainJob",
            format!("trainer: {{resourcesPerNode: {gpu}}}, podSpecOverrides: [{{{tolerant}}}]"),
        ),
        (
            "argoproj.io/v1alpha1",
            "Workflow",
            format!("{tolerant}, templates: [{{steps: [[]]}}, {{script: {{resources: {gpu}}}}}]"),
        ),
    ] {
        let with = |spec: &str| custom(api_version, kind, "spec", &yaml(&format!("{{{spec}}}")));
        cluster().create("shop", &with(&spec)).untouched();
        let without_gpus =
            spec.replace("nvidia.com/gpu:", "cpu:").replace("name: nvidia.com/gpu", "name: cpu");
        cluster().create("shop", &with(&without_gpus)).warned(&["pool \"gpu\""]);
    }
}

#[test]
fn an_argo_template_overrides_what_it_would_inherit() {
    let spec = format!(
        "{{{}, templates: [{{container: {{image: a}}, {}}}]}}",
        tolerate(CONTROL_PLANE),
        tolerate("nvidia.com/gpu")
    );
    let workflow = custom("argoproj.io/v1alpha1", "Workflow", "spec", &yaml(&spec));
    let said = cluster().create("shop", &workflow).said(Severity::Warn);
    assert!(
        said.contains("spec.templates[0].tolerations[0]") && !said.contains("control"),
        "{said}"
    );
}

#[test]
fn a_rule_for_a_service_account_that_the_operator_may_choose_leaves_the_denial_to_the_pod() {
    let webhook =
        with_policy("controlPlane: {allow: [{namespaces: [ml], serviceAccounts: [train]}]}");
    let head = ray_cluster(&trespasser(), &[]);
    webhook.create("ml", &head).warned(&[MAY_BE_DENIED, "spec.headGroupSpec"]);
    webhook.create("shop", &head).denied(&["spec.headGroupSpec"]);
    let named = pod(&[&tolerate(CONTROL_PLANE), "serviceAccountName: other"]);
    webhook.create("ml", &ray_cluster(&named, &[])).denied(&["spec.headGroupSpec"]);
    webhook
        .create("ml", &ray_cluster(&pod(&[]), &[trespasser()]))
        .denied(&["spec.workerGroupSpecs[0]"]);
}

#[test]
fn a_route_by_a_label_that_the_operator_may_add_counts_only_where_it_would_help() {
    let webhook = with_policy(&POOLS.replace(
        "route: [{namespaces: [payments]}]",
        "route: [{namespaces: [ml], podSelector: {matchLabels: {ray.io/group: big}}}]",
    ));
    let mut worker = pod(&[&tolerate("dedicated")]);
    let workers = |worker: &Value| ray_cluster(&pod(&[]), std::slice::from_ref(worker));
    webhook.create("ml", &workers(&worker)).warned(&[MAY_BE_DENIED, "pool \"payments\""]);
    webhook.create("shop", &workers(&worker)).denied(&["pool \"payments\""]);
    webhook.create("ml", &workers(&trespasser())).denied(&["control-plane nodes"]);
    worker["metadata"]["labels"]["ray.io/group"] = "small".into();
    webhook.create("ml", &workers(&worker)).denied(&["pool \"payments\""]);
}

#[test]
fn a_rule_for_users_counts_only_if_it_may_name_the_operator() {
    let allowing = |rule| {
        with_policy(&format!("controlPlane: {{allow: [{rule}]}}"))
            .create("ml", &ray_cluster(&trespasser(), &[]))
    };
    allowing("{users: ['system:serviceaccount:ray:operator']}").warned(&[MAY_BE_DENIED]);
    allowing("{groups: [tenants]}").denied(&["control-plane nodes"]);
}

#[test]
fn a_queue_may_add_selectors_and_a_missing_fact_proves_nothing() {
    let mut queued = ray_cluster(&trespasser(), &[]);
    queued["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "gpu"});
    cluster().create("shop", &queued).warned(&[MAY_BE_DENIED]);
    cluster()
        .create("shop", &ray_cluster(&pod(&["nodeName: unborn"]), &[]))
        .warned(&[MAY_BE_DENIED, "unborn"]);
}

#[test]
fn the_policy_adds_kinds_whose_paths_end_at_a_template_or_a_pod_spec() {
    cluster().create("shop", &trainer(&trespasser())).untouched();
    let webhook = with_policy(TRAINERS);
    webhook
        .create("shop", &trainer(&trespasser()))
        .denied(&["spec.workers[0].template.spec.tolerations[0]"]);
    let helpers = json!({"count": 2, "a\nb": trespasser()["spec"]});
    webhook
        .create("shop", &custom("example.com/v2", "Trainer", "spec.helpers", &helpers))
        .denied(&["spec.helpers.a\\nb.tolerations[0]"]);
    webhook.create("", &trainer(&trespasser())).warned(&[MAY_BE_DENIED]);
}

#[test]
fn an_update_is_denied_only_for_a_template_that_it_changes() {
    let old = ray_cluster(&pod(&[]), &[pod(&[ONE_GPU]), trespasser()]);
    let updated = |change: Value| {
        let mut new = old.clone();
        json_patch::patch(&mut new, &serde_json::from_value::<json_patch::Patch>(change).unwrap())
            .unwrap();
        cluster().update("shop", &old, &new)
    };
    let add = |path: &str, value: Value| json!({"op": "add", "path": path, "value": value});
    let group = "/spec/workerGroupSpecs/1";
    for change in [
        add(&format!("{group}/replicas"), 1.into()),
        add("/spec/suspend", true.into()),
        json!({"op": "remove", "path": "/spec/workerGroupSpecs/0"}),
        add("/spec/headGroupSpec/template/spec/nodeSelector", json!({"zone": "a"})),
        // What an operator's typed client adds when it removes a finalizer.
        add(&format!("{group}/template/spec/containers/0/resources"), json!({})),
    ] {
        updated(json!([change])).warned(&["New pods will be denied"]);
    }
    let moved = add(&format!("{group}/template/spec/nodeSelector"), json!({"zone": "a"}));
    updated(json!([moved])).denied(&["spec.workerGroupSpecs[1]"]);
    updated(json!([moved, add("/metadata/deletionTimestamp", "2027-01-01T00:00:00Z".into())]))
        .untouched();
}

#[test]
fn what_cannot_be_read_is_admitted_and_does_not_hide_the_rest() {
    let ray = |spec: &str| custom("ray.io/v1", "RayCluster", "spec", &yaml(spec));
    for empty in ["{}", "null", "{headGroupSpec: {template: {}}, workerGroupSpecs: null}"] {
        cluster().create("shop", &ray(empty)).untouched();
    }
    for (spec, cause) in [
        ("[]", "spec is not an object"),
        ("{workerGroupSpecs: {a: b}}", "spec.workerGroupSpecs is not a list"),
        ("{headGroupSpec: {template: {spec: {tolerations: all}}}}", "is not a valid pod spec"),
    ] {
        cluster().create("shop", &ray(spec)).warned(&[cause, "was not checked"]);
    }
    cluster()
        .create("shop", &ray_cluster(&pod(&["tolerations: all"]), &[trespasser()]))
        .denied(&["spec.workerGroupSpecs[0]"]);
}

#[test]
fn templates_past_the_limit_are_left_to_their_pods() {
    let mut workers = vec![pod(&[]); MAX_TEMPLATES - 2];
    workers.push(trespasser());
    cluster().create("shop", &ray_cluster(&pod(&[]), &workers)).denied(&["[254].template"]);
    workers.insert(0, pod(&[]));
    cluster()
        .create("shop", &ray_cluster(&pod(&[]), &workers))
        .warned(&["limit of 256 pod templates"]);
}

#[test]
fn a_selector_that_comes_later_counts_on_any_workload_and_on_its_templates() {
    let queue = yaml("labels: {kueue.x-k8s.io/queue-name: gpu}");
    let topology = yaml("annotations: {alpha.jobset.sigs.k8s.io/exclusive-topology: rack}");
    let path = "spec.replicatedJobs[0].template.spec.template";
    let set = custom("jobset.x-k8s.io/v1alpha2", "JobSet", path, &template_of(&trespasser()));
    let built_in = |kind| workload(kind, &trespasser());
    let marked = |mut object: Value, pointer: &str, metadata: &Value| {
        json_patch::merge(object.pointer_mut(pointer).unwrap(), &json!({"metadata": metadata}));
        object
    };
    for (object, pointer) in [
        (built_in("Job"), ""),
        (built_in("Deployment"), "/spec/template"),
        (built_in("CronJob"), "/spec/jobTemplate"),
        (set.clone(), "/spec/replicatedJobs/0/template"),
        (set, "/spec/replicatedJobs/0/template/spec/template"),
    ] {
        for metadata in [&queue, &topology] {
            let object = marked(object.clone(), pointer, metadata);
            cluster().create("shop", &object).warned(&[MAY_BE_DENIED]);
        }
    }
    let suspended = marked(built_in("Job"), "", &queue);
    let mut admitted = suspended.clone();
    admitted["spec"]["template"]["spec"]["nodeSelector"] = json!({"zone": "a"});
    cluster().update("shop", &admitted, &suspended).warned(&[MAY_BE_DENIED]);
    cluster().create("shop", &marked(built_in("DaemonSet"), "", &queue)).denied(&["control-plane"]);
}

#[test]
fn argos_inline_templates_and_defaults_are_read() {
    let tolerant = tolerate(CONTROL_PLANE);
    let inline = format!("{{inline: {{container: {{image: a}}, {tolerant}}}}}");
    for (spec, path) in [
        (format!("templates: [{{steps: [[{inline}]]}}]"), "templates[0].steps[0][0].inline"),
        (
            format!("templates: [{{dag: {{tasks: [{inline}]}}}}]"),
            "templates[0].dag.tasks[0].inline",
        ),
        (
            format!("templates: [{{script: {{image: a}}}}]\ntemplateDefaults: {{{tolerant}}}"),
            "templateDefaults",
        ),
    ] {
        let workflow = custom("argoproj.io/v1alpha1", "Workflow", "spec", &yaml(&spec));
        cluster().create("shop", &workflow).warned(&[&format!("spec.{path}.tolerations[0]")]);
    }
}

#[test]
fn a_template_that_makes_no_pod_draws_a_warning() {
    let mut job =
        custom("ray.io/v1", "RayJob", "spec.submitterPodTemplate", &template_of(&trespasser()));
    cluster().create("shop", &job).denied(&["spec.submitterPodTemplate"]);
    job["spec"]["submissionMode"] = "HTTPMode".into();
    cluster().create("shop", &job).warned(&[MAY_BE_DENIED]);
    let mut ray = ray_cluster(&pod(&[]), &[trespasser()]);
    ray["spec"]["workerGroupSpecs"][0]["replicas"] = 0.into();
    cluster().create("shop", &ray).warned(&[MAY_BE_DENIED]);
    ray["spec"]["workerGroupSpecs"][0]["minReplicas"] = 1.into();
    cluster().create("shop", &ray).denied(&["spec.workerGroupSpecs[0]"]);
}
