//! What a verdict may ask about the cluster, and what it is told when there is no answer.

mod node_index;
mod object_store;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fmt;

pub use node_index::{ControlPlaneNode, Inventory};
pub use object_store::{DeviceClasses, ObjectName, RuntimeClass, Snapshot};

use crate::api::{Labels, Node, Text};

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
    /// It is not among the objects that a command was given.
    NotGiven,
}

/// Answers from snapshots, and notes each miss so that the caller can look it up and ask again.
///
/// The default stands for no cluster at all.
#[derive(Debug, Default)]
pub struct Facts<'a> {
    source: Source<'a>,
    misses: RefCell<BTreeSet<Fact>>,
}

#[derive(Debug, Default)]
enum Source<'a> {
    #[default]
    NoCluster,
    Cluster {
        snapshots: &'a [&'a Snapshot],
        unanswered: &'a BTreeSet<Fact>,
    },
    Given(&'a Snapshot),
}

impl<'a> Facts<'a> {
    /// The first snapshot that has an object wins. One that none has does not exist, unless it is
    /// `unanswered`.
    pub fn new(snapshots: &'a [&'a Snapshot], unanswered: &'a BTreeSet<Fact>) -> Self {
        Self { source: Source::Cluster { snapshots, unanswered }, ..Self::default() }
    }

    /// Objects that may be only some of a cluster's. With no nodes, selectors alone decide.
    pub fn given(snapshot: &'a Snapshot) -> Self {
        Self { source: Source::Given(snapshot), ..Self::default() }
    }

    /// What was asked for and not found.
    pub fn into_misses(self) -> BTreeSet<Fact> {
        self.misses.into_inner()
    }

    /// `None` when there is no cluster, where selectors alone decide.
    pub(super) fn inventory(&self) -> Result<Option<&'a Inventory>, Gap> {
        let listed = self.snapshots().iter().find_map(|snapshot| snapshot.inventory.as_ref());
        match (listed, &self.source) {
            (None, Source::Cluster { .. }) => Err(self.miss(Fact::AllNodes)),
            _ => Ok(listed),
        }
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
        let found = self.snapshots().iter().find_map(|snapshot| get(snapshot, &name));
        found.ok_or_else(|| self.miss(fact(name)))
    }

    fn snapshots(&self) -> &[&'a Snapshot] {
        match &self.source {
            Source::NoCluster => &[],
            Source::Cluster { snapshots, .. } => snapshots,
            Source::Given(snapshot) => std::slice::from_ref(snapshot),
        }
    }

    fn miss(&self, fact: Fact) -> Gap {
        let cause = match self.source {
            Source::NoCluster => Cause::NoCluster,
            Source::Given(_) => Cause::NotGiven,
            Source::Cluster { unanswered, .. }
                if fact == Fact::AllNodes || unanswered.contains(&fact) =>
            {
                Cause::NoAnswer
            }
            Source::Cluster { .. } => Cause::NotFound,
        };
        self.misses.borrow_mut().insert(fact.clone());
        Gap { fact, cause }
    }
}
