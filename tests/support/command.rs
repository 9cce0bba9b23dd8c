//! The command line, run in a folder of its own.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::local_cluster::{CommandOutput, LocalCluster};
use super::objects::{named, node, pod};
use super::policy_text;
use super::process::poolguard;

pub struct WorkDir(pub TempDir);

impl WorkDir {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// With `policy.yaml`, from what follows a policy's header.
    pub fn with_policy(body: &str) -> Self {
        Self::new().with("policy.yaml", policy_text(body))
    }

    pub fn with(self, name: &str, contents: impl AsRef<[u8]>) -> Self {
        self.write(name, contents);
        self
    }

    /// With `cluster.json`.
    pub fn with_snapshot(self, objects: &[Value]) -> Self {
        self.with("cluster.json", list(objects).to_string())
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    pub fn run(&self, arguments: &str) -> CommandOutput {
        self.feed(arguments, "")
    }

    pub fn feed(&self, arguments: &str, input: impl ToString) -> CommandOutput {
        run_in(self.0.path(), arguments, &input.to_string())
    }

    /// Runs against a real cluster, as its admin.
    pub fn ask(
        &self,
        cluster: &LocalCluster,
        arguments: &str,
        input: impl ToString,
    ) -> CommandOutput {
        self.feed(&format!("{arguments} --kubeconfig {}", cluster.kubeconfig.display()), input)
    }
}

pub fn run_in(folder: &Path, arguments: &str, input: &str) -> CommandOutput {
    CommandOutput::of(poolguard(folder).args(shlex::split(arguments).unwrap()), input)
}

pub fn list(objects: &[Value]) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": objects})
}

pub fn within(namespace: &str, mut object: Value) -> Value {
    object["metadata"]["namespace"] = namespace.into();
    object
}

pub fn namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

/// A node as [`node`] describes it, with 4 CPUs, room for 110 pods, and each `+resource=amount`.
pub fn host(description: &str) -> Value {
    let (extras, words): (Vec<_>, Vec<_>) =
        description.split_whitespace().partition(|word| word.starts_with('+'));
    let (mut host, mut room) =
        (node(&words.join(" ")), json!({"cpu": "4", "memory": "16Gi", "pods": "110"}));
    for (resource, amount) in extras.iter().filter_map(|extra| extra[1..].split_once('=')) {
        room[resource] = amount.into();
    }
    host["status"] = json!({"capacity": room, "allocatable": room});
    host
}

/// A bare pod from `"NAMESPACE/NAME NODE"`.
pub fn running(place: &str, fields: &[&str]) -> Value {
    let (namespace, rest) = place.split_once('/').unwrap();
    let (name, node) = rest.split_once(' ').unwrap_or((rest, ""));
    let mut pod = within(namespace, named(name, pod(fields)));
    pod["spec"]["nodeName"] = node.into();
    pod
}

pub fn owned_by(kind: &str, name: &str, mut pod: Value) -> Value {
    pod["metadata"]["ownerReferences"] = json!([{"kind": kind, "name": name, "controller": true}]);
    pod
}

/// The mirror of a static pod.
pub fn mirrored(mut pod: Value) -> Value {
    pod["metadata"]["annotations"]["kubernetes.io/config.mirror"] = "hash".into();
    let node = pod["spec"]["nodeName"].as_str().unwrap().to_owned();
    owned_by("Node", &node, pod)
}

/// The given field of each item.
pub fn column<'v>(items: &'v Value, pointer: &str) -> Vec<&'v str> {
    let field = |item: &'v Value| item.pointer(pointer).and_then(Value::as_str).unwrap_or("-");
    items.as_array().unwrap().iter().map(field).collect()
}

/// The report that a page of pools is drawn from.
pub fn report_in(page: &str) -> Value {
    let (_, rest) =
        page.split_once(r#"type="application/json">"#).unwrap_or_else(|| panic!("{page}"));
    serde_json::from_str(rest.split("</script>").next().unwrap()).unwrap()
}
