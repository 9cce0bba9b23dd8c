//! PersistentVolumes, their claims and StorageClasses, as far as they decide where a pod can run.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::{
    HOSTNAME_LABEL, Labels, Node, NodeSelector, NodeSelectorTerm, ObjectName, Operator,
    PodSelector, Quantity, Requirement, Text, nullable, shared_labels,
};

/// The provisioner of a class whose volumes are made by hand.
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// A cluster's storage objects. A kind is `None` if it was not read, so that nothing counts as missing.
#[derive(Debug, Default)]
pub struct Storage {
    pub claims: Option<BTreeMap<ObjectName, PersistentVolumeClaim>>,
    pub volumes: Option<BTreeMap<String, PersistentVolume>>,
    pub classes: Option<BTreeMap<String, StorageClass>>,
}

/// One of a pod's volumes that has a claim.
#[derive(Clone, Debug)]
pub enum PodVolume {
    /// `persistentVolumeClaim`, with its `claimName`.
    Claim(Rc<str>),
    /// `ephemeral`, with the volume's name.
    Ephemeral(Rc<str>, Rc<VolumeClaimSpec>),
    /// One of a StatefulSet's `volumeClaimTemplates`, with its name.
    ClaimTemplate(Rc<str>, Rc<VolumeClaimSpec>),
}

/// What a claim asks of its volume.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Spec<'_>")]
pub struct VolumeClaimSpec {
    /// `None` stands for the default class.
    pub class_name: Option<String>,
    pub volume_name: String,
    pub size: Quantity,
    access_modes: Vec<AccessMode>,
    volume_mode: VolumeMode,
    selector: Option<PodSelector<'static>>,
}

#[derive(Debug, Deserialize)]
#[serde(from = "Object<'_, VolumeClaimSpec>")]
pub struct PersistentVolumeClaim {
    pub name: ObjectName,
    pub spec: VolumeClaimSpec,
    pub phase: VolumeClaimPhase,
    /// The node for which its volume is being provisioned.
    pub selected_node: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum VolumeClaimPhase {
    /// It is in a manifest, and not yet in the cluster.
    Proposed,
    Pending,
    Bound,
    Lost,
    Terminating,
}

#[derive(Debug, Deserialize)]
#[serde(from = "Object<'_, Spec<'_>>")]
pub struct PersistentVolume {
    pub name: String,
    pub labels: Labels<'static>,
    /// Empty if every node can reach it.
    pub node_terms: Vec<NodeSelectorTerm<'static>>,
    pub size: Quantity,
    /// The claim that it is bound to, or kept for.
    pub claim: Option<ObjectName>,
    /// Whether it waits for a claim.
    pub is_available: bool,
    class_name: String,
    access_modes: Vec<AccessMode>,
    volume_mode: VolumeMode,
}

#[derive(Debug, Deserialize)]
#[serde(from = "ClassFields<'_>")]
pub struct StorageClass {
    pub name: String,
    pub is_default: bool,
    /// Whether a claim gets its volume only once a pod that uses it has a node.
    pub waits_for_consumer: bool,
    pub has_provisioner: bool,
    /// `allowedTopologies`. Empty if it provisions for every node.
    pub node_terms: Vec<NodeSelectorTerm<'static>>,
}

impl PodVolume {
    /// The name of its claim. `None` if that depends on the pod's name, and this is not known.
    pub fn claim_name(&self, pod: Option<&str>) -> Option<Rc<str>> {
        Some(match self {
            Self::Claim(name) => name.clone(),
            Self::Ephemeral(volume, _) => format!("{}-{volume}", pod?).into(),
            Self::ClaimTemplate(template, _) => format!("{template}-{}", pod?).into(),
        })
    }
}

impl VolumeClaimSpec {
    pub fn is_for_one_pod(&self) -> bool {
        self.access_modes.contains(&AccessMode::ReadWriteOncePod)
    }

