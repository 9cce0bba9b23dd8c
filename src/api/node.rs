//! The parts of a node that decide which pods it takes.

use super::{Labels, Taint, is_transient_key};

/// A node's name, labels and taints.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    pub name: String,
    pub labels: Labels<'static>,
    pub taints: Vec<Taint>,
}

impl Node {
    /// The blocking taints that an admin put there to stay.
    pub fn blocking_taints(&self) -> impl Iterator<Item = &Taint> + Clone {
        self.taints.iter().filter(|taint| taint.effect.blocks() && !is_transient_key(&taint.key))
    }
}
