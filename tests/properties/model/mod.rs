//! A second, naive account of scheduling and of docs/rules.md, over so few labels and taints that
//! every possible node can be listed.
//!
//! It shares no code with poolguard, so that the two cannot be wrong in the same way. Each type is a
//! plain value, which a test may clone and change.

mod cluster;
mod entitlements;
mod labels;
mod node;
mod pod;
mod policy;
pub mod possible_nodes;
mod rule;
mod toleration;
mod user;

pub use cluster::{ClassesByName, Cluster};
pub use entitlements::Entitlements;
pub use labels::{Labels, Operator, Requirement, Selector};
pub use node::{CORDON, Effect, MICROK8S, Node, ROLES, Taint, control_plane_labels};
pub use pod::{Claim, Pod, PodRequest, Scheduling, Term};
pub use policy::{CONTROL_PLANE, ControlPlane, Mode, OnTrespass, Placement, Policy, Pool};
pub use rule::Rule;
pub use toleration::{Toleration, TolerationOperator};
pub use user::{ADMITTED_FOR, User};
