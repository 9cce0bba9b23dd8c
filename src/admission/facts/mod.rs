//! What a verdict may ask about the cluster, and what it is told when there is no answer.

mod inventory;
mod snapshot;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

pub use inventory::{ControlPlaneNode, Inventory};
pub use snapshot::{DeviceClasses, ObjectName, RuntimeClass, Snapshot};

use crate::placement::{Labels, Node, Text};

/// Something that a verdict can depend on.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fact {
    AllNodes,
    Node(ObjectName),
    Namespace(ObjectName),
    RuntimeClass(ObjectName),
    Claim(ObjectName),
    ClaimTemplate(ObjectName),
    Pod(ObjectName),
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, object) = match self {
            Self::AllNodes => return f.write_str("the list of nodes"),
            Self::Node(object) => ("node", object),
            Self::Namespace(object) => ("namespace", object),
            Self::RuntimeClass(object) => ("RuntimeClass", object),
            Self::Claim(object) => ("ResourceClaim", object),
            Self::ClaimTemplate(object) => ("ResourceClaimTemplate", object),
            Self::Pod(object) => ("pod", object),
        };
        write!(f, "{kind} \"{}\"", Text::from(&*object.name))
    }
}

/// A fact that could not be had.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Gap {
    pub fact: Fact,
    pub cause: Cause,
}

/// Why a fact could not be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    NoCluster,
    NotFound,
    NoAnswer,
}

/// Answers from snapshots, and notes each miss so that the caller can look it up and ask again.
///
/// The default stands for no cluster at all.
#[derive(Debug, Default)]
pub struct Facts<'a> {
    snapshots: &'a [&'a Snapshot],
    unanswered: Option<&'a BTreeSet<Fact>>,
    misses: RefCell<BTreeSet<Fact>>,
}

impl<'a> Facts<'a> {
    /// The first snapshot that has an object wins. One that none has does not exist, unless it is
    /// `unanswered`.
    pub fn new(snapshots: &'a [&'a Snapshot], unanswered: &'a BTreeSet<Fact>) -> Self {
        Self { snapshots, unanswered: Some(unanswered), misses: RefCell::default() }
    }

    /// What was asked for and not found.
    pub fn into_misses(self) -> BTreeSet<Fact> {
        self.misses.into_inner()
    }

    /// `None` when there is no cluster, where selectors alone decide.
    pub(super) fn inventory(&self) -> Result<Option<&'a Inventory>, Gap> {
        if self.snapshots.is_empty() {
            return Ok(None);
        }
        let listed = self.snapshots.iter().find_map(|snapshot| snapshot.inventory.as_ref());
        listed.map(Some).ok_or_else(|| self.miss(Fact::AllNodes))
    }

    pub(super) fn node(&self, name: &str) -> Result<&'a Node, Gap> {
        self.find(Fact::Node, ObjectName::global(name), Snapshot::node)
    }

    pub(super) fn namespace_labels(&self, name: &str) -> Result<&'a Labels<'static>, Gap> {
        self.find(Fact::Namespace, ObjectName::global(name), |known, name| {
            known.namespaces.get(name)
        })
    }

    pub(super) fn runtime_class(&self, name: &str) -> Result<&'a RuntimeClass, Gap> {
        self.find(Fact::RuntimeClass, ObjectName::global(name), |known, name| {
            known.runtime_classes.get(name)
        })
    }

    pub(super) fn claim(&self, name: ObjectName) -> Result<&'a DeviceClasses, Gap> {
        self.find(Fact::Claim, name, |known, name| known.claims.get(name))
    }

    pub(super) fn claim_template(&self, name: ObjectName) -> Result<&'a DeviceClasses, Gap> {
        self.find(Fact::ClaimTemplate, name, |known, name| known.claim_templates.get(name))
    }

    pub(super) fn pod_json(&self, name: ObjectName) -> Result<&'a String, Gap> {
        self.find(Fact::Pod, name, |known, name| known.pods.get(name))
    }

    fn find<T>(
        &self,
        fact: fn(ObjectName) -> Fact,
        name: ObjectName,
        get: impl Fn(&'a Snapshot, &ObjectName) -> Option<&'a T>,
    ) -> Result<&'a T, Gap> {
        let found = self.snapshots.iter().find_map(|snapshot| get(snapshot, &name));
        found.ok_or_else(|| self.miss(fact(name)))
    }

    fn miss(&self, fact: Fact) -> Gap {
        let cause = if self.snapshots.is_empty() {
            Cause::NoCluster
        } else if fact == Fact::AllNodes
            || self.unanswered.is_some_and(|facts| facts.contains(&fact))
        {
            Cause::NoAnswer
        } else {
            Cause::NotFound
        };
        self.misses.borrow_mut().insert(fact.clone());
        Gap { fact, cause }
    }
}
