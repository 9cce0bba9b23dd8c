//! A pool: some nodes, the pods that are sent to them, and those that may come.

use super::{LabelScope, OnTrespass, Protection, Rule};
use crate::api::{LabelSelector, Toleration};

/// How firmly routed pods are held to their pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Placement {
    Required,
    Preferred { weight: i32 },
}

/// One entry of `pools`, or a pool that is made from one with `perNamespaceLabel`.
#[derive(Clone, Debug)]
pub struct Pool {
    /// Its position in the policy.
    pub index: usize,
    pub name: String,
    /// `None` without `perNamespaceLabel`.
    pub scope: Option<LabelScope>,
    /// `None` for a pool that is open to all and only adds tolerations.
    pub nodes: Option<LabelSelector>,
    pub protection: Protection,
    pub route: Vec<Rule>,
    pub placement: Placement,
    /// Whether its pods may also use their later `Required` pools.
    pub spills: bool,
    /// Whether it takes the pods that have no `Required` pool.
    pub is_default: bool,
    /// Whether the controller adds its missing taints to its nodes.
    pub keeps_taints: bool,
    /// For the `NoSchedule` taints that the controller adds where a `NoExecute` one would evict.
    pub substitute_tolerations: Vec<Toleration<'static>>,
    pub extra_tolerations: Vec<Toleration<'static>>,
    /// For routed pods that name none.
    pub runtime_class_name: Option<String>,
    /// Whether one of its rules matches every pod.
    pub is_open: bool,
}

impl Pool {
    /// Whether anyone is kept out: it is not open to all, and has a blocking taint or a fence.
    pub fn is_reserved(&self) -> bool {
        let has_blocking_taint = self.protection.blocking_taints().next().is_some();
        !self.is_open && (has_blocking_taint || self.protection.on_trespass == OnTrespass::Fence)
    }

    /// The tolerations that let a routed pod onto its nodes.
    pub fn taint_tolerations(&self) -> impl Iterator<Item = &Toleration<'static>> {
        let listed = self.protection.taints.iter().map(|listed| &listed.toleration);
        listed.chain(&self.substitute_tolerations)
    }

    /// Every toleration that a routed pod gets.
    pub fn tolerations(&self) -> impl Iterator<Item = &Toleration<'static>> {
        self.taint_tolerations().chain(&self.extra_tolerations)
    }
}

impl PartialEq for Pool {
    fn eq(&self, other: &Self) -> bool {
        self.index == other.index && self.name == other.name
    }
}
