//! Karpenter's NodePools: which labels and taints the nodes that it has yet to make can have.

use serde::Deserialize;

use super::requirement::can_hold_together;
use super::{
    HOSTNAME_LABEL, Labels, Node, Operator, Quantity, Requirement, ResourceList, Taint, Text,
    nullable, owned_resources, shared_labels,
};

/// Karpenter puts its NodePool's name on each node.
pub const NODE_POOL_LABEL: &str = "karpenter.sh/nodepool";

/// The labels that come with the machine which Karpenter picks. Any other must be in the NodePool.
const MACHINE_LABELS: [&str; 12] = [
    "kubernetes.io/arch",
    "kubernetes.io/os",
    "karpenter.sh/capacity-type",
    "node.kubernetes.io/instance-type",
    "node.kubernetes.io/windows-build",
    "topology.",
    "beta.kubernetes.io/",
    "failure-domain.beta.kubernetes.io/",
    "karpenter.k8s.aws/",
    "karpenter.azure.com/",
    "kubernetes.azure.com/",
    "eks.amazonaws.com/",
];
/// These start like those, but only nodes outside Karpenter have them.
const OTHER_NODES_LABELS: [&str; 3] = [
    "eks.amazonaws.com/nodegroup",
    "eks.amazonaws.com/capacityType",
    "kubernetes.azure.com/agentpool",
];

#[derive(Debug, Deserialize)]
#[serde(from = "Object<'_>")]
pub struct NodePool {
    pub name: String,
    /// Its `requirements`, with one for each of its labels and one for its name.
    pub requirements: Vec<Requirement<'static>>,
    /// The labels in its template, and its name.
    pub labels: Labels<'static>,
    pub taints: Vec<Taint>,
    /// Something removes these once the node is ready, so no pod need tolerate them.
    pub startup_taints: Vec<Taint>,
    pub limits: ResourceList<'static>,
    /// What its nodes have in all.
    pub in_use: ResourceList<'static>,
    /// The highest is tried first.
    pub weight: i32,
    pub is_ready: bool,
}

impl NodePool {
    /// A node with what all of its nodes have once they are ready.
    pub fn typical_node(&self) -> Node {
        let fixed = self.requirements.iter().filter_map(|requirement| {
            let is_fixed = requirement.operator == Operator::In && requirement.values.len() == 1;
            Some((
                requirement.key.clone(),
                requirement.values.first().filter(|_| is_fixed)?.clone(),
            ))
        });
        Node {
            name: format!("NodePool {}", self.name),
            labels: fixed.collect(),
            taints: self.taints.clone(),
        }
    }

    /// The first requirement that no node of it can meet along with the others.
    pub fn first_unmet<'r>(
        &'r self,
        wanted: &[&'r Requirement<'r>],
    ) -> Option<&'r Requirement<'r>> {
        let is_unmet = |requirement: &&Requirement<'_>| {
            let key = &*requirement.key;
            let own = self.requirements.iter().filter(|own| *own.key == *key);
            let is_set = own.clone().any(|own| !own.accepts(None)) || is_machine_label(key);
            let same_key = wanted.iter().copied().filter(|other| *other.key == *key);
            key == HOSTNAME_LABEL
                || !is_set && !requirement.accepts(None)
                || !can_hold_together(own.chain(same_key))
        };
        wanted.iter().copied().find(is_unmet)
    }

    /// A resource of which another node would take it past its limit, given that the node needs `requests`.
    pub fn reached_limit(&self, requests: &ResourceList<'_>) -> Option<(&Text<'static>, Quantity)> {
        let is_reached = |(name, limit): &(&Text<'_>, &Quantity)| {
            let [used, requested] = [self.in_use.get(&***name), requests.get(&***name)]
                .map(|amount| amount.copied().unwrap_or_default());
            let is_on_every_node = matches!(&***name, "cpu" | "memory" | "nodes");
            (is_on_every_node || requested > Quantity::ZERO)
                && (used >= **limit || used + requested > **limit)
        };
        self.limits.iter().find(is_reached).map(|(name, limit)| (name, *limit))
    }
}

fn is_machine_label(key: &str) -> bool {
    MACHINE_LABELS.iter().any(|start| key.starts_with(start)) && !OTHER_NODES_LABELS.contains(&key)
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Object<'a> {
    metadata: Metadata<'a>,
    spec: Spec<'a>,
    #[serde(deserialize_with = "nullable")]
    status: Status<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Metadata<'a> {
    name: String,
    labels: Option<Labels<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Spec<'a> {
    template: Template<'a>,
    limits: Option<ResourceList<'a>>,
    weight: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Template<'a> {
    #[serde(deserialize_with = "nullable")]
    metadata: Metadata<'a>,
    spec: NodeClaimSpec<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct NodeClaimSpec<'a> {
    requirements: Option<Vec<Requirement<'a>>>,
    taints: Option<Vec<Taint>>,
    startup_taints: Option<Vec<Taint>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Status<'a> {
    resources: Option<ResourceList<'a>>,
    conditions: Option<Vec<StatusCondition>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StatusCondition {
    r#type: String,
    status: String,
}

impl From<Object<'_>> for NodePool {
    fn from(Object { metadata, spec, status }: Object<'_>) -> Self {
        let Template { metadata: template, spec: node } = spec.template;
        let mut labels = shared_labels::to_owned(template.labels.unwrap_or_default());
        labels.insert(NODE_POOL_LABEL.into(), metadata.name.clone().into());
        let of_labels =
            labels.iter().map(|(key, value)| Requirement::one_of(key.clone(), [value.clone()]));
        // An operator of Karpenter's own, such as Gte, only narrows the choice of machines.
        let written = node.requirements.into_iter().flatten().filter(Requirement::is_understood);
        let is_unready = |condition: &StatusCondition| {
            condition.r#type == "Ready" && condition.status == "False"
        };
        Self {
            name: metadata.name,
            requirements: of_labels.chain(written.map(Requirement::into_owned)).collect(),
            labels,
            taints: node.taints.unwrap_or_default(),
            startup_taints: node.startup_taints.unwrap_or_default(),
            limits: owned_resources(spec.limits),
            in_use: owned_resources(status.resources),
            weight: spec.weight.unwrap_or(0),
            is_ready: !status.conditions.iter().flatten().any(is_unready),
        }
    }
}
