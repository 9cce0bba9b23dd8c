//! How an operator makes a pod from the object at a path. Most copy a template. The others keep
//! `tolerations` and `nodeSelector` beside fields of their own, and those are put together here.

use std::borrow::Cow;

use itertools::Itertools;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::template_path::{JsonObject, items};
use super::{OperatorChanges, PodTemplate, UnknownPart, late_selector};

/// The fields that decide where a pod may run, the most telling first.
const PLACEMENT_FIELDS: [&str; 4] = ["tolerations", "nodeSelector", "affinity", "runtimeClassName"];
/// The other fields that these operators share with a pod's spec.
const OTHER_FIELDS: [&str; 7] = [
    "serviceAccountName",
    "serviceAccount",
    "resourceClaims",
    "initContainers",
    "schedulerName",
    "schedulingGates",
    "topologySpreadConstraints",
];
/// On the way to a template, each of these multiplies its pods, as `replicas` does.
const COUNT_FIELDS: [&str; 4] = ["parallelism", "numOfHosts", "instances", "numNodes"];
/// An Argo template with none of these makes no pod.
const ARGO_POD_FIELDS: [&str; 5] = ["container", "script", "containerSet", "resource", "data"];
/// In a KServe component, each of these is a container.
const MODEL_SERVERS: [&str; 11] = [
    "model",
    "huggingface",
    "pytorch",
    "tensorflow",
    "triton",
    "onnx",
    "sklearn",
    "xgboost",
    "lightgbm",
    "pmml",
    "paddle",
];

#[derive(Clone, Copy, Debug)]
pub enum PodAssembly {
    /// A pod template, or a pod spec.
    Plain,
    /// A template for one pod on each node.
    ForEachNode,
    /// A RayJob's template for the Job that submits it, which only one mode uses.
    RaySubmitter,
    /// A UnitedDeployment's subset, which adds tolerations and a node selector term to its template.
    Subset,
    /// A template for each pod of a group but its leader, unless the leader has none.
    LeaderWorkerSetWorker,
    /// A listed or inline template, which inherits from its workflow, or a workflow with none.
    ArgoTemplate,
    /// `driver` or `executor`, which may hold a template, and inherits the application's selector.
    SparkRole,
    /// A pod spec with a model server as one more container.
    ServingComponent,
    /// An override of the runtime's template, or `trainer` where there is none.
    TrainJob,
}

