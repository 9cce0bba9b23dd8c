//! Karpenter's NodePools.

use serde_json::{Value, json};

use super::objects::node;
use super::yaml;

/// A NodePool with the labels and taints that [`node`] reads from the description, and these fields of its
/// template's spec, in YAML's flow style.
pub fn node_pool(description: &str, fields: &str) -> Value {
    let mut node = node(description);
    node["metadata"]["labels"].as_object_mut().unwrap().remove("kubernetes.io/hostname");
    let mut spec = yaml(&format!("{{{fields}}}"));
    spec["taints"] = node["spec"]["taints"].take();
    json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": node["metadata"]["name"]},
        "spec": {"template": {"metadata": {"labels": node["metadata"]["labels"]}, "spec": spec}},
    })
}

/// The field that limits a NodePool to one of AWS's instance families.
pub fn family(name: &str) -> String {
    format!(
        "requirements: [{{key: karpenter.k8s.aws/instance-family, operator: In, values: [{name}]}}]"
    )
}
