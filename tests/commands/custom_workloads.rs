//! Custom workloads in `check`, `audit`, `explain`, `init` and `preview`.

use serde_json::{Value, json};

use super::{CONTROL_PLANE_NODE, GPU_POLICY};
use crate::support::command::{WorkDir, column, host, list, running, within};
use crate::support::custom_workloads::*;
use crate::support::objects::*;
use crate::support::{assert_mentions, yaml};

const CHECK: &str = "check --policy policy.yaml -";
const CLUSTER: &str = "--policy policy.yaml --snapshot cluster.json";

fn dir(objects: &[Value]) -> WorkDir {
    let nodes =
        [CONTROL_PLANE_NODE, "worker", "gpu-1 gpu=true gpu=true:NoSchedule +nvidia.com/gpu=3"];
    let objects = objects.iter().map(|object| within("default", object.clone()));
    WorkDir::with_policy(&format!("{GPU_POLICY}{TRAINERS}"))
        .with_snapshot(&Vec::from_iter(objects.chain(nodes.map(host))))
}

fn findings(objects: &[Value]) -> Value {
    dir(objects).run(&format!("audit {CLUSTER} -o json")).report()["findings"].take()
}

fn squatter() -> Value {
    pod(&[&tolerate("gpu")])
}

fn job_set(pod: &Value) -> Value {
    let path = "spec.replicatedJobs[0].template.spec.template";
    custom("jobset.x-k8s.io/v1alpha2", "JobSet", path, &template_of(pod))
}

#[test]
fn check_judges_each_template_and_counts_the_object_once() {
    let input = list(&[ray_cluster(&pod(&[]), &[pod(&[ONE_GPU]), squatter()]), trainer(&pod(&[]))]);
    assert_mentions(
        &dir(&[]).feed(CHECK, &input).exits(1),
        &[
            "RayCluster default/train, spec.workerGroupSpecs[0].template.spec: allowed, routed to gpu",
            "spec.workerGroupSpecs[1].template.spec: denied",
            "spec.workerGroupSpecs[1].template.spec.tolerations[0]",
            "2 objects: 1 allowed, 1 denied.",
        ],
    );
    let report = dir(&[]).feed(&format!("{CHECK} -o json"), &input).report();
    assert_eq!(
        column(&report["workloads"], "/verdict"),
        ["allowed", "allowed", "denied", "allowed"]
    );
    let last = &report["workloads"][3];
    assert_eq!(
        json!([last["group"], last["template"]]),
        json!(["example.com", "spec.workers[0].template.spec"])
    );
}

#[test]
fn check_names_the_field_of_a_template_that_it_cannot_read() {
    let broken = ray_cluster(&pod(&["nodeSelector: {gpu: true}"]), &[]);
    let no_list = custom("ray.io/v1", "RayCluster", "spec.workerGroupSpecs", &json!({"a": 1}));
    assert_mentions(
        &dir(&[])
            .feed(
                CHECK,
                list(&[broken, no_list, custom("ray.io/v1", "Rayjob", "spec", &json!({}))]),
            )
            .exits(1),
        &[
            "spec.headGroupSpec.template.spec.nodeSelector.gpu",
            "spec.workerGroupSpecs is not a list",
            "Use kind: RayJob",
        ],
    );
}

#[test]
fn check_finds_pod_specs_in_unknown_kinds_and_names_the_kinds_that_it_skips() {
    let unknown = |kind, path: &str, value: Value| custom("example.org/v1", kind, path, &value);
    let input = list(&[
        unknown("Simulation", "spec.stages[0].pod", template_of(&squatter())),
        unknown(
            "Pattern",
            "spec.match",
            yaml("{containers: [{image: '*', resources: {limits: {cpu: '?*'}}}]}"),
        ),
        unknown("Bundle", "objects[0]", within("elsewhere", squatter())),
        unknown("Echo", "status.template", template_of(&squatter())),
        unknown("Deep", &["a"; 17].join("."), squatter()["spec"].take()),
    ]);
    assert_mentions(
        &dir(&[]).feed(CHECK, input).exits(1),
        &[
            "spec.stages[0].pod.spec.tolerations[0]",
            "no pod spec: Deep, Echo.",
            "unreadable: spec.match in Pattern.example.org.",
            "does not know: Bundle.example.org, Simulation.example.org.",
            "Its pods may be denied: objects[0].spec.tolerations[0]",
        ],
    );
}