impl PodAssembly {
    /// `None` if the object makes no pod. `is_first` says that no template was found before it.
    pub fn template<'a>(
        self,
        object: &JsonObject<'a, '_>,
        changes: OperatorChanges,
        is_first: bool,
    ) -> Option<PodTemplate<'a>> {
        let (parts, replicas) = (self.parts(object, is_first)?, self.replicas(object));
        let PodParts { spec_path, labels, spec } = parts;
        // The root is looked at once, for all of its templates.
        let mut below_root = object.ancestors().filter(|above| above.parent.is_some());
        let is_open = replicas == 0 || below_root.any(late_selector::is_marked);
        let unknown_part = match self {
            Self::SparkRole => Some(UnknownPart::SparkResources),
            Self::ForEachNode => Some(UnknownPart::Nodes),
            _ => (changes == OperatorChanges::Anything).then_some(UnknownPart::OperatorSettings),
        };
        let is_inherited = !spec_path.starts_with(&object.path);
        let path = if is_inherited { &object.path } else { &spec_path }.clone();
        let changes = if is_open { OperatorChanges::Anything } else { changes };
        Some(PodTemplate { path, spec_path, labels, spec, replicas, changes, unknown_part })
    }

    fn parts<'a>(self, object: &JsonObject<'a, '_>, is_first: bool) -> Option<PodParts<'a>> {
        match self {
            Self::Plain | Self::ForEachNode | Self::RaySubmitter | Self::LeaderWorkerSetWorker => {
                plain(object)
            }
            Self::Subset => subset(object),
            Self::ArgoTemplate => argo_template(object, is_first),
            Self::SparkRole => spark_role(object),
            Self::ServingComponent => {
                let servers = MODEL_SERVERS.iter().filter_map(|name| object.get(name));
                Some(assemble(&[object], object.get("labels"), servers.map(as_text)))
            }
            Self::TrainJob => train_job(object, is_first),
        }
    }

    fn replicas(self, object: &JsonObject<'_, '_>) -> u32 {
        let count_in = |object: &JsonObject<'_, '_>| {
            let counts = COUNT_FIELDS.iter().filter_map(|field| object.parse(field));
            let count = counts.fold(1, u32::saturating_mul);
            let replicas = object.parse("replicas").unwrap_or(1u32);
            count.saturating_mul(replicas.max(object.parse("minReplicas").unwrap_or(0)))
        };
        match (self, object.parent) {
            // A workflow's `parallelism` is a limit on all of its steps.
            (Self::ArgoTemplate, _) => 1,
            (Self::Subset, _) => count_in(object),
            (Self::RaySubmitter, Some(job)) => {
                let mode = job.get("submissionMode").map(RawValue::get);
                u32::from(mode.is_none_or(|mode| mode == r#""K8sJobMode""#))
            }
            (Self::LeaderWorkerSetWorker, Some(group)) => {
                let leaders = u32::from(group.get("leaderTemplate").is_some());
                let workers = group.parse("size").unwrap_or(1u32).saturating_sub(leaders);
                Self::Plain.replicas(object).saturating_mul(workers)
            }
            _ => object.ancestors().map(count_in).fold(1, u32::saturating_mul),
        }
    }
}

struct PodParts<'a> {
    spec_path: String,
    labels: Option<&'a RawValue>,
    spec: Cow<'a, str>,
}

fn plain<'a>(object: &JsonObject<'a, '_>) -> Option<PodParts<'a>> {
    if let Some(spec) = object.get("spec") {
        let (spec_path, labels) = (object.path_to("spec"), labels_of(object));
        return Some(PodParts { spec_path, labels, spec: as_text(spec) });
    }
    if object.get("containers").is_none() && !is_placed(object) {
        return None;
    }
    let template = object.parent.filter(|_| object.path.ends_with(".spec"));
    Some(PodParts {
        spec_path: object.path.clone(),
        labels: template.map_or_else(|| object.get("labels"), labels_of),
        spec: object.json.into(),
    })
}

fn argo_template<'a>(object: &JsonObject<'a, '_>, is_first: bool) -> Option<PodParts<'a>> {
    if !object.path.ends_with(']') && !object.path.ends_with(".inline") {
        // Its steps come from a WorkflowTemplate, and inherit from it all the same.
        let defaults = object.child("templateDefaults");
        let layers = defaults.iter().chain([object]).collect_vec();
        let counts = is_first && layers.iter().copied().any(is_placed);
        return counts.then(|| assemble(&layers, None, []));
    }
    ARGO_POD_FIELDS.iter().find_map(|field| object.get(field))?;
    let set = object.child("containerSet");
    let lists = [set.and_then(|set| set.get("containers")), object.get("sidecars")];
    let containers = [object.get("container"), object.get("script")].into_iter().flatten();
    let containers = containers.chain(lists.into_iter().flatten().filter_map(items).flatten());
    let workflow =
        object.ancestors().filter(|above| above.fields.contains_key("templates")).last()?;
    let defaults = workflow.child("templateDefaults");
    let layers =
        [Some(object), defaults.as_ref(), Some(workflow)].into_iter().flatten().collect_vec();
    Some(assemble(&layers, labels_of(object), containers.map(as_text)))
}

