//! A node as the scheduler sees it.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use crate::api::{Node, ResourceList};

/// A node, with the fields that the scheduler reads and admission does not.
#[derive(Clone, Debug)]
pub struct NodeInfo {
    pub node: Arc<Node>,
    /// `spec.unschedulable`.
    pub is_cordoned: bool,
    pub allocatable: ResourceList<'static>,
    pub created_at: Option<Timestamp>,
}
