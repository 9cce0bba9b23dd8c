//! A pod's placement as the rules amend it. The pod itself is never changed.

use super::context::{Case, Form};
use crate::api::{Node, NodeFilter, PreferredTerm, TaintPattern, Toleration};

#[derive(Clone)]
pub struct Draft<'a> {
    /// The pod's own, in their order, and then the added ones.
    pub tolerations: Vec<&'a Toleration<'a>>,
    /// New `tolerationSeconds` for some of the pod's own, by index.
    pub retimed: Vec<(usize, Option<i64>)>,
    pub filter: NodeFilter<'a>,
    pub preference: Option<PreferredTerm<'a>>,
    pub pin: Option<Pin<'a>>,
}

/// The nodes that a pod names. It is judged by them, and gets no affinity.
#[derive(Clone)]
pub enum Pin<'a> {
    /// By `nodeName` or a binding, which skip the scheduler and so NoSchedule taints.
    Direct(&'a str),
    /// By `metadata.name` in every required term.
    ByAffinity(Vec<&'a str>),
}

impl<'a> Pin<'a> {
    pub fn names(&self) -> &[&'a str] {
        match self {
            Self::Direct(name) => std::slice::from_ref(name),
            Self::ByAffinity(names) => names,
        }
    }
}

impl<'a> Draft<'a> {
    /// The pod as it was written.
    pub fn of(case: &Case<'a>) -> Self {
        let spec = &case.pod.spec;
        let filter = NodeFilter::of(spec);
        let pin = match case.form {
            Form::Binding(node) => Some(Pin::Direct(node)),
            _ if !spec.node_name.is_empty() => Some(Pin::Direct(&spec.node_name)),
            _ => filter.named_nodes().map(|names| Pin::ByAffinity(Vec::from_iter(names))),
        };
        Self {
            tolerations: spec.tolerations.iter().collect(),
            retimed: Vec::new(),
            filter,
            preference: None,
            pin,
        }
    }

    pub fn tolerates(&self, taint: TaintPattern<'_>) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// Whether the scheduler could choose the node, once its passing troubles are over.
    pub fn fits(&self, node: &Node) -> bool {
        node.barriers().all(|taint| self.tolerates(taint.exactly())) && self.filter.matches(node)
    }

    /// Adds the toleration, unless one that is there covers it.
    pub fn tolerate(&mut self, wanted: &'a Toleration<'a>) {
        if !self.tolerations.iter().any(|toleration| toleration.covers(wanted)) {
            self.tolerations.push(wanted);
        }
    }
}
