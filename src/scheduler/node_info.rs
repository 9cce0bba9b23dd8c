//! A node as the scheduler sees it.

use std::sync::Arc;

use crate::api::{Amounts, Node};

/// A node with what the scheduler needs beside: its room, and whether it is cordoned.
#[derive(Clone, Debug)]
pub struct Host {
    pub node: Arc<Node>,
    pub is_cordoned: bool,
    pub allocatable: Amounts<'static>,
}
