//! The only way in which a verdict reads the cluster. It never waits: an object that is not at hand
//! is an error, and is noted so that the server can fetch it and judge the request again.

mod node_index;
mod object_store;

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::fmt;

use k8s_openapi::jiff::Timestamp;
pub use node_index::{ControlPlaneNode, NodeIndex};
pub use object_store::{ExtendedResourceNames, ObjectStore};

use crate::api::{
    DeviceClasses, Labels, Node, ObjectKind, ObjectName, RuntimeClass, Text, WorkMeter,
};
use crate::policy::LabelPools;

/// An object, or the list of nodes, that a verdict asks for.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Lookup {
    AllNodes,
    AllDeviceClasses,
    Node(ObjectName),
    Namespace(ObjectName),
    RuntimeClass(ObjectName),
    Claim(ObjectName),
    ClaimTemplate(ObjectName),
    Pod(ObjectName),
}

impl Lookup {
    pub fn kind(&self) -> ObjectKind {
        match self {
            Self::AllNodes | Self::Node(_) => ObjectKind::Node,
            Self::AllDeviceClasses => ObjectKind::DeviceClass,
            Self::Namespace(_) => ObjectKind::Namespace,
            Self::RuntimeClass(_) => ObjectKind::RuntimeClass,
            Self::Claim(_) => ObjectKind::Claim,
            Self::ClaimTemplate(_) => ObjectKind::ClaimTemplate,
            Self::Pod(_) => ObjectKind::Pod,
        }
    }

    /// Whether only a watch can answer it.
    fn is_a_list(&self) -> bool {
        matches!(self, Self::AllNodes | Self::AllDeviceClasses)
    }
}

impl fmt::Display for Lookup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (kind, object) = match self {
            Self::AllNodes => return f.write_str("the list of nodes"),
            Self::AllDeviceClasses => return f.write_str("the list of DeviceClasses"),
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

/// A look-up that gave no object.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LookupError {
    pub lookup: Lookup,
    pub cause: LookupFailure,
}

/// Why a look-up gave no object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LookupFailure {
    /// The server runs without a cluster.
    NoCluster,
    NotFound,
    /// The API server did not answer in time.
    NoAnswer,
    /// It is not among the objects that a command was given.
    NotGiven,
}

/// Answers look-ups from object stores, and notes each miss. The default stands for no cluster.
#[derive(Debug, Default)]
pub struct ClusterView<'a> {
    backing: Backing<'a>,
    /// The kinds whose objects in the first store may be out of date, and so are not used.
    stale: &'a [ObjectKind],
    /// Counts the steps of the current verdict.
    pub work: WorkMeter,
    misses: RefCell<BTreeSet<Lookup>>,
    now: OnceCell<Timestamp>,
    /// The pools that verdicts have made for values of a `perNamespaceLabel`.
    pub(super) label_pools: LabelPools,
}

#[derive(Debug, Default)]
enum Backing<'a> {
    #[default]
    NoCluster,
    Cluster {
        stores: &'a [&'a ObjectStore],
        unanswered: &'a BTreeSet<Lookup>,
    },
    Given(&'a ObjectStore),
}

