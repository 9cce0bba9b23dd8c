//! Custom workloads, with a pod wherever their operators look for one.

use serde_json::{Value, json};

/// Each kind whose operator copies a template, with the path to one that it adds only labels to.
pub const COPIED: [(&str, &str, &str); 22] = [
    ("ray.io/v1", "RayCronJob", "spec.jobTemplate.rayClusterSpec.workerGroupSpecs[0].template"),
    ("batch.volcano.sh/v1alpha1", "CronJob", "spec.jobTemplate.spec.tasks[0].template"),
    ("ray.io/v1", "RayCluster", "spec.workerGroupSpecs[0].template"),
    ("ray.io/v1", "RayJob", "spec.rayClusterSpec.workerGroupSpecs[0].template"),
    ("ray.io/v1alpha1", "RayService", "spec.rayClusterConfig.workerGroupSpecs[0].template"),
    ("jobset.x-k8s.io/v1alpha2", "JobSet", "spec.replicatedJobs[0].template.spec.template"),
    ("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "spec.leaderWorkerTemplate.workerTemplate"),
    ("kubeflow.org/v1", "PyTorchJob", "spec.pytorchReplicaSpecs.Worker.template"),
    ("kubeflow.org/v1", "TFJob", "spec.tfReplicaSpecs.PS.template"),
    ("kubeflow.org/v1", "XGBoostJob", "spec.xgbReplicaSpecs.Master.template"),
    ("kubeflow.org/v1", "PaddleJob", "spec.paddleReplicaSpecs.Worker.template"),
    ("kubeflow.org/v1", "JAXJob", "spec.jaxReplicaSpecs.Worker.template"),
    ("kubeflow.org/v1", "MXJob", "spec.mxReplicaSpecs.Server.template"),
    ("kubeflow.org/v2beta1", "MPIJob", "spec.mpiReplicaSpecs.Worker.template"),
    ("kubeflow.org/v1", "Notebook", "spec.template"),
    ("batch.volcano.sh/v1alpha1", "Job", "spec.tasks[0].template"),
    ("argoproj.io/v1alpha1", "Rollout", "spec.template"),
    ("keda.sh/v1alpha1", "ScaledJob", "spec.jobTargetRef.template"),
    ("apps.kruise.io/v1alpha1", "CloneSet", "spec.template"),
    ("apps.kruise.io/v1alpha1", "AdvancedCronJob", "spec.template.jobTemplate.spec.template"),
    ("serving.knative.dev/v1", "Service", "spec.template"),
    ("apps.openshift.io/v1", "DeploymentConfig", "spec.template"),
];

/// Each kind whose operator may change anything, with a path at which it takes `tolerations`.
pub const MERGED: [(&str, &str, &str); 19] = [
    ("serving.kserve.io/v1alpha1", "LLMInferenceService", "spec.router.scheduler.template"),
    ("serving.kserve.io/v1alpha1", "LLMInferenceServiceConfig", "spec.template"),
    ("sparkoperator.k8s.io/v1alpha1", "SparkConnect", "spec.server.template.spec"),
    ("apps.kruise.io/v1alpha1", "UnitedDeployment", "spec.topology.subsets[0]"),
    ("argoproj.io/v1alpha1", "Workflow", "spec.templateDefaults"),
    ("trainer.kubeflow.org/v1alpha1", "TrainJob", "spec.podSpecOverrides[0]"),
    ("trainer.kubeflow.org/v1alpha1", "TrainJob", "spec.podTemplateOverrides[0].spec"),
    (
        "trainer.kubeflow.org/v1alpha1",
        "TrainJob",
        "spec.runtimePatches[0].trainingRuntimeSpec.template.spec.replicatedJobs[0].template.spec.template.spec",
    ),
    (
        "trainer.kubeflow.org/v1alpha1",
        "TrainingRuntime",
        "spec.template.spec.replicatedJobs[0].template.spec.template.spec",
    ),
    ("serving.kserve.io/v1beta1", "InferenceService", "spec.predictor"),
    ("serving.kserve.io/v1alpha1", "LLMInferenceService", "spec.prefill.worker"),
    ("serving.kserve.io/v1alpha1", "ServingRuntime", "spec"),
    ("sparkoperator.k8s.io/v1beta2", "SparkApplication", "spec.executor"),
    ("sparkoperator.k8s.io/v1beta2", "SparkApplication", "spec.driver.template.spec"),
    ("sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication", "spec.template.driver"),
    ("argoproj.io/v1alpha1", "Workflow", "spec"),
    ("argoproj.io/v1alpha1", "CronWorkflow", "spec.workflowSpec"),
    ("apps.kruise.io/v1alpha1", "DaemonSet", "spec.template.spec"),
    (
        "apps.kruise.io/v1alpha1",
        "UnitedDeployment",
        "spec.template.cloneSetTemplate.spec.template.spec",
    ),
];

pub const TRAINERS: &str = "
workloads:
- {group: example.com, kind: Trainer, resource: trainers, templates: ['spec.workers[*].template', spec.helpers.*]}
";

/// An object named `train` with the value at the path, whose lists have one item.
pub fn custom(api_version: &str, kind: &str, path: &str, value: &Value) -> Value {
    let wrap = |inner: Value, step: &str| match step.strip_suffix("[0]") {
        Some(field) => json!({field: [inner]}),
        None => json!({step: inner}),
    };
    let mut object = path.rsplit('.').fold(value.clone(), wrap);
    let header = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "train"}});
    json_patch::merge(&mut object, &header);
    object
}

pub fn template_of(pod: &Value) -> Value {
    json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]})
}

/// With two replicas in each group of workers.
pub fn ray_cluster(head: &Value, workers: &[Value]) -> Value {
    let group = |pod| json!({"replicas": 2, "template": template_of(pod)});
    let spec = json!({
        "headGroupSpec": {"template": template_of(head)},
        "workerGroupSpecs": Vec::from_iter(workers.iter().map(group)),
    });
    custom("ray.io/v1", "RayCluster", "spec", &spec)
}

/// Of the kind that [`TRAINERS`] lists.
pub fn trainer(pod: &Value) -> Value {
    custom("example.com/v1", "Trainer", "spec.workers[0].template", &template_of(pod))
}

pub fn controlled_by(owner: &Value, mut object: Value) -> Value {
    object["metadata"]["ownerReferences"] = json!([{
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "controller": true,
    }]);
    object
}

/// A definition that takes any field. The first version is the stored one.
pub fn definition(group: &str, kind: &str, scope: &str, versions: &[&str]) -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let version = |name| json!({"name": name, "served": true, "storage": name == &versions[0], "schema": schema});
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {"group": group, "scope": scope, "names": {"kind": kind, "plural": plural}, "versions": Vec::from_iter(versions.iter().map(version))},
    })
}
