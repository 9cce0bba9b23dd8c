//! A second, naive account of scheduling, over a world small enough to list every node.
//!
//! It shares no code with poolguard, so that the two cannot be wrong in the same way.

use itertools::iproduct;
use serde_json::{Value, json};

use crate::support::objects::required_terms;

pub const ROLES: [&str; 2] =
    ["node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master"];
pub const GPU: &str = "example.com/gpu";

/// Each stands for all the values that no generated selector or toleration tells apart from it.
const LABEL_VALUES: [Option<&str>; 5] = [None, Some("1"), Some("2"), Some("3"), Some("other")];
const TAINT_VALUES: [&str; 3] = ["", "x", "y"];

/// A generated policy, as JSON.
pub struct World<'a>(pub &'a Value);

impl World<'_> {
    pub fn pools(&self) -> &[Value] {
        list(&self.0["pools"])
    }

    /// Every node that carries the taints of exactly those pools and roles whose labels it has.
    pub fn nodes(&self) -> Vec<Value> {
        let tainted = |(labels, any_value): (Value, &str)| {
            let mut taints = role_taints(&labels);
            let pools = self.pools().iter().filter(|pool| selects(pool, &labels));
            taints.extend(pools.flat_map(|pool| taints_of(pool, any_value)));
            node(labels, taints)
        };
        let mut nodes: Vec<_> = iproduct!(label_sets(), TAINT_VALUES).map(tainted).collect();
        nodes.dedup();
        for (index, node) in nodes.iter_mut().enumerate() {
            node["metadata"]["name"] = format!("node-{index}").into();
        }
        nodes
    }

    /// Every node of one area with no taint but that area's.
    pub fn witnesses(&self, area: &str) -> Vec<Value> {
        let Some(pool) = self.pools().iter().find(|pool| pool["name"] == area) else {
            let roles = ["control-plane", "master", "controlplane", "etcd"]
                .map(|role| format!("node-role.kubernetes.io/{role}"));
            let with_role = |(mut labels, role, value, effect): (Value, String, &str, &str)| {
                labels[&role] = "".into();
                node(labels, vec![json!({"key": role, "value": value, "effect": effect})])
            };
            return iproduct!(label_sets(), roles, TAINT_VALUES, ["NoSchedule", "NoExecute"])
                .map(with_role)
                .collect();
        };
        let members = label_sets().into_iter().filter(|labels| selects(pool, labels));
        let tainted = |(labels, first, second)| {
            node(
                labels,
                taints_of(pool, first).take(1).chain(taints_of(pool, second).skip(1)).collect(),
            )
        };
        iproduct!(members, TAINT_VALUES, TAINT_VALUES).map(tainted).collect()
    }

    /// The areas that hold the node and do not let the pod in.
    pub fn forbidding(&self, namespace: &str, pod: &Value, node: &Value) -> Vec<&str> {
        let labels = &node["metadata"]["labels"];
        let is_reserved = |pool: &Value| {
            pool["onTrespass"] == "Fence" || list(&pool["taints"]).iter().any(blocks)
        };
        let pools = self.pools().iter().filter(|pool| {
            selects(pool, labels) && is_reserved(pool) && !welcomes(pool, namespace, pod)
        });
        let guards =
            !role_taints(labels).is_empty() && !welcomes(&self.0["controlPlane"], namespace, pod);
        pools
            .map(|pool| pool["name"].as_str().unwrap())
            .chain(guards.then_some("controlPlane"))
            .collect()
    }
}

pub fn routes(pool: &Value, namespace: &str, pod: &Value) -> bool {
    let wants_gpu = pod["spec"]["containers"][0]["resources"]["limits"][GPU] == "1";
    list(&pool["route"])
        .iter()
        .any(|rule| rule["namespaces"][0] == namespace || wants_gpu && rule["resources"][0] == GPU)
}

pub fn welcomes(area: &Value, namespace: &str, pod: &Value) -> bool {
    routes(area, namespace, pod)
        || list(&area["allow"]).iter().any(|rule| rule["namespaces"][0] == namespace)
}

pub fn selects(pool: &Value, labels: &Value) -> bool {
    list(&pool["nodes"]["matchExpressions"]).iter().all(|one| holds(one, labels))
}

/// Whether the pod can end up on the node.
pub fn fits(pod: &Value, node: &Value) -> bool {
    let (spec, labels) = (&pod["spec"], &node["metadata"]["labels"]);
    if spec["nodeName"].is_string() {
        return spec["nodeName"] == node["metadata"]["name"];
    }
    let matches = |term: &Value| {
        let (expressions, fields) = (list(&term["matchExpressions"]), list(&term["matchFields"]));
        expressions.len() + fields.len() > 0
            && expressions.iter().all(|one| holds(one, labels))
            && fields
                .iter()
                .all(|one| holds(one, &json!({"metadata.name": node["metadata"]["name"]})))
    };
    let terms = list(required_terms(pod));
    let mut taints = list(&node["spec"]["taints"]).iter().filter(|taint| blocks(taint));
    taints.all(|taint| list(&spec["tolerations"]).iter().any(|one| tolerates(one, taint)))
        && spec["nodeSelector"]
            .as_object()
            .into_iter()
            .flatten()
            .all(|(key, value)| labels[key] == *value)
        && (terms.is_empty() || terms.iter().any(matches))
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let agrees = |field| toleration[field].is_null() || toleration[field] == taint[field];
    let same_value = toleration["value"].as_str().unwrap_or_default() == taint["value"];
    agrees("key") && agrees("effect") && (toleration["operator"] == "Exists" || same_value)
}

fn holds(requirement: &Value, labels: &Value) -> bool {
    let (label, values) =
        (&labels[requirement["key"].as_str().unwrap()], list(&requirement["values"]));
    let number = |value: &Value| value.as_str()?.parse::<i64>().ok();
    match requirement["operator"].as_str().unwrap() {
        "In" => values.contains(label),
        "NotIn" => !values.contains(label),
        "Exists" => !label.is_null(),
        "DoesNotExist" => label.is_null(),
        "Gt" => number(label).is_some_and(|own| Some(own) > number(&values[0])),
        "Lt" => number(label).is_some_and(|own| Some(own) < number(&values[0])),
        other => panic!("{other} is not generated"),
    }
}

fn label_sets() -> Vec<Value> {
    let role = [None, Some("")];
    let set = |(a, b, first, second)| {
        let pairs: [(&str, Option<&str>); 4] =
            [("a", a), ("b", b), (ROLES[0], first), (ROLES[1], second)];
        pairs.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    };
    iproduct!(LABEL_VALUES, LABEL_VALUES, role, role).map(set).collect()
}

fn role_taints(labels: &Value) -> Vec<Value> {
    let held = ROLES.into_iter().filter(|role| !labels[role].is_null());
    held.map(|role| json!({"key": role, "value": "", "effect": "NoSchedule"})).collect()
}

fn taints_of<'a>(pool: &'a Value, any_value: &'a str) -> impl Iterator<Item = Value> + 'a {
    let concrete = move |one: &Value| json!({"key": one["key"], "value": one["value"].as_str().unwrap_or(any_value), "effect": one["effect"]});
    list(&pool["taints"]).iter().map(concrete)
}

fn node(labels: Value, taints: Vec<Value>) -> Value {
    json!({"metadata": {"name": "witness", "labels": labels}, "spec": {"taints": taints}})
}

fn blocks(taint: &Value) -> bool {
    taint["effect"] != "PreferNoSchedule"
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