    pub fn is_for_one_node(&self) -> bool {
        self.is_for_one_pod() || self.access_modes == [AccessMode::ReadWriteOnce]
    }
}

impl Storage {
    pub fn claim(&self, namespace: &str, name: &str) -> Option<&PersistentVolumeClaim> {
        self.claims.as_ref()?.get(&ObjectName::within(namespace, name))
    }
}

impl PersistentVolume {
    pub fn is_reachable_from(&self, node: &Node) -> bool {
        allow(&self.node_terms, node)
    }

    /// Whether it has all that a claim of this class asks for.
    pub fn satisfies(&self, claim: &VolumeClaimSpec, class_name: &str) -> bool {
        self.class_name == class_name
            && self.size >= claim.size
            && self.volume_mode == claim.volume_mode
            && claim.access_modes.iter().all(|mode| self.access_modes.contains(mode))
            && claim.selector.as_ref().is_none_or(|selector| selector.matches(&self.labels))
    }

    /// The hostnames that it is limited to, as a local volume is.
    pub fn hostnames(&self) -> Option<Vec<&str>> {
        let lists = self.node_terms.iter().map(|term| {
            let mut requirements = term.match_expressions.iter();
            requirements.find(|list| *list.key == *HOSTNAME_LABEL && list.operator == Operator::In)
        });
        let lists = lists.collect::<Option<Vec<_>>>().filter(|lists| !lists.is_empty())?;
        Some(lists.into_iter().flat_map(|list| &list.values).map(|name| &**name).collect())
    }
}

impl StorageClass {
    pub fn provisions_for(&self, node: &Node) -> bool {
        self.has_provisioner && allow(&self.node_terms, node)
    }
}

fn allow(terms: &[NodeSelectorTerm<'_>], node: &Node) -> bool {
    terms.is_empty() || terms.iter().any(|term| term.matches(node))
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum AccessMode {
    ReadWriteOnce,
    ReadWriteOncePod,
    ReadOnlyMany,
    ReadWriteMany,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
enum VolumeMode {
    Block,
    #[default]
    #[serde(other)]
    Filesystem,
}

/// A claim or a volume, as it is written.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a, S: Deserialize<'de> + Default"))]
struct Object<'a, S> {
    metadata: Metadata<'a>,
    #[serde(default, deserialize_with = "nullable")]
    spec: S,
    #[serde(default, deserialize_with = "nullable")]
    status: Status<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Metadata<'a> {
    name: String,
    namespace: Option<String>,
    deletion_timestamp: Option<IgnoredAny>,
    #[serde(deserialize_with = "nullable")]
    labels: Labels<'a>,
    #[serde(deserialize_with = "nullable")]
    annotations: Labels<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
struct Status<'a> {
    phase: Text<'a>,
}

/// The fields of both a claim's spec and a volume's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct Spec<'a> {
    storage_class_name: Option<String>,
    access_modes: Option<Vec<AccessMode>>,
    volume_mode: Option<VolumeMode>,
    volume_name: Option<String>,
    selector: Option<PodSelector<'a>>,
    resources: Option<Resources>,
    capacity: Option<Size>,
    claim_ref: Option<ObjectName>,
    node_affinity: Option<VolumeNodeAffinity<'a>>,
}

#[derive(Deserialize)]
struct Resources {
    requests: Option<Size>,
}

#[derive(Deserialize)]
struct Size {
    storage: Option<Quantity>,
}

#[derive(Deserialize)]
struct VolumeNodeAffinity<'a> {
    #[serde(borrow)]
    required: Option<NodeSelector<'a>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
struct ClassFields<'a> {
    metadata: Metadata<'a>,
    #[serde(default)]
    provisioner: Text<'a>,
    #[serde(default)]
    volume_binding_mode: Text<'a>,
    allowed_topologies: Option<Vec<TopologyTerm>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct TopologyTerm {
    #[serde(default, deserialize_with = "nullable")]
    match_label_expressions: Vec<TopologyRequirement>,
}

#[derive(Deserialize)]
struct TopologyRequirement {
    key: String,
    values: Vec<String>,
}

impl Metadata<'_> {
    fn annotation(&self, key: &str) -> Option<String> {
        self.annotations.get(key).map(|value| String::from(&**value))
    }

    /// Where claims and volumes named their class before there was a field for it. It still wins.
    fn beta_class_name(&self) -> Option<String> {
        self.annotation("volume.beta.kubernetes.io/storage-class")
    }
}

impl From<Spec<'_>> for VolumeClaimSpec {
    fn from(spec: Spec<'_>) -> Self {
        Self {
            class_name: spec.storage_class_name,
            volume_name: spec.volume_name.unwrap_or_default(),
            size: spec
                .resources
                .and_then(|resources| resources.requests?.storage)
                .unwrap_or_default(),
            access_modes: spec.access_modes.unwrap_or_default(),
            volume_mode: spec.volume_mode.unwrap_or_default(),
            selector: spec.selector.map(PodSelector::into_owned),
        }
    }
}

