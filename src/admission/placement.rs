//! The tolerations and affinity that a pod would have after mutation. The checks work on this, and
//! the patch is the difference between it and the pod, which is never changed.

use itertools::Itertools;

use super::checks::runtime_class::PoolRuntimeClass;
use super::context::{Origin, PodContext};
use crate::api::{
    Node, PreferredSchedulingTerm, RequiredNodeAffinity, TaintEffect, TaintPattern, Toleration,
    TolerationOperator, WorkMeter,
};
use crate::policy::{Protection, VALUE};

/// A pod's own placement fields, and what has been added to them.
#[derive(Clone)]
pub struct MutatedPlacement<'a> {
    /// The pod's own, in their order, and then the added ones.
    pub tolerations: Vec<&'a Toleration<'a>>,
    /// New `tolerationSeconds` for some of the pod's own, by index.
    pub retimed: Vec<(usize, Option<i64>)>,
    /// Those that go in front of one of the pod's own, by its index. They open no further node.
    pub inserted: Vec<(usize, &'a Toleration<'a>)>,
    /// `nodeSelector` and required affinity, with what routing and fencing have added.
    pub affinity: RequiredNodeAffinity<'a>,
    /// The terms that are added for a `Preferred` pool, or to rank several `Required` ones.
    pub preferences: Vec<PreferredSchedulingTerm<'a>>,
    pub runtime_class: Option<PoolRuntimeClass<'a>>,
    pub pin: Option<NodePin<'a>>,
    pub work: &'a WorkMeter,
}

/// The nodes that a pod names. It is judged by them.
#[derive(Clone)]
pub enum NodePin<'a> {
    /// By `nodeName` or a binding, which skip the scheduler and so NoSchedule taints.
    Direct(&'a str),
    /// By `metadata.name` in every required term.
    ByAffinity(Vec<&'a str>),
}

impl<'a> NodePin<'a> {
    pub fn names(&self) -> &[&'a str] {
        match self {
            Self::Direct(name) => std::slice::from_ref(name),
            Self::ByAffinity(names) => names,
        }
    }
}

impl<'a> MutatedPlacement<'a> {
    /// The pod as it was written.
    pub fn of(context: &PodContext<'a>) -> Self {
        let spec = &context.pod.spec;
        let affinity = RequiredNodeAffinity::metered(spec, &context.cluster.work);
        let pin = match context.origin {
            Origin::Binding(node) => Some(NodePin::Direct(node)),
            _ if !spec.node_name.is_empty() => Some(NodePin::Direct(&spec.node_name)),
            _ => affinity.named_nodes().map(|names| NodePin::ByAffinity(Vec::from_iter(names))),
        };
        Self {
            tolerations: spec.tolerations.iter().collect(),
            retimed: Vec::new(),
            inserted: Vec::new(),
            affinity,
            preferences: Vec::new(),
            runtime_class: None,
            pin,
            work: &context.cluster.work,
        }
    }

    /// The class that the pod is given.
    pub fn added_runtime_class(&self) -> Option<&PoolRuntimeClass<'a>> {
        self.runtime_class.as_ref().filter(|class| class.is_usable())
    }

    pub fn tolerates(&self, taint: TaintPattern<'_>) -> bool {
        let matches = |toleration: &&Toleration<'_>| match taint.value {
            Some(VALUE) => {
                toleration.operator != TolerationOperator::Equal
                    && toleration.may_tolerate(TaintPattern { value: None, ..taint })
            }
            _ => toleration.may_tolerate(taint),
        };
        self.work.spend(self.tolerations.len() + 1) && self.tolerations.iter().any(matches)
    }

    /// Whether the scheduler could choose the node, once its passing taints have lifted.
    pub fn fits(&self, node: &Node, protection: &Protection) -> bool {
        protection.blocking_taints_on(node).all(|taint| self.tolerates(taint.exactly()))
            && self.affinity.matches(node)
    }

    /// Adds the toleration, unless one that is there covers it.
    pub fn tolerate(&mut self, wanted: &'a Toleration<'a>) {
        if self.work.spend(2 * self.tolerations.len())
            && !self.tolerations.iter().any(|toleration| toleration.covers(wanted))
        {
            self.tolerations.push(wanted);
        }
    }

    /// Like [`Self::tolerate`], for a taint of the pod's own pool. Eviction goes by the first toleration
    /// that matches. If that one has no key and a time limit, the pod would be evicted and routed back
    /// for ever, so `wanted` goes in front of it.
    pub fn tolerate_without_time_limit(&mut self, wanted: &'a Toleration<'a>) {
        self.tolerate(wanted);
        if wanted.effect == Some(TaintEffect::NoExecute)
            && self.work.spend(2 * (self.tolerations.len() + self.inserted.len()))
            && let Some((index, first)) =
                self.tolerations.iter().find_position(|toleration| toleration.covers(wanted))
            && first.key.is_empty()
            && first.toleration_seconds.is_some()
            && !self.inserted.iter().any(|(_, toleration)| toleration.covers(wanted))
        {
            self.inserted.push((index, wanted));
        }
    }
}
