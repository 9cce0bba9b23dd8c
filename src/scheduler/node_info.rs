//! A node as the scheduler sees it.

use std::sync::Arc;

use crate::api::{Node, ResourceList};

/// A node with what the scheduler needs beside: its room, and whether it is cordoned.
#[derive(Clone, Debug)]
pub struct NodeInfo {
    pub node: Arc<Node>,
    pub is_cordoned: bool,
    pub allocatable: ResourceList<'static>,
}