#[test]
fn audit_names_the_top_owner_and_the_path_in_it() {
    let set = job_set(&squatter());
    let job = controlled_by(&set, workload("Job", &squatter()));
    let found = findings(&[controlled_by(&job, running("default/a gpu-1", &[])), job, set]);
    assert_eq!(column(&found, "/kind"), ["misplaced", "denied"]);
    assert_eq!(column(&found, "/workload/kind"), ["JobSet", "JobSet"]);
    assert_mentions(
        column(&found, "/message")[1],
        &["spec.replicatedJobs[0].template.spec.template.spec.tolerations[0]"],
    );
}

#[test]
fn audit_judges_a_merged_template_by_what_was_made_from_it() {
    let service = custom(
        "serving.kserve.io/v1beta1",
        "InferenceService",
        "spec.predictor",
        &yaml(&tolerate("gpu")),
    );
    assert_eq!(column(&findings(std::slice::from_ref(&service)), "/kind"), ["undecided"]);
    let with = |pod: Value| {
        let deployment = controlled_by(&service, workload("Deployment", &pod));
        findings(&[
            controlled_by(&deployment, running("default/a", &[])),
            deployment,
            service.clone(),
        ])
    };
    assert_eq!(with(pod(&[ONE_GPU, &tolerate("gpu")])), json!([]));
    let found = with(squatter());
    assert_eq!(column(&found, "/workload/kind"), ["InferenceService"]);
    assert_mentions(
        column(&found, "/message")[0],
        &["Through Deployment default/deployment: ", "denied"],
    );
}

#[test]
fn audit_holds_each_pod_to_its_own_kind_of_replica_and_passes_over_finished_workloads() {
    let ray = ray_cluster(&pod(&[]), &[pod(&[ONE_GPU])]);
    let pods = [running("default/a gpu-1", &[ONE_GPU]), running("default/b worker", &[])];
    let [worker, head] = pods.map(|pod| controlled_by(&ray, pod));
    let mut done = job_set(&squatter());
    done["status"] = json!({"conditions": [{"type": "Completed", "status": "True"}]});
    assert_eq!(findings(&[ray, head, worker, done]), json!([]));
}

#[test]
fn an_owner_is_not_taken_for_the_built_in_kind_of_its_name() {
    let kruise =
        custom("apps.kruise.io/v1beta1", "StatefulSet", "spec.template", &template_of(&pod(&[])));
    let built_in = named("train", workload("StatefulSet", &pod(&[])));
    let dir = dir(&[controlled_by(&kruise, running("default/a gpu-1", &[])), kruise, built_in]);
    let report = dir.run(&format!("audit {CLUSTER}")).exits(1);
    assert_mentions(&report, &["StatefulSet.apps.kruise.io default/train"]);
    assert!(!report.contains("rollout restart"), "{report}");
}

#[test]
fn owners_are_followed_through_pods_and_out_of_loops() {
    let spark = custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", "spec", &json!({}));
    let driver = controlled_by(&spark, running("default/driver worker", &[]));
    let executor = controlled_by(&driver, running("default/executor gpu-1", &[]));
    let dir = dir(&[controlled_by(&driver, spark), driver, executor]);
    let report =
        dir.run("preview taint gpu-1 a:NoExecute --snapshot cluster.json -o json").report();
    assert_eq!(column(&report["evicted"], "/workload/kind"), ["SparkApplication"]);
}

#[test]
fn init_allows_what_a_custom_workload_needs() {
    let draft = dir(&[job_set(&squatter())]).run("init --snapshot cluster.json").ok();
    assert_mentions(
        &draft,
        &["{namespaces: [default], serviceAccounts: [default]}", "JobSet default/train"],
    );
}

#[test]
fn explain_places_each_template_of_a_manifest() {
    let mut ray = ray_cluster(&pod(&[]), &[pod(&[ONE_GPU])]);
    ray["spec"]["workerGroupSpecs"][0]["numOfHosts"] = 2.into();
    assert_mentions(
        &dir(&[]).feed(&format!("explain -f - {CLUSTER}"), ray).exits(1),
        &[
            "spec.headGroupSpec.template.spec: allowed",
            "1 of 1 replica fit",
            "routed to gpu",
            "3 of 4 replicas fit",
        ],
    );
    let group = json!({"size": 3, "leaderTemplate": template_of(&pod(&[])), "workerTemplate": template_of(&pod(&[]))});
    let set = custom(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        "spec",
        &json!({"replicas": 2, "leaderWorkerTemplate": group}),
    );
    let parts =
        dir(&[]).feed(&format!("explain -f - {CLUSTER} -o json"), set).json()["parts"].take();
    assert_eq!([&parts[0]["replicas"]["wanted"], &parts[1]["replicas"]["wanted"]], [2, 4]);
}

