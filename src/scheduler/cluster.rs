//! Nodes and the pods on them, indexed so that placing a pod reads only the pods that matter.

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use super::topology::Topology;
use crate::api::{Amounts, HostPort, Labels, Needs, Pod, PodSpec, PodTerm, Text};
use crate::scheduler::Host;

/// A node's position in its [`Cluster`].
pub type HostId = usize;

/// What other pods see of a pod. Replicas share one.
#[derive(Clone, Debug)]
pub struct Profile<'a> {
    pub namespace: &'a str,
    pub labels: Labels<'a>,
    pub needs: Rc<Needs<'a>>,
}

/// A pod that is looking for a node.
#[derive(Clone, Debug)]
pub struct Applicant<'a> {
    pub profile: Profile<'a>,
    pub spec: PodSpec<'a>,
}

impl<'a> Applicant<'a> {
    /// The view that admission takes.
    pub fn pod(&self) -> Pod<'a> {
        Pod::new(self.profile.labels.clone(), self.spec.clone())
    }
}

/// A pod that has a node.
#[derive(Clone, Copy, Debug)]
pub struct Resident<'a> {
    /// `None` for one that is only predicted.
    pub name: Option<&'a str>,
    pub host: HostId,
    pub is_terminating: bool,
}

/// A resident, as it is named in a reason.
#[derive(Clone, Copy, Debug)]
pub struct Occupant<'a> {
    pub namespace: &'a str,
    pub name: Option<&'a str>,
}

impl fmt::Display for Occupant<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name {
            Some(name) => write!(f, "pod {}/{}", Text::from(self.namespace), Text::from(name)),
            None => f.write_str("a replica placed before it"),
        }
    }
}

pub(super) struct Cohort<'a> {
    pub profile: Profile<'a>,
    pub residents: Vec<Resident<'a>>,
}

/// What is taken on one node.
#[derive(Clone, Default)]
pub(super) struct Load<'a> {
    pub pods: u32,
    pub requested: Amounts<'a>,
    pub ports: Vec<(HostPort<'a>, Occupant<'a>)>,
}

pub struct Cluster<'a> {
    pub(super) hosts: Vec<(&'a Host, Load<'a>)>,
    ids: HashMap<&'a str, HostId>,
    namespace_labels: HashMap<&'a str, &'a Labels<'a>>,
    cohorts: HashMap<&'a str, Vec<Rc<Cohort<'a>>>>,
    /// Cohorts with pod affinity of either sign that looks only in their own namespace.
    local_watchers: HashMap<&'a str, Vec<Rc<Cohort<'a>>>>,
    /// Those with a term that looks further.
    far_watchers: Vec<Rc<Cohort<'a>>>,
    topologies: RefCell<HashMap<String, Rc<Topology>>>,
    lowest_priority: i32,
}

impl<'a> Cluster<'a> {
    /// A cluster with no pods.
    pub fn new(
        hosts: impl Iterator<Item = &'a Host>,
        namespace_labels: HashMap<&'a str, &'a Labels<'a>>,
    ) -> Self {
        let hosts: Vec<_> = hosts.map(|host| (host, Load::default())).collect();
        Self {
            ids: hosts.iter().enumerate().map(|(id, (host, _))| (&*host.node.name, id)).collect(),
            hosts,
            namespace_labels,
            cohorts: HashMap::new(),
            local_watchers: HashMap::new(),
            far_watchers: Vec::new(),
            topologies: RefCell::default(),
            lowest_priority: i32::MAX,
        }
    }

