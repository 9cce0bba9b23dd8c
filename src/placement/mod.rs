//! How Kubernetes matches pods to nodes, schedules them and evicts them. Knows no policy and does no I/O.

mod affinity;
mod eviction;
mod filter;
pub mod names;
mod needs;
mod neighbours;
mod node;
mod pod;
mod quantity;
mod reading;
mod requirement;
mod resources;
pub mod scheduler;
mod selector;
mod taint;
mod text;
mod toleration;

pub use affinity::{Affinity, NAME_FIELD, NodeAffinity, PreferredTerm, RequiredTerms, Term};
pub use eviction::Eviction;
pub use filter::{
    Clause, FenceError, HOSTNAME_LABEL, MAX_FENCED_TERMS, MAX_SELECTOR_ENTRIES, NodeFilter,
};
pub use needs::{HostPort, Needs};
pub use neighbours::{
    NodePolicy, PeerSelector, PodTerm, PodTerms, SpreadConstraint, WhenUnsatisfiable,
};
pub use node::{Host, Node};
pub use pod::{ClaimReference, Pod, PodSpec};
pub use quantity::{Quantity, QuantitySyntaxError};
pub use reading::{capped, nullable};
pub use requirement::{Operator, Requirement};
pub use resources::Amounts;
pub use selector::{LabelOperator, LabelSelector, Labels};
pub use taint::{CORDON_KEY, Effect, Taint, TaintPattern, TaintSyntaxError, is_transient_key};
pub use text::Text;
pub use toleration::{Toleration, TolerationOperator};
