//! Kubernetes' own types, reduced to the fields that decide placement, and how they match each
//! other. Knows no policy and does no I/O.

mod custom_workload;
mod deserialize;
mod json_path;
mod kind;
pub mod names;
mod node;
mod node_affinity;
mod node_pool;
mod object;
mod pod;
mod pod_affinity;
mod pod_metadata;
mod pod_selector;
mod quantity;
mod required_node_affinity;
mod requirement;
mod resource_claim;
mod resources;
mod runtime_class;
mod scheduling_spec;
mod selector;
mod shared_labels;
mod storage;
mod taint;
mod text;
mod toleration;
mod topology_spread;
mod transient_taints;
mod work_meter;
mod workload;

pub use custom_workload::{
    CustomKind, CustomKinds, MAX_TEMPLATES, OperatorChanges, PodTemplate, PodTemplates,
    TemplatePath, TemplatePathError, UnknownPart, gets_a_selector_later, is_custom_group,
    search_for_templates,
};
pub use deserialize::{capped, nullable, object};
pub use json_path::{AtPath, peek};
pub use kind::{ApiNames, ObjectKind};
pub use node::{Node, NodeSpec};
pub use node_affinity::{
    Affinity, NAME_FIELD, NodeAffinity, NodeSelector, NodeSelectorTerm, PreferredSchedulingTerm,
};
pub use node_pool::{NODE_POOL_LABEL, NodePool};
pub use object::{ObjectName, PartialObject};
pub use pod::{Pod, PodResourceClaim, PodSpec};
pub use pod_affinity::{PodAffinity, PodAffinityTerm};
pub use pod_metadata::{ADMITTED_FOR_ANNOTATION, PodAnnotations, PodMetadata};
pub use pod_selector::PodSelector;
pub use quantity::{Quantity, QuantitySyntaxError};
pub use required_node_affinity::{
    ExtendedTerm, FenceError, HOSTNAME_LABEL, MAX_SELECTOR_ENTRIES, MAX_TERMS, RequiredNodeAffinity,
};
pub use requirement::{Operator, Requirement};
pub use resource_claim::{
    DEVICE_CLASS_RESOURCE, DeviceClassSpec, DeviceClasses, ResourceClaimSpec,
    ResourceClaimTemplateSpec,
};
pub use resources::{ResourceList, owned_resources};
pub use runtime_class::{RuntimeClass, RuntimeClassScheduling};
pub use scheduling_spec::{HostPort, SchedulingSpec};
pub use selector::{LabelOperator, LabelSelector, Labels};
pub use storage::{
    PersistentVolume, PersistentVolumeClaim, PodVolume, Storage, StorageClass, VolumeClaimPhase,
    VolumeClaimSpec,
};
pub use taint::{CORDON_KEY, Taint, TaintEffect, TaintPattern, TaintSyntaxError};
pub use text::{Text, cut_to};
pub use toleration::{Toleration, TolerationOperator};
pub use topology_spread::{NodeInclusionPolicy, TopologySpreadConstraint, WhenUnsatisfiable};
pub use transient_taints::is_node_state_key;
pub use work_meter::{MAX_STEPS, WorkMeter};
pub use workload::{
    CONTROLLER_REVISION_HASH_LABEL, POD_TEMPLATE_HASH_LABEL, TemplateSource, WorkloadKind,
};