    /// Puts pods that are alike on their nodes.
    pub fn settle(&mut self, profile: Profile<'a>, residents: Vec<Resident<'a>>) {
        let Profile { namespace, needs, .. } = &profile;
        for Resident { name, host, .. } in &residents {
            let Some((_, load)) = self.hosts.get_mut(*host) else { continue };
            load.pods += 1;
            for (resource, amount) in &needs.requests {
                *load.requested.entry(resource.clone()).or_default() += *amount;
            }
            let occupant = Occupant { namespace, name: *name };
            load.ports.extend(needs.host_ports.iter().map(|port| (port.clone(), occupant)));
            self.lowest_priority = self.lowest_priority.min(needs.priority.unwrap_or(0));
        }
        let terms = || needs.affinity.all().chain(needs.anti_affinity.all());
        let watchers = terms().next().map(|_| match terms().all(PodTerm::is_local) {
            true => self.local_watchers.entry(namespace).or_default(),
            false => &mut self.far_watchers,
        });
        let cohort = Rc::new(Cohort { profile, residents });
        watchers.into_iter().for_each(|watchers| watchers.push(cohort.clone()));
        self.cohorts.entry(cohort.profile.namespace).or_default().push(cohort);
    }

    pub fn id_of(&self, node: &str) -> Option<HostId> {
        self.ids.get(node).copied()
    }

    pub fn host(&self, id: HostId) -> Option<&'a Host> {
        self.hosts.get(id).map(|(host, _)| *host)
    }

    pub fn hosts(&self) -> impl ExactSizeIterator<Item = (HostId, &'a Host)> {
        self.hosts.iter().map(|(host, _)| *host).enumerate()
    }

    /// Whether some pod here has a lower priority.
    pub fn has_pods_below(&self, priority: i32) -> bool {
        self.lowest_priority < priority
    }

    /// Whether the labels of any namespace are known.
    pub fn knows_namespaces(&self) -> bool {
        !self.namespace_labels.is_empty()
    }

    pub(super) fn cohorts_in(&self, namespace: &str) -> impl Iterator<Item = &Cohort<'a>> {
        self.cohorts.get(namespace).into_iter().flatten().map(Rc::as_ref)
    }

    /// The cohorts that a term of a pod in this namespace selects.
    pub(super) fn selected_by<'s>(
        &'s self,
        term: &'s PodTerm<'_>,
        owner: &'s str,
    ) -> impl Iterator<Item = &'s Cohort<'a>> {
        let beyond = self.cohorts.keys().filter(move |name| self.looks_in(term, owner, name));
        let namespaces = if term.is_local() {
            vec![owner]
        } else {
            itertools::sorted(beyond.copied()).collect()
        };
        let cohorts = namespaces.into_iter().flat_map(|namespace| self.cohorts_in(namespace));
        cohorts.filter(|cohort| {
            term.label_selector.as_ref().is_some_and(|own| own.matches(&cohort.profile.labels))
        })
    }

    /// The cohorts whose terms may select a pod in this namespace.
    pub(super) fn watching(&self, namespace: &str) -> impl Iterator<Item = &Cohort<'a>> {
        self.local_watchers
            .get(namespace)
            .into_iter()
            .flatten()
            .chain(&self.far_watchers)
            .map(Rc::as_ref)
    }

    /// Whether a term of a pod in the namespace `owner` selects this pod.
    pub(super) fn selects(&self, term: &PodTerm<'_>, owner: &str, pod: &Profile<'_>) -> bool {
        term.label_selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels))
            && self.looks_in(term, owner, pod.namespace)
    }

    pub(super) fn topology(&self, key: &str) -> Rc<Topology> {
        let mut known = self.topologies.borrow_mut();
        if let Some(topology) = known.get(key) {
            return topology.clone();
        }
        let topology = Rc::new(Topology::new(key, self.hosts().map(|(_, host)| &*host.node)));
        known.insert(key.to_owned(), topology.clone());
        topology
    }

    fn looks_in(&self, term: &PodTerm<'_>, owner: &str, namespace: &str) -> bool {
        if term.is_local() {
            return namespace == owner;
        }
        let labels = self.namespace_labels.get(namespace);
        term.namespaces.iter().any(|listed| **listed == *namespace)
            || (term.namespace_selector.as_ref())
                .is_some_and(|selector| selector.matches(labels.unwrap_or(&&Labels::new())))
    }
}