#[test]
fn explain_takes_a_live_workloads_pending_pods_or_else_its_templates() {
    let volcano = custom(
        "batch.volcano.sh/v1alpha1",
        "Job",
        "spec.tasks[0].template",
        &template_of(&squatter()),
    );
    let set = job_set(&pod(&[]));
    let job = controlled_by(&set, workload("Job", &pod(&[])));
    let dir = dir(&[
        controlled_by(&job, running("default/stuck", &[ONE_GPU])),
        job,
        set,
        volcano,
        trainer(&pod(&[])),
    ]);
    let explain = |target| dir.run(&format!("explain {target} {CLUSTER}"));
    assert_mentions(
        &explain("jobset/train").exits(1),
        &["Pod default/stuck", "0 of 1 replica fit"],
    );
    assert_mentions(
        &explain("jobs.batch.volcano.sh/train").exits(1),
        &["denied", "spec.tasks[0].template.spec.tolerations[0]"],
    );
    assert_mentions(&explain("trainer/train").ok(), &["1 on worker"]);
    explain("job/train").failed(&["there is no Job default/train"]);
    explain("rayjob/train").failed(&["there is no RayJob default/train"]);
    dir.run("explain trainer/train --snapshot cluster.json").failed(&["give --policy"]);
}

#[test]
fn the_commands_leave_a_queued_jobs_denial_to_its_pods() {
    let mut job = workload("Job", &squatter());
    job["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "gpu"});
    assert_mentions(&dir(&[]).feed(CHECK, &job).ok(), &["Its pods may be denied"]);
    assert_eq!(column(&findings(&[job]), "/kind"), ["undecided"]);
}

#[test]
fn explain_counts_min_replicas_and_says_what_it_does_not_know() {
    let explain = |object: Value| dir(&[]).feed(&format!("explain -f - {CLUSTER}"), object).ok();
    let service = custom(
        "serving.kserve.io/v1beta1",
        "InferenceService",
        "spec.predictor",
        &yaml("minReplicas: 3"),
    );
    let report = dir(&[service]).run(&format!("explain isvc/train {CLUSTER}")).ok();
    assert_mentions(&report, &["3 of 3 replicas fit, by what is modelled"]);
    let roles = yaml(
        "{nodeSelector: {kubernetes.io/hostname: worker}, driver: {cores: 1}, executor: {cores: 999}}",
    );
    let spark = custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", "spec", &roles);
    assert_mentions(
        &dir(&[]).feed(&format!("explain -f - {CLUSTER} -o json"), spark).report().to_string(),
        &["\"spec.driver\"", "\"spec.executor\"", "Spark's cores, memory"],
    );
    let report = explain(custom(
        "apps.kruise.io/v1alpha1",
        "DaemonSet",
        "spec.template",
        &template_of(&pod(&[])),
    ));
    assert!(report.contains("a pod for each node") && !report.contains("1 of 1"), "{report}");
}

#[test]
fn an_operators_pods_are_reported_together_and_not_taken_to_come_back() {
    let spark = custom("sparkoperator.k8s.io/v1beta2", "SparkApplication", "spec", &json!({}));
    let with = |fields: &[&str]| {
        let driver = controlled_by(&spark, running("default/driver gpu-1", fields));
        [controlled_by(&driver, running("default/executor gpu-1", fields)), driver, spark.clone()]
    };
    let found = findings(&with(&[]));
    assert_eq!(column(&found, "/kind"), ["misplaced"]);
    assert_mentions(column(&found, "/message")[0], &["It has 2 pods on gpu-1"]);
    let fixes = found[0]["fixes"].as_array().unwrap();
    assert!(fixes.iter().all(|fix| fix.get("command").is_none()), "{fixes:?}");
    let denied = findings(&with(&[&tolerate("gpu")])).to_string();
    assert_mentions(&denied, &["judged from Pod default/driver"]);
    let preview = "preview taint gpu-1 a:NoExecute --snapshot cluster.json -o json";
    let report = dir(&with(&[])).run(preview).report().to_string();
    assert_eq!(report.matches("up-to-operator").count(), 2, "{report}");
}

#[test]
fn check_only_warns_under_a_target_namespace_and_names_paths_that_match_nothing() {
    let spec = json!({"targetNamespace": "ml", "values": squatter()["spec"]});
    let release = custom("helm.toolkit.fluxcd.io/v2", "HelmRelease", "spec", &spec);
    assert_mentions(
        &dir(&[]).feed(CHECK, list(&[release, trainer(&pod(&[]))])).ok(),
        &[
            "may be denied: spec.values.tolerations[0]",
            "objects: spec.helpers.* in Trainer.example.com.",
        ],
    );
}
