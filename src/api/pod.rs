//! The parts of a pod that decide where it runs. Everything else is skipped unread.

use serde::Deserialize;

use super::deserialize::{capped_map, object, within_a_mebibyte};
use super::node_affinity::NAME_FIELD;
use super::resources::ResourceRequirements;
use super::{
    Affinity, Labels, Node, NodeAffinity, NodeSelector, NodeSelectorTerm, Operator, PodMetadata,
    PreferredSchedulingTerm, Quantity, Requirement, Taint, TaintPattern, Text, Toleration, capped,
    nullable,
};

/// A pod, or a workload's template for one.
#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Pod<'a> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    pub metadata: PodMetadata<'a>,
    #[serde(borrow, deserialize_with = "object")]
    pub spec: PodSpec<'a>,
}

impl<'a> Pod<'a> {
    pub fn new(labels: Labels<'a>, spec: PodSpec<'a>) -> Self {
        Self { metadata: PodMetadata { labels, annotations: None }, spec }
    }

    /// `metadata.labels`.
    pub fn labels(&self) -> &Labels<'a> {
        &self.metadata.labels
    }

    /// Whether it says that it mirrors a static pod. Anyone can say so.
    pub fn claims_to_be_a_mirror(&self) -> bool {
        self.metadata.annotations.as_ref().is_some_and(|annotations| annotations.mirror.is_some())
    }
}

/// `spec`. A missing name is empty, as in the API server's own types.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec<'a> {
    #[serde(borrow, default, deserialize_with = "within_a_mebibyte")]
    pub affinity: Option<Affinity<'a>>,
    #[serde(borrow, default)]
    pub node_name: Text<'a>,
    #[serde(borrow, default, deserialize_with = "capped_map")]
    pub node_selector: Labels<'a>,
    #[serde(borrow, default, deserialize_with = "capped")]
    pub tolerations: Vec<Toleration<'a>>,
    #[serde(borrow, default)]
    pub runtime_class_name: Text<'a>,
    #[serde(borrow, default, deserialize_with = "capped")]
    pub resource_claims: Vec<PodResourceClaim<'a>>,
    #[serde(default, deserialize_with = "capped")]
    scheduling_gates: Vec<SchedulingGate>,
    #[serde(default, deserialize_with = "nullable")]
    pub host_network: bool,
    #[serde(borrow, default)]
    service_account_name: Text<'a>,
    #[serde(borrow, default)]
    service_account: Text<'a>,
    #[serde(borrow, default, deserialize_with = "capped")]
    containers: Vec<Container<'a>>,
    #[serde(borrow, default, deserialize_with = "capped")]
    init_containers: Vec<Container<'a>>,
    #[serde(borrow, default, deserialize_with = "nullable")]
    resources: ResourceRequirements<'a>,
}

/// Only how many there are matters to admission.
#[derive(Clone, Debug, PartialEq, Deserialize)]
struct SchedulingGate {}

/// One entry of `spec.resourceClaims`, or of `status.resourceClaimStatuses`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodResourceClaim<'a> {
    #[serde(borrow, default)]
    pub name: Text<'a>,
    #[serde(borrow)]
    pub resource_claim_name: Option<Text<'a>>,
    #[serde(borrow)]
    pub resource_claim_template_name: Option<Text<'a>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
struct Container<'a> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    resources: ResourceRequirements<'a>,
}

impl<'a> PodSpec<'a> {
    /// The service account that the pod runs as, once the API server has filled it in.
    pub fn service_account(&self) -> &str {
        [&self.service_account_name, &self.service_account]
            .into_iter()
            .find(|name| !name.is_empty())
            .map_or("default", |name| name)
    }

    /// Whether the scheduler must leave it alone for now.
    pub fn is_gated(&self) -> bool {
        !self.scheduling_gates.is_empty()
    }

    /// `affinity.nodeAffinity`.
    pub fn node_affinity(&self) -> Option<&NodeAffinity<'a>> {
        self.affinity.as_ref()?.node_affinity.as_ref()
    }

    /// The required node affinity's terms. The API server refuses an empty list, so empty means none.
    pub fn required_terms(&self) -> &[NodeSelectorTerm<'a>] {
        let required = self.node_affinity().and_then(|affinity| affinity.required.as_ref());
        required.map_or(&[], |required| &required.node_selector_terms)
    }

    /// Whether one of its tolerations matches a taint of the pattern.
    pub fn tolerates(&self, taint: TaintPattern<'_>) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// The node's taints that keep it off.
    pub fn untolerated<'n>(&self, node: &'n Node) -> impl Iterator<Item = &'n Taint> {
        node.taints.iter().filter(|taint| taint.effect.blocks() && !self.tolerates(taint.exactly()))
    }

    /// The entries of `nodeSelector` that the node lacks.
    pub fn unmet_selectors(&self, node: &Node) -> impl Iterator<Item = (&Text<'a>, &Text<'a>)> {
        self.node_selector
            .iter()
            .filter(|(key, value)| node.labels.get(&***key).is_none_or(|label| **label != ***value))
    }

    /// Replaces the required node affinity as the DaemonSet controller does.
    pub fn pin_to(&mut self, node: &'a str) {
        let mut term = NodeSelectorTerm::default();
        term.match_fields.push(Requirement {
            key: NAME_FIELD.into(),
            operator: Operator::In,
            values: [node.into()].into(),
        });
        *self.required_mut() = Some(NodeSelector { node_selector_terms: vec![term] });
    }

    /// The required node affinity, with the fields above it made if they are missing.
    pub fn required_mut(&mut self) -> &mut Option<NodeSelector<'a>> {
        let affinity = self.affinity.get_or_insert(Affinity { node_affinity: None });
        &mut affinity.node_affinity.get_or_insert_default().required
    }

    /// The preferred node affinity's terms.
    pub fn preferred_terms(&self) -> &[PreferredSchedulingTerm<'a>] {
        self.node_affinity().map_or(&[], |affinity| &affinity.preferred)
    }

    /// The resources of which it asks for more than zero. A name may repeat.
    pub fn requested_resources(&self) -> impl Iterator<Item = &str> {
        self.quantities().filter(|(_, quantity)| *quantity > Quantity::ZERO).map(|(name, _)| name)
    }

    /// The resources that it mentions, whatever the amount. A name may repeat.
    pub fn named_resources(&self) -> impl Iterator<Item = &str> {
        self.quantities().map(|(name, _)| name)
    }

    fn quantities(&self) -> impl Iterator<Item = (&str, Quantity)> {
        let containers = self.containers.iter().chain(&self.init_containers);
        let stated = containers.map(|container| &container.resources).chain([&self.resources]);
        stated.flat_map(ResourceRequirements::requests).map(|(name, quantity)| (&**name, quantity))
    }
}
