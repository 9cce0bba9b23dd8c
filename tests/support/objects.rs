//! Kubernetes objects and reviews, from the few fields that a test cares about.

use serde_json::{Value, json};

use super::yaml;

pub const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
pub const ONE_GPU: &str =
    "containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: '1'}}}]";
pub const ZERO_GPUS: &str =
    "containers: [{name: main, image: app, resources: {limits: {nvidia.com/gpu: '0'}}}]";
pub const TOLERATE_ALL: &str = "tolerations: [{operator: Exists}]";
pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub const WORKLOAD_KINDS: [&str; 7] = [
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "ReplicaSet",
    "ReplicationController",
    "Job",
    "CronJob",
];

/// A pod with one container and these fields of a spec, in YAML's flow style.
pub fn pod(fields: &[&str]) -> Value {
    let mut spec = json!({"containers": [{"name": "main", "image": "app"}]});
    for (key, value) in yaml(&format!("{{{}}}", fields.join(", "))).as_object().unwrap() {
        spec[key] = value.clone();
    }
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "app", "labels": {"app": "app"}}, "spec": spec})
}

pub fn named(name: &str, mut object: Value) -> Value {
    object["metadata"]["name"] = name.into();
    object
}

pub fn tolerate(key: &str) -> String {
    format!("tolerations: [{{key: {key}, operator: Exists}}]")
}

/// Required node affinity with these terms.
pub fn terms(terms: &str) -> String {
    format!("affinity: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{terms}]}}}}}}")
}

/// Required node affinity with one term of these expressions.
pub fn require(expressions: &str) -> String {
    terms(&format!("{{matchExpressions: [{expressions}]}}"))
}

pub fn exclude(label: &str) -> String {
    require(&format!("{{key: {label}, operator: DoesNotExist}}"))
}

/// The affinity that the DaemonSet controller gives its pods.
pub fn pin(node: &str) -> String {
    terms(&format!("{{matchFields: [{{key: metadata.name, operator: In, values: [{node}]}}]}}"))
}

pub fn required_terms(pod: &Value) -> &Value {
    &pod["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
}

/// A workload of one replica of the pod, named after its kind.
pub fn workload(kind: &str, pod: &Value) -> Value {
    let name = kind.to_lowercase();
    let labels = json!({"app": name});
    let mut template = json!({"metadata": {"labels": labels}, "spec": pod["spec"]});
    if kind.ends_with("Job") {
        template["spec"]["restartPolicy"] = "Never".into();
    }
    let (version, spec) = match kind {
        "Job" => ("batch/v1", json!({"template": template})),
        "CronJob" => (
            "batch/v1",
            json!({"schedule": "@yearly", "jobTemplate": {"spec": {"template": template}}}),
        ),
        "ReplicationController" => ("v1", json!({"selector": labels, "template": template})),
        _ => ("apps/v1", json!({"selector": {"matchLabels": labels}, "template": template})),
    };
    json!({"apiVersion": version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Does to a DaemonSet what its denial says.
pub fn paste_advice(denial: &str, daemon_set: &mut Value) {
    let json_after = |words| {
        let (_, rest) = denial.split_once(words)?;
        serde_json::Deserializer::from_str(rest).into_iter::<Value>().next().map(Result::unwrap)
    };
    let spec = &mut daemon_set["spec"]["template"]["spec"];
    spec["affinity"]["nodeAffinity"] =
        json_after("spec.template.spec.affinity.nodeAffinity: ").expect(denial);
    if let Some(tolerations) = json_after("add to its tolerations: ") {
        spec["tolerations"] = tolerations;
    }
}

pub fn binding(pod: &str, node: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": pod}, "target": {"kind": "Node", "name": node}})
}

/// A node from `"NAME label=value key=value:Effect"`.
pub fn node(description: &str) -> Value {
    let mut words = description.split_whitespace();
    let name = words.next().unwrap();
    let (mut labels, mut taints) = (json!({"kubernetes.io/hostname": name}), Vec::new());
    for word in words {
        let (pair, effect) = word.split_once(':').unzip();
        let pair = pair.unwrap_or(word);
        let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
        match effect {
            Some(effect) => taints.push(json!({"key": key, "value": value, "effect": effect})),
            None => labels[key] = value.into(),
        }
    }
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}})
}

/// A tenant's CREATE, or with an old object its UPDATE.
pub fn review(namespace: &str, object: &Value, old: Option<&Value>) -> Value {
    let (group, version) =
        object["apiVersion"].as_str().unwrap().split_once('/').unwrap_or(("", "v1"));
    let resource = object["kind"].as_str().unwrap().to_lowercase() + "s";
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": {
        "uid": "review-1",
        "kind": {"group": group, "version": version, "kind": object["kind"]},
        "resource": {"group": group, "version": version, "resource": resource},
        "namespace": namespace,
        "operation": if old.is_some() { "UPDATE" } else { "CREATE" },
        "userInfo": {"username": "tenant", "groups": ["tenants"]},
        "object": object,
        "oldObject": old,
    }})
}
