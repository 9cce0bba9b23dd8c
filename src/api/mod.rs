//! How Kubernetes matches pods to nodes, schedules them and evicts them. Knows no policy and does no I/O.

mod deserialize;
mod json_path;
mod kind;
pub mod labels;
pub mod names;
mod node;
mod node_affinity;
mod pod;
mod pod_affinity;
mod quantity;
mod required_node_affinity;
mod requirement;
mod resources;
mod scheduling_spec;
mod selector;
mod taint;
mod text;
mod toleration;
mod workload;

pub use deserialize::{capped, nullable};
pub use json_path::{AtPath, peek};
pub use kind::{ApiNames, ObjectKind};
pub use node::Node;
pub use node_affinity::{
    Affinity, NAME_FIELD, NodeAffinity, NodeSelector, NodeSelectorTerm, PreferredSchedulingTerm,
};
pub use pod::{Pod, PodResourceClaim, PodSpec};
pub use pod_affinity::{
    NodeInclusionPolicy, PodAffinity, PodAffinityTerm, PodSelector, TopologySpreadConstraint,
    WhenUnsatisfiable,
};
pub use quantity::{Quantity, QuantitySyntaxError};
pub use required_node_affinity::{
    ExtendedTerm, FenceError, HOSTNAME_LABEL, MAX_FENCED_TERMS, MAX_SELECTOR_ENTRIES,
    RequiredNodeAffinity,
};
pub use requirement::{Operator, Requirement};
pub use resources::ResourceList;
pub use scheduling_spec::{HostPort, SchedulingSpec};
pub use selector::{LabelOperator, LabelSelector, Labels};
pub use taint::{CORDON_KEY, Taint, TaintEffect, TaintPattern, TaintSyntaxError, is_transient_key};
pub use text::Text;
pub use toleration::{Toleration, TolerationOperator};
pub use workload::{CONTROLLER_REVISION_HASH_LABEL, POD_TEMPLATE_HASH_LABEL, WorkloadKind};