impl From<Object<'_, VolumeClaimSpec>> for PersistentVolumeClaim {
    fn from(Object { metadata, mut spec, status }: Object<'_, VolumeClaimSpec>) -> Self {
        spec.class_name = metadata.beta_class_name().or(spec.class_name);
        let phase = match &*status.phase {
            "Lost" => VolumeClaimPhase::Lost,
            _ if metadata.deletion_timestamp.is_some() => VolumeClaimPhase::Terminating,
            "Bound" => VolumeClaimPhase::Bound,
            _ if metadata.annotations.contains_key("pv.kubernetes.io/bind-completed") => {
                VolumeClaimPhase::Bound
            }
            _ => VolumeClaimPhase::Pending,
        };
        Self {
            selected_node: metadata.annotation("volume.kubernetes.io/selected-node"),
            name: ObjectName { namespace: metadata.namespace, name: metadata.name },
            spec,
            phase,
        }
    }
}

impl From<Object<'_, Spec<'_>>> for PersistentVolume {
    fn from(Object { metadata, spec, status }: Object<'_, Spec<'_>>) -> Self {
        let required = spec.node_affinity.and_then(|affinity| affinity.required);
        let terms = required.into_iter().flat_map(|required| required.node_selector_terms);
        Self {
            node_terms: terms.map(NodeSelectorTerm::into_owned).collect(),
            size: spec.capacity.and_then(|capacity| capacity.storage).unwrap_or_default(),
            claim: spec.claim_ref,
            // One in a manifest has no phase yet.
            is_available: matches!(&*status.phase, "Available" | "")
                && metadata.deletion_timestamp.is_none(),
            class_name: metadata.beta_class_name().or(spec.storage_class_name).unwrap_or_default(),
            access_modes: spec.access_modes.unwrap_or_default(),
            volume_mode: spec.volume_mode.unwrap_or_default(),
            name: metadata.name,
            labels: shared_labels::to_owned(metadata.labels),
        }
    }
}

impl From<ClassFields<'_>> for StorageClass {
    fn from(class: ClassFields<'_>) -> Self {
        let requirement = |TopologyRequirement { key, values }| {
            Requirement::one_of(key, values.into_iter().map(Text::from))
        };
        let term = |term: TopologyTerm| {
            NodeSelectorTerm::new(
                term.match_label_expressions.into_iter().map(requirement).collect(),
            )
        };
        let is_default = class.metadata.annotation("storageclass.kubernetes.io/is-default-class");
        Self {
            is_default: is_default.as_deref() == Some("true"),
            waits_for_consumer: *class.volume_binding_mode == *"WaitForFirstConsumer",
            has_provisioner: !matches!(&*class.provisioner, "" | NO_PROVISIONER),
            node_terms: class.allowed_topologies.into_iter().flatten().map(term).collect(),
            name: class.metadata.name,
        }
    }
}