impl<'a> ClusterView<'a> {
    /// The last store that has an object wins. One that none has does not exist, unless it is
    /// `unanswered`.
    pub fn new(stores: &'a [&'a ObjectStore], unanswered: &'a BTreeSet<Lookup>) -> Self {
        Self { backing: Backing::Cluster { stores, unanswered }, ..Self::default() }
    }

    /// Objects that may be only some of a cluster's. With no nodes, selectors alone decide.
    pub fn given(store: &'a ObjectStore) -> Self {
        Self { backing: Backing::Given(store), ..Self::default() }
    }

    /// The same view, without the first store's objects of these kinds.
    pub fn without_stale(self, stale: &'a [ObjectKind]) -> Self {
        Self { stale, ..self }
    }

    /// The same view, at this moment in place of this machine's time.
    pub fn at(self, now: Timestamp) -> Self {
        Self { now: now.into(), ..self }
    }

    /// It stays the same, so that a rule does not end halfway through a verdict.
    pub fn now(&self) -> Timestamp {
        *self.now.get_or_init(Timestamp::now)
    }

    /// What was asked for and not found.
    pub fn into_misses(self) -> BTreeSet<Lookup> {
        self.misses.into_inner()
    }

    /// `None` when there is no cluster, where selectors alone decide.
    pub(super) fn node_index(&self) -> Result<Option<&'a NodeIndex>, LookupError> {
        let listed = self.current(ObjectKind::Node).find_map(|store| store.node_index.as_ref());
        match (listed, &self.backing) {
            (None, Backing::Cluster { .. }) => Err(self.miss(Lookup::AllNodes)),
            _ => Ok(listed),
        }
    }

    pub(super) fn node(&self, name: &str) -> Result<&'a Node, LookupError> {
        self.find(Lookup::Node, ObjectName::global(name), ObjectStore::node)
    }

    /// The node as it was last seen, however long ago that was.
    pub(super) fn last_known_node(&self, name: &str) -> Option<&'a Node> {
        self.stores().iter().find_map(|store| store.node(&ObjectName::global(name)))
    }

    /// The DeviceClasses whose devices a pod gets by asking for this resource.
    pub(super) fn device_classes_of(
        &self,
        resource: &str,
    ) -> Result<impl Iterator<Item = &'a str>, LookupError> {
        if self.stale.contains(&ObjectKind::DeviceClass) {
            return Err(self.miss(Lookup::AllDeviceClasses));
        }
        self.work.spend(self.stores().iter().map(|store| store.device_classes.len()).sum());
        let classes = self.stores().iter().flat_map(|store| &store.device_classes);
        let serving = classes.filter(move |(_, served)| served.as_deref() == Some(resource));
        Ok(serving.map(|(class, _)| &*class.name))
    }

    pub(super) fn namespace_labels(&self, name: &str) -> Result<&'a Labels<'static>, LookupError> {
        self.find(Lookup::Namespace, ObjectName::global(name), |known, name| {
            known.namespaces.get(name)
        })
    }

    /// Has the server read the namespace from the API server and judge the request again, since its watch may be behind.
    pub(super) fn confirm_namespace(&self, name: &str) {
        if let Backing::Cluster { .. } = self.backing {
            self.misses.borrow_mut().insert(Lookup::Namespace(ObjectName::global(name)));
        }
    }

    pub(super) fn runtime_class(&self, name: &str) -> Result<&'a RuntimeClass, LookupError> {
        self.find(Lookup::RuntimeClass, ObjectName::global(name), |known, name| {
            known.runtime_classes.get(name)
        })
    }

    pub(super) fn claim(&self, name: ObjectName) -> Result<&'a DeviceClasses, LookupError> {
        self.find(Lookup::Claim, name, |known, name| known.claims.get(name))
    }

    pub(super) fn claim_template(
        &self,
        name: ObjectName,
    ) -> Result<&'a DeviceClasses, LookupError> {
        self.find(Lookup::ClaimTemplate, name, |known, name| known.claim_templates.get(name))
    }

    pub(super) fn pod_json(&self, name: ObjectName) -> Result<&'a String, LookupError> {
        self.find(Lookup::Pod, name, |known, name| known.pods.get(name))
    }

    fn find<T>(
        &self,
        lookup: fn(ObjectName) -> Lookup,
        name: ObjectName,
        get: impl Fn(&'a ObjectStore, &ObjectName) -> Option<&'a T>,
    ) -> Result<&'a T, LookupError> {
        self.work.spend(10 * WorkMeter::LOOKUP);
        let kind = lookup(ObjectName::global("")).kind();
        let found = self.current(kind).rev().find_map(|store| get(store, &name));
        found.ok_or_else(|| self.miss(lookup(name)))
    }

    /// The stores whose objects of this kind are up to date.
    fn current(&self, kind: ObjectKind) -> impl DoubleEndedIterator<Item = &'a ObjectStore> {
        self.stores().iter().copied().skip(usize::from(self.stale.contains(&kind)))
    }

    fn stores(&self) -> &[&'a ObjectStore] {
        match &self.backing {
            Backing::NoCluster => &[],
            Backing::Cluster { stores, .. } => stores,
            Backing::Given(store) => std::slice::from_ref(store),
        }
    }

    fn miss(&self, lookup: Lookup) -> LookupError {
        let cause = match self.backing {
            Backing::NoCluster => LookupFailure::NoCluster,
            Backing::Given(_) => LookupFailure::NotGiven,
            Backing::Cluster { unanswered, .. }
                if lookup.is_a_list() || unanswered.contains(&lookup) =>
            {
                LookupFailure::NoAnswer
            }
            Backing::Cluster { .. } => LookupFailure::NotFound,
        };
        self.misses.borrow_mut().insert(lookup.clone());
        LookupError { lookup, cause }
    }
}