fn subset<'a>(subset: &JsonObject<'a, '_>) -> Option<PodParts<'a>> {
    subset.get("tolerations")?;
    let kinds = subset.parent?.parent?.child("template");
    let workload =
        kinds.as_ref().and_then(|kinds| kinds.fields.keys().find_map(|kind| kinds.child(kind)));
    let workload_spec = workload.as_ref().and_then(|workload| workload.child("spec"));
    let template = workload_spec.as_ref().and_then(|spec| spec.child("template"));
    let spec = template.as_ref().and_then(|template| template.child("spec"));
    let layers = [subset].into_iter().chain(&spec).collect_vec();
    let mut parts = assemble(&layers, template.as_ref().and_then(labels_of), []);
    if let Some(term) = subset.get("nodeSelectorTerm")
        && layers.iter().all(|layer| layer.get("affinity").is_none())
    {
        let required = format!(
            r#""requiredDuringSchedulingIgnoredDuringExecution":{{"nodeSelectorTerms":[{term}]}}"#
        );
        parts
            .spec
            .to_mut()
            .insert_str(1, &format!(r#""affinity":{{"nodeAffinity":{{{required}}}}},"#));
    }
    Some(parts)
}

fn spark_role<'a>(role: &JsonObject<'a, '_>) -> Option<PodParts<'a>> {
    let template = role.child("template");
    let spec = template.as_ref().and_then(|template| template.child("spec"));
    let layers = [Some(role), role.parent, spec.as_ref()].into_iter().flatten().collect_vec();
    let gpu = role.child("gpu").and_then(|gpu| {
        let (name, quantity) = (gpu.parse::<String>("name")?, gpu.parse::<Value>("quantity")?);
        Some(json!({"resources": {"limits": {name: quantity}}}).to_string().into())
    });
    let labels = role.get("labels").or_else(|| labels_of(template.as_ref()?));
    Some(assemble(&layers, labels, gpu))
}

/// Which jobs are the trainer's is known only to the runtime, so each override gets its resources.
fn train_job<'a>(object: &JsonObject<'a, '_>, is_first: bool) -> Option<PodParts<'a>> {
    let trainer = object.ancestors().find(|above| above.path == "spec")?.child("trainer");
    let resources = trainer.and_then(|trainer| trainer.get("resourcesPerNode"));
    let inner = object.child("spec");
    let spec = inner.as_ref().unwrap_or(object);
    let is_trainer = object.path == "spec.trainer";
    let counts = if is_trainer { is_first && resources.is_some() } else { is_placed(spec) };
    let container = resources.map(|resources| format!(r#"{{"resources":{resources}}}"#).into());
    counts.then(|| assemble(&[spec], labels_of(object), container))
}

/// A pod with each field from the first layer that has it, and these further containers. Messages
/// name one path, so it is that of the layer which places the pod.
fn assemble<'a>(
    layers: &[&JsonObject<'a, '_>],
    labels: Option<&'a RawValue>,
    containers: impl IntoIterator<Item = Cow<'a, str>>,
) -> PodParts<'a> {
    let first_with = |field| layers.iter().find_map(|layer| Some((layer, layer.get(field)?)));
    let placing = PLACEMENT_FIELDS.into_iter().find_map(first_with).map(|(layer, _)| layer);
    let fields = PLACEMENT_FIELDS
        .into_iter()
        .chain(OTHER_FIELDS)
        .filter_map(|field| first_with(field).map(|(_, value)| format!(r#""{field}":{value},"#)));
    let listed = first_with("containers").and_then(|(_, list)| items(list)).unwrap_or_default();
    let containers = listed.into_iter().map(as_text).chain(containers).format(",");
    PodParts {
        spec_path: placing.or(layers.first()).map(|layer| layer.path.clone()).unwrap_or_default(),
        labels,
        spec: format!(r#"{{{}"containers":[{containers}]}}"#, fields.format("")).into(),
    }
}

fn is_placed(object: &JsonObject<'_, '_>) -> bool {
    PLACEMENT_FIELDS.iter().any(|field| object.get(field).is_some())
}

fn labels_of<'a>(template: &JsonObject<'a, '_>) -> Option<&'a RawValue> {
    template.child("metadata")?.get("labels")
}

fn as_text(value: &RawValue) -> Cow<'_, str> {
    value.get().into()
}
