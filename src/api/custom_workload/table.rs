//! The custom kinds that are known without being listed in a policy. `docs/ml-platforms.md` has the
//! same rows.

use super::OperatorChanges::{Anything, Labels, ServiceAccount, UnsetServiceAccount};
use super::PodAssembly::{
    ArgoTemplate, ForEachNode, LeaderWorkerSetWorker, Plain, RaySubmitter, ServingComponent,
    SparkRole, Subset, TrainJob,
};
use super::{CustomKind, OperatorChanges, PodAssembly, TemplateLocation};

/// A path below the row's root, with how it is laid out and what the operator changes.
type Location = (&'static str, PodAssembly, OperatorChanges);
/// The group, the kind, its plural, the root of its paths, and its templates.
type Row = (&'static str, &'static str, &'static str, &'static str, &'static [Location]);

const TEMPLATE: &[Location] = &[("template", Plain, Labels)];
/// Its pods are judged one by one, by the node that each is pinned to.
const TEMPLATE_FOR_EACH_NODE: &[Location] = &[("template", ForEachNode, Anything)];
const REPLICA_SPECS: &[Location] = &[("*.template", Plain, Labels)];
/// With autoscaling, the head runs as a service account that is named after the cluster.
const RAY_CLUSTER: &[Location] = &[
    ("headGroupSpec.template", Plain, UnsetServiceAccount),
    ("workerGroupSpecs[*].template", Plain, Labels),
];
const RAY_JOB: &[Location] = &[
    ("rayClusterSpec.headGroupSpec.template", Plain, UnsetServiceAccount),
    ("rayClusterSpec.workerGroupSpecs[*].template", Plain, Labels),
    ("submitterPodTemplate", RaySubmitter, Labels),
];
const LEADER_WORKER_SET: &[Location] =
    &[("leaderTemplate", Plain, Labels), ("workerTemplate", LeaderWorkerSetWorker, Labels)];
/// Some versions of the operator give the launcher a service account of its own.
const MPI_JOB: &[Location] =
    &[("Launcher.template", Plain, ServiceAccount), ("Worker.template", Plain, Labels)];
/// The field for overrides has had three names.
const TRAIN_JOB: &[Location] = &[
    (
        "runtimePatches[*].trainingRuntimeSpec.template.spec.replicatedJobs[*].template.spec.template",
        TrainJob,
        Anything,
    ),
    ("podTemplateOverrides[*]", TrainJob, Anything),
    ("podSpecOverrides[*]", TrainJob, Anything),
    ("trainer", TrainJob, Anything),
];
const TRAINING_RUNTIME: &[Location] =
    &[("template.spec.replicatedJobs[*].template.spec.template", Plain, Anything)];
const INFERENCE_SERVICE: &[Location] = &[
    ("predictor", ServingComponent, Anything),
    ("predictor.workerSpec", ServingComponent, Anything),
    ("transformer", ServingComponent, Anything),
    ("explainer", ServingComponent, Anything),
];
const LLM_INFERENCE_SERVICE: &[Location] = &[
    ("template", Plain, Anything),
    ("worker", Plain, Anything),
    ("prefill.template", Plain, Anything),
    ("prefill.worker", Plain, Anything),
    ("router.scheduler.template", Plain, Anything),
];
const SERVING_RUNTIME: &[Location] = &[("", Plain, Anything), ("workerSpec", Plain, Anything)];
const SPARK: &[Location] = &[("driver", SparkRole, Anything), ("executor", SparkRole, Anything)];
const WORKFLOW: &[Location] = &[
    ("templates[*]", ArgoTemplate, Anything),
    ("templates[*].steps[*][*].inline", ArgoTemplate, Anything),
    ("templates[*].dag.tasks[*].inline", ArgoTemplate, Anything),
    ("", ArgoTemplate, Anything),
];
const SPARK_CONNECT: &[Location] =
    &[("server", SparkRole, Anything), ("executor", SparkRole, Anything)];
const UNITED_DEPLOYMENT: &[Location] =
    &[("template.*.spec.template", Plain, Anything), ("topology.subsets[*]", Subset, Anything)];
const ADVANCED_CRON_JOB: &[Location] = &[
    ("jobTemplate.spec.template", Plain, Labels),
    ("broadcastJobTemplate.spec.template", ForEachNode, Anything),
];

#[rustfmt::skip]
const ROWS: &[Row] = &[
    ("ray.io", "RayCluster", "rayclusters", "spec", RAY_CLUSTER),
    ("ray.io", "RayJob", "rayjobs", "spec", RAY_JOB),
    ("ray.io", "RayCronJob", "raycronjobs", "spec.jobTemplate", RAY_JOB),
    ("ray.io", "RayService", "rayservices", "spec.rayClusterConfig", RAY_CLUSTER),
    ("jobset.x-k8s.io", "JobSet", "jobsets", "spec.replicatedJobs[*].template.spec", TEMPLATE),
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "leaderworkersets", "spec.leaderWorkerTemplate", LEADER_WORKER_SET),
    ("kubeflow.org", "PyTorchJob", "pytorchjobs", "spec.pytorchReplicaSpecs", REPLICA_SPECS),
    ("kubeflow.org", "TFJob", "tfjobs", "spec.tfReplicaSpecs", REPLICA_SPECS),
    ("kubeflow.org", "XGBoostJob", "xgboostjobs", "spec.xgbReplicaSpecs", REPLICA_SPECS),
    ("kubeflow.org", "PaddleJob", "paddlejobs", "spec.paddleReplicaSpecs", REPLICA_SPECS),
    ("kubeflow.org", "JAXJob", "jaxjobs", "spec.jaxReplicaSpecs", REPLICA_SPECS),
    ("kubeflow.org", "MXJob", "mxjobs", "spec.mxReplicaSpecs", REPLICA_SPECS),
    ("kubeflow.org", "MPIJob", "mpijobs", "spec.mpiReplicaSpecs", MPI_JOB),
    ("kubeflow.org", "Notebook", "notebooks", "spec", &[("template", Plain, ServiceAccount)]),
    ("trainer.kubeflow.org", "TrainJob", "trainjobs", "spec", TRAIN_JOB),
    ("trainer.kubeflow.org", "TrainingRuntime", "trainingruntimes", "spec", TRAINING_RUNTIME),
    ("trainer.kubeflow.org", "ClusterTrainingRuntime", "clustertrainingruntimes", "spec", TRAINING_RUNTIME),
    ("serving.kserve.io", "InferenceService", "inferenceservices", "spec", INFERENCE_SERVICE),
    ("serving.kserve.io", "LLMInferenceService", "llminferenceservices", "spec", LLM_INFERENCE_SERVICE),
    ("serving.kserve.io", "LLMInferenceServiceConfig", "llminferenceserviceconfigs", "spec", LLM_INFERENCE_SERVICE),
    ("serving.kserve.io", "ServingRuntime", "servingruntimes", "spec", SERVING_RUNTIME),
    ("serving.kserve.io", "ClusterServingRuntime", "clusterservingruntimes", "spec", SERVING_RUNTIME),
    ("batch.volcano.sh", "Job", "jobs", "spec.tasks[*]", TEMPLATE),
    ("batch.volcano.sh", "CronJob", "cronjobs", "spec.jobTemplate.spec.tasks[*]", TEMPLATE),
    ("sparkoperator.k8s.io", "SparkConnect", "sparkconnects", "spec", SPARK_CONNECT),
    ("sparkoperator.k8s.io", "SparkApplication", "sparkapplications", "spec", SPARK),
    ("sparkoperator.k8s.io", "ScheduledSparkApplication", "scheduledsparkapplications", "spec.template", SPARK),
    ("argoproj.io", "Rollout", "rollouts", "spec", TEMPLATE),
    ("argoproj.io", "Workflow", "workflows", "spec", WORKFLOW),
    ("argoproj.io", "WorkflowTemplate", "workflowtemplates", "spec", WORKFLOW),
    ("argoproj.io", "ClusterWorkflowTemplate", "clusterworkflowtemplates", "spec", WORKFLOW),
    ("argoproj.io", "CronWorkflow", "cronworkflows", "spec.workflowSpec", WORKFLOW),
    ("keda.sh", "ScaledJob", "scaledjobs", "spec.jobTargetRef", TEMPLATE),
    ("apps.kruise.io", "CloneSet", "clonesets", "spec", TEMPLATE),
    ("apps.kruise.io", "StatefulSet", "statefulsets", "spec", TEMPLATE),
    ("apps.kruise.io", "DaemonSet", "daemonsets", "spec", TEMPLATE_FOR_EACH_NODE),
    ("apps.kruise.io", "BroadcastJob", "broadcastjobs", "spec", TEMPLATE_FOR_EACH_NODE),
    ("apps.kruise.io", "AdvancedCronJob", "advancedcronjobs", "spec.template", ADVANCED_CRON_JOB),
    ("apps.kruise.io", "UnitedDeployment", "uniteddeployments", "spec", UNITED_DEPLOYMENT),
    ("serving.knative.dev", "Service", "services", "spec", TEMPLATE),
    ("serving.knative.dev", "Configuration", "configurations", "spec", TEMPLATE),
    // Its pods' owners lead through it to the Service.
    ("serving.knative.dev", "Revision", "revisions", "spec", &[]),
    ("apps.openshift.io", "DeploymentConfig", "deploymentconfigs", "spec", TEMPLATE),
];

pub fn kinds() -> impl Iterator<Item = CustomKind> {
    ROWS.iter().map(|&(group, kind, plural, root, locations)| {
        let location = |&(below, layout, changes): &Location| {
            let path = format!("{root}.{below}").trim_end_matches('.').parse().ok()?;
            Some(TemplateLocation { path, layout, changes })
        };
        CustomKind::at(group, kind, plural, locations.iter().filter_map(location).collect())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_parses() {
        for (kind, (.., locations)) in kinds().zip(ROWS) {
            assert_eq!(kind.paths().count(), locations.len(), "{}", kind.kind);
        }
    }
}
