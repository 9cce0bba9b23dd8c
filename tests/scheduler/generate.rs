//! Small, crowded clusters from few names, so that every filter often passes and often fails.

use fastrand::Rng;
use serde_json::{Value, json};

use super::storage::{BETA_ZONE, UNUSABLE, USABLE};
use crate::support::objects::{PREFERRED, REQUIRED};
use crate::support::volumes::ZONE;

/// Each name, with the value of its label `tier`.
pub const NAMESPACES: [(&str, &str); 3] = [("red", "front"), ("green", "front"), ("blue", "back")];
const TOPOLOGY_KEYS: [&str; 3] = ["kubernetes.io/hostname", "zone", "rack"];
const EFFECTS: [&str; 3] = ["NoSchedule", "NoExecute", "PreferNoSchedule"];
const DEVICE: &str = "example.com/device";

/// Makes random nodes and pods from a seed.
pub struct Generator(pub Rng);

impl Generator {
    pub fn one_in(&mut self, odds: u32) -> bool {
        self.0.u32(..odds) == 0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.usize(..choices.len())]
    }

    /// A value one time in `odds`, and otherwise null.
    fn sometimes(&mut self, odds: u32, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.one_in(odds) { make(self) } else { Value::Null }
    }

    fn one_or_two(&mut self, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..1 + u32::from(self.one_in(3))).map(|_| make(self)).collect()
    }

    /// A permissive node seldom rejects a pod by itself, which leaves the later filters to decide.
    pub fn node(&mut self, index: usize, is_permissive: bool) -> Value {
        let odds_factor = if is_permissive { 4 } else { 1 };
        let name = format!("n{index}");
        let mut labels = json!({"kubernetes.io/hostname": name});
        for (key, values) in
            [("zone", ["a", "b", "c"]), ("rack", ["a", "a", "b"]), ("size", ["1", "5", "big"])]
        {
            if !self.one_in(6) {
                labels[key] = self.pick(&values).into();
            }
        }
        if !self.one_in(4) {
            labels[self.pick(&[ZONE, ZONE, BETA_ZONE])] = self.pick(&["a", "b", "c"]).into();
        }
        let mut taints = Vec::new();
        for key in ["t1", "t2"] {
            if self.one_in(5 * odds_factor) {
                taints.push(self.taint(key));
            }
        }
        let allocatable = json!({
            "cpu": if is_permissive { "32" } else { self.pick(&["2", "3500m", "8"]) },
            "memory": if is_permissive { "64Gi" } else { self.pick(&["2Gi", "4G", "16Gi"]) },
            "ephemeral-storage": self.pick(&["1Gi", "10Gi"]),
            "pods": if self.one_in(4 * odds_factor) { "2" } else { "110" },
            DEVICE: self.pick(&["0", "1", "4"]),
        });
        json!({
            "apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels},
            "spec": {"taints": taints, "unschedulable": self.one_in(10 * odds_factor)},
            "status": {"capacity": allocatable, "allocatable": allocatable},
        })
    }

    pub fn taint(&mut self, key: &str) -> Value {
        json!({"key": key, "value": self.pick(&["", "x", "y"]), "effect": self.pick(&EFFECTS)})
    }

    pub fn toleration(&mut self) -> Value {
        let key = self.pick(&["t1", "t1", "t2", "t2", "", "node.kubernetes.io/unschedulable"]);
        let effect = self.pick(&["", "", "NoSchedule", "NoExecute"]);
        if key.is_empty() || self.one_in(2) {
            return json!({"key": key, "operator": "Exists", "effect": effect});
        }
        json!({"key": key, "operator": self.pick(&["", "Equal"]), "value": self.pick(&["", "x", "y"]), "effect": effect})
    }

    /// A pod on one of the first `nodes` nodes. It tolerates every taint, so it is never evicted.
    pub fn assigned_pod(&mut self, nodes: usize) -> Value {
        let mut pod = self.pod(8);
        pod["spec"]["nodeName"] = format!("n{}", self.0.usize(..nodes)).into();
        pod["spec"]["tolerations"] = json!([{"operator": "Exists"}]);
        pod["spec"]["runtimeClassName"] = Value::Null;
        pod["spec"]["volumes"] = self.sometimes(
            4,
            |_| json!([{"name": "data", "persistentVolumeClaim": {"claimName": "exclusive"}}]),
        );
        pod
    }

    /// Each feature is there about one time in `odds`.
    pub fn pod(&mut self, odds: u32) -> Value {
        let mut labels = json!({"app": self.pick(&["web", "db", "job"])});
        if !self.one_in(4) {
            labels["rev"] = self.pick(&["1", "2"]).into();
        }
        let mut spec = json!({
            "containers": self.one_or_two(|generator| generator.container(false)),
            "initContainers": self.sometimes(3, |generator| (0..generator.0.u32(1..4)).map(|_| generator.container(true)).collect()),
            "runtimeClassName": self.sometimes(8, |_| "heavy".into()),
            "tolerations": self.sometimes(2, |generator| generator.one_or_two(Self::toleration)),
            "nodeSelector": self.sometimes(2 * odds, |generator| json!({generator.pick(&["zone", "rack"]): generator.pick(&["a", "b"])})),
            "topologySpreadConstraints": self.sometimes(2, Self::spread_constraints),
            "volumes": self.sometimes(2, |generator| generator.one_or_two(Self::volume)),
            "affinity": {
                "nodeAffinity": self.sometimes(odds, |generator| json!({REQUIRED: {"nodeSelectorTerms": generator.one_or_two(Self::node_selector_term)}})),
                "podAffinity": self.sometimes(odds, Self::pod_affinity),
                "podAntiAffinity": self.sometimes(odds, Self::pod_affinity),
            },
        });
        if self.one_in(odds) {
            self.add_host_port(&mut spec);
        }
        // The API server rejects pod-level resources below the containers' total.
        if self.one_in(8) {
            spec["resources"] = json!({self.pick(&["requests", "limits"]): {"cpu": self.pick(&["3", "3500m", "6"])}});
        }
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "p-", "namespace": self.pick(&["red", "red", "red", "green", "blue"]), "labels": labels}, "spec": spec})
    }

    fn container(&mut self, is_init: bool) -> Value {
        let mut quantities = json!({});
        for (name, choices) in [
            ("cpu", ["100m", "0.25", "600m"]),
            ("memory", ["100Mi", "0.5Gi", "1e9"]),
            ("ephemeral-storage", ["0", "1M", "600Mi"]),
        ] {
            if self.one_in(2) {
                quantities[name] = self.pick(&choices).into();
            }
        }
        let mut resources = json!({self.pick(&["requests", "requests", "limits"]): quantities});
        if self.one_in(12) {
            resources["limits"][DEVICE] = self.pick(&["0", "1", "2000m"]).into();
        }
        let restart_policy = if is_init && self.one_in(2) { json!("Always") } else { Value::Null };
        json!({"name": format!("c{}", self.0.u64(..)), "image": "app", "resources": resources, "restartPolicy": restart_policy})
    }

    fn volume(&mut self) -> Value {
        let claim = if self.one_in(6) { self.pick(&UNUSABLE) } else { self.pick(&USABLE) };
        json!({"name": format!("v{}", self.0.u64(..)), "persistentVolumeClaim": {"claimName": claim}})
    }

    fn add_host_port(&mut self, spec: &mut Value) {
        let mut port = json!({"containerPort": 80, "protocol": self.pick(&["", "TCP", "TCP", "UDP"]), "hostIP": self.pick(&["", "", "10.0.0.1", "10.0.0.2"])});
        if self.one_in(3) {
            spec["hostNetwork"] = true.into();
        } else {
            port["hostPort"] = self.pick(&[0, 80, 80, 80, 81]).into();
        }
        let list = if spec["initContainers"].is_array() && self.one_in(2) {
            "initContainers"
        } else {
            "containers"
        };
        spec[list][0]["ports"] = json!([port]);
    }

    fn node_selector_term(&mut self) -> Value {
        let name = |generator: &mut Self| json!({"key": "metadata.name", "operator": generator.pick(&["In", "In", "NotIn"]), "values": [format!("n{}", generator.0.u32(..5))]});
        let label = |generator: &mut Self| match generator.0.u32(..4) {
            0 => {
                json!({"key": "size", "operator": generator.pick(&["Gt", "Lt"]), "values": [generator.pick(&["1", "3", "5"])]})
            }
            _ => generator.requirement(&["zone", "rack"], &["a", "b", "c"]),
        };
        match self.0.u32(..12) {
            0 => json!({}),
            1..3 => {
                json!({"matchFields": self.one_or_two(name), "matchExpressions": self.sometimes(3, |generator| generator.one_or_two(label))})
            }
            _ => json!({"matchExpressions": self.one_or_two(label)}),
        }
    }

    fn requirement(&mut self, keys: &[&str], values: &[&str]) -> Value {
        let operator = self.pick(&["In", "In", "NotIn", "Exists", "DoesNotExist"]);
        let values = if operator.ends_with("In") {
            self.one_or_two(|generator| generator.pick(values).into())
        } else {
            Value::Null
        };
        json!({"key": self.pick(keys), "operator": operator, "values": values})
    }

    fn label_selector(&mut self) -> Value {
        match self.0.u32(..12) {
            0 => Value::Null,
            1 => json!({}),
            2..5 => {
                json!({"matchExpressions": [self.requirement(&["app"], &["web", "db", "job"])]})
            }
            _ => json!({"matchLabels": {"app": self.pick(&["web", "db", "job"])}}),
        }
    }

    fn spread_constraints(&mut self) -> Value {
        let (first, count) = (self.0.usize(..3), 1 + usize::from(self.one_in(3)));
        let constraint = |key: &&str| {
            let (selector, is_hard) = (self.label_selector(), !self.one_in(8));
            json!({
                "topologyKey": key, "maxSkew": self.pick(&[1, 1, 1, 2]),
                "whenUnsatisfiable": if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" },
                "minDomains": if is_hard { self.sometimes(4, |generator| generator.0.u32(1..6).into()) } else { Value::Null },
                "nodeAffinityPolicy": self.pick(&[None, Some("Honor"), Some("Ignore")]),
                "nodeTaintsPolicy": self.pick(&[None, Some("Honor"), Some("Ignore")]),
                "matchLabelKeys": if selector.is_null() { Value::Null } else { self.sometimes(4, |_| json!(["rev"])) },
                "labelSelector": selector,
            })
        };
        TOPOLOGY_KEYS.iter().cycle().skip(first).take(count).map(constraint).collect()
    }

    fn pod_affinity(&mut self) -> Value {
        let weighted = |generator: &mut Self| json!([{"weight": 50, "podAffinityTerm": generator.pod_affinity_term()}]);
        json!({REQUIRED: self.one_or_two(Self::pod_affinity_term), PREFERRED: self.sometimes(4, weighted)})
    }

    fn pod_affinity_term(&mut self) -> Value {
        let mut term = json!({
            "topologyKey": self.pick(&TOPOLOGY_KEYS),
            "labelSelector": self.label_selector(),
            "namespaces": self.sometimes(4, |generator| json!([generator.pick(&NAMESPACES).0])),
            "namespaceSelector": self.sometimes(4, |generator| if generator.one_in(3) { json!({}) } else { json!({"matchLabels": {"tier": generator.pick(&NAMESPACES).1}}) }),
        });
        if !term["labelSelector"].is_null() && self.one_in(4) {
            term[self.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!(["rev"]);
        }
        term
    }
}
