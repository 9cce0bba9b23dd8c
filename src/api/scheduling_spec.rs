//! What the scheduler reads of a pod beyond its tolerations and node selectors. Admission needs
//! none of it, so a review does not pay for it.

use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::resources::ResourceRequirements;
use super::{
    Labels, PodAffinity, PodAffinityTerm, Quantity, ResourceList, Text, TopologySpreadConstraint,
    WhenUnsatisfiable, nullable,
};

const ANY_ADDRESS: &str = "0.0.0.0";

/// Read from a pod's `spec`.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Spec<'a>", bound(deserialize = "'de: 'a"))]
pub struct SchedulingSpec<'a> {
    /// The pod's effective requests, overhead included. Has no entry of zero.
    pub requests: ResourceList<'a>,
    pub host_ports: Vec<HostPort<'a>>,
    pub topology_spread: Vec<TopologySpreadConstraint<'a>>,
    pub pod_affinity: PodAffinity<'a>,
    pub pod_anti_affinity: PodAffinity<'a>,
    pub scheduler_name: Text<'a>,
    /// `None` until the API server has looked up `priority_class_name`.
    pub priority: Option<i32>,
    pub priority_class_name: Text<'a>,
    /// Whether it has `schedulingGates`.
    pub is_gated: bool,
}

/// A container's `hostPort`, with its `hostIP` and protocol.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPort<'a> {
    host_ip: Text<'a>,
    protocol: Text<'a>,
    pub number: u16,
}

impl HostPort<'_> {
    pub fn conflicts_with(&self, other: &HostPort<'_>) -> bool {
        let host_ips = [&*self.host_ip, &other.host_ip];
        self.number == other.number
            && *self.protocol == *other.protocol
            && (*self.host_ip == *other.host_ip || host_ips.contains(&ANY_ADDRESS))
    }
}

impl fmt::Display for HostPort<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.protocol)
    }
}

impl<'a> SchedulingSpec<'a> {
    /// The topology spread constraints that filter nodes.
    pub fn hard_spread(&self) -> impl Iterator<Item = &TopologySpreadConstraint<'a>> {
        let constraints = self.topology_spread.iter();
        constraints
            .filter(|constraint| constraint.when_unsatisfiable == WhenUnsatisfiable::DoNotSchedule)
    }

    /// Every term of its pod affinity and anti-affinity, required or preferred.
    pub fn inter_pod_terms(&self) -> impl Iterator<Item = &PodAffinityTerm<'a>> {
        self.pod_affinity.terms().chain(self.pod_anti_affinity.terms())
    }

    /// Folds `matchLabelKeys` into the selectors, as the API server does when it creates a pod.
    pub fn merge_label_keys(&mut self, labels: &Labels<'a>) {
        self.pod_affinity.merge_label_keys(labels);
        self.pod_anti_affinity.merge_label_keys(labels);
    }

    /// Adds a RuntimeClass's overhead, then drops zeros and rounds as the scheduler does.
    pub fn add_overhead(&mut self, overhead: &ResourceList<'a>) {
        for (name, quantity) in overhead {
            *self.requests.entry(name.clone()).or_default() += *quantity;
        }
        self.requests.retain(|_, quantity| *quantity > Quantity::ZERO);
        for (name, quantity) in &mut self.requests {
            *quantity = quantity.as_counted(name);
        }
    }
}

/// The fields as they are written, which [`SchedulingSpec`] sums up.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec<'a> {
    #[serde(borrow, deserialize_with = "nullable")]
    containers: Vec<Container<'a>>,
    #[serde(borrow, deserialize_with = "nullable")]
    init_containers: Vec<Container<'a>>,
    #[serde(borrow, deserialize_with = "nullable")]
    resources: ResourceRequirements<'a>,
    #[serde(borrow, deserialize_with = "nullable")]
    overhead: ResourceList<'a>,
    host_network: Option<bool>,
    #[serde(borrow, deserialize_with = "nullable")]
    topology_spread_constraints: Vec<TopologySpreadConstraint<'a>>,
    #[serde(borrow, deserialize_with = "nullable")]
    affinity: Affinity<'a>,
    #[serde(borrow)]
    scheduler_name: Text<'a>,
    priority: Option<i32>,
    #[serde(borrow)]
    priority_class_name: Text<'a>,
    #[serde(deserialize_with = "nullable")]
    scheduling_gates: Vec<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Affinity<'a> {
    #[serde(borrow, deserialize_with = "nullable")]
    pod_affinity: PodAffinity<'a>,
    #[serde(borrow, deserialize_with = "nullable")]
    pod_anti_affinity: PodAffinity<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container<'a> {
    #[serde(borrow, deserialize_with = "nullable")]
    resources: ResourceRequirements<'a>,
    #[serde(borrow, deserialize_with = "nullable")]
    ports: Vec<Port<'a>>,
    #[serde(borrow)]
    restart_policy: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port<'a> {
    container_port: Option<u16>,
    host_port: Option<u16>,
    #[serde(borrow, rename = "hostIP")]
    host_ip: Text<'a>,
    #[serde(borrow)]
    protocol: Text<'a>,
}

impl Container<'_> {
    fn is_sidecar(&self) -> bool {
        *self.restart_policy == *"Always"
    }
}

impl<'a> Spec<'a> {
    /// For each resource, the most that is requested at one time: by an init container and the
    /// sidecars started before it, or by all the containers and sidecars.
    fn requests(&self) -> ResourceList<'a> {
        let (mut totals, mut init_peaks) = (ResourceList::new(), Vec::new());
        for container in &self.init_containers {
            if container.is_sidecar() {
                container.resources.add_to(&mut totals);
            } else {
                let requests = container.resources.requests();
                let of_sidecars = |name| totals.get(name).copied().unwrap_or_default();
                init_peaks.extend(
                    requests.map(|(name, quantity)| (name.clone(), quantity + of_sidecars(name))),
                );
            }
        }
        self.containers.iter().for_each(|container| container.resources.add_to(&mut totals));
        for (name, peak) in init_peaks {
            let total = totals.entry(name).or_default();
            *total = peak.max(*total);
        }
        self.resources.apply_pod_level(&mut totals);
        totals
    }

    fn host_ports(&self) -> Vec<HostPort<'a>> {
        let or_default =
            |text: &Text<'a>, default| if text.is_empty() { default } else { text.clone() };
        let host_port = |port: &Port<'a>| {
            // With `hostNetwork`, the API server defaults `hostPort` to `containerPort`.
            let implied = port.container_port.filter(|_| self.host_network == Some(true));
            Some(HostPort {
                number: port.host_port.filter(|number| *number > 0).or(implied)?,
                host_ip: or_default(&port.host_ip, ANY_ADDRESS.into()),
                protocol: or_default(&port.protocol, "TCP".into()),
            })
        };
        let sidecars = self.init_containers.iter().filter(|container| container.is_sidecar());
        sidecars
            .chain(&self.containers)
            .flat_map(|container| &container.ports)
            .filter_map(host_port)
            .collect()
    }
}

impl<'a> From<Spec<'a>> for SchedulingSpec<'a> {
    fn from(spec: Spec<'a>) -> Self {
        let mut scheduling = Self {
            requests: spec.requests(),
            host_ports: spec.host_ports(),
            topology_spread: spec.topology_spread_constraints,
            pod_affinity: spec.affinity.pod_affinity,
            pod_anti_affinity: spec.affinity.pod_anti_affinity,
            scheduler_name: spec.scheduler_name,
            priority: spec.priority,
            priority_class_name: spec.priority_class_name,
            is_gated: !spec.scheduling_gates.is_empty(),
        };
        scheduling.add_overhead(&spec.overhead);
        scheduling
    }
}
