//! What the scheduler reads of a pod beyond its tolerations and node selectors. Admission needs
//! none of it, so a review does not pay for it.

use std::fmt;

use serde::Deserialize;
use serde::de::IgnoredAny;

use super::resources::ResourceRequirements;
use super::{
    Labels, PodAffinity, Quantity, ResourceList, Text, TopologySpreadConstraint, nullable,
};

const ANY_ADDRESS: &str = "0.0.0.0";

/// Read from a pod's `spec`.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "Spec<'a>", bound(deserialize = "'de: 'a"))]
pub struct SchedulingSpec<'a> {
    /// All that the pod takes from its node. None is zero.
    pub requests: ResourceList<'a>,
    pub host_ports: Vec<HostPort<'a>>,
    pub spread: Vec<TopologySpreadConstraint<'a>>,
    pub affinity: PodAffinity<'a>,
    pub anti_affinity: PodAffinity<'a>,
    pub scheduler_name: Text<'a>,
    /// `None` until the API server has looked up `priority_class_name`.
    pub priority: Option<i32>,
    pub priority_class_name: Text<'a>,
    pub claims_volumes: bool,
    pub is_gated: bool,
}

/// A port on the node itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct HostPort<'a> {
    address: Text<'a>,
    protocol: Text<'a>,
    pub number: u16,
}

impl HostPort<'_> {
    pub fn collides_with(&self, other: &HostPort<'_>) -> bool {
        let addresses = [&*self.address, &other.address];
        self.number == other.number
            && *self.protocol == *other.protocol
            && (*self.address == *other.address || addresses.contains(&ANY_ADDRESS))
    }
}

impl fmt::Display for HostPort<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.protocol)
    }
}

impl<'a> SchedulingSpec<'a> {
    /// Folds `matchLabelKeys` into the selectors, as the API server does when it creates a pod.
    pub fn merge_label_keys(&mut self, labels: &Labels<'a>) {
        self.affinity.merge_label_keys(labels);
        self.anti_affinity.merge_label_keys(labels);
    }

    /// Adds what a RuntimeClass costs.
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
    volumes: Vec<Volume>,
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Volume {
    #[serde(alias = "ephemeral")]
    persistent_volume_claim: Option<IgnoredAny>,
}

impl Container<'_> {
    fn is_sidecar(&self) -> bool {
        *self.restart_policy == *"Always"
    }
}

impl<'a> Spec<'a> {
    /// The most that runs at once: an init container with the sidecars before it, or all the rest.
    fn requests(&self) -> ResourceList<'a> {
        let (mut lasting, mut peaks) = (ResourceList::new(), Vec::new());
        for container in &self.init_containers {
            if container.is_sidecar() {
                container.resources.add_to(&mut lasting);
            } else {
                let own = container.resources.requests();
                let beside = |name| lasting.get(name).copied().unwrap_or_default();
                peaks.extend(own.map(|(name, quantity)| (name.clone(), quantity + beside(name))));
            }
        }
        self.containers.iter().for_each(|container| container.resources.add_to(&mut lasting));
        for (name, peak) in peaks {
            let total = lasting.entry(name).or_default();
            *total = peak.max(*total);
        }
        self.resources.overrule(&mut lasting);
        lasting
    }

    fn host_ports(&self) -> Vec<HostPort<'a>> {
        let or = |text: &Text<'a>, default| if text.is_empty() { default } else { text.clone() };
        let on_host = |port: &Port<'a>| {
            let implied = port.container_port.filter(|_| self.host_network == Some(true));
            Some(HostPort {
                number: port.host_port.filter(|number| *number > 0).or(implied)?,
                address: or(&port.host_ip, ANY_ADDRESS.into()),
                protocol: or(&port.protocol, "TCP".into()),
            })
        };
        let sidecars = self.init_containers.iter().filter(|container| container.is_sidecar());
        sidecars.chain(&self.containers).flat_map(|own| &own.ports).filter_map(on_host).collect()
    }
}

impl<'a> From<Spec<'a>> for SchedulingSpec<'a> {
    fn from(spec: Spec<'a>) -> Self {
        let mut scheduling = Self {
            requests: spec.requests(),
            host_ports: spec.host_ports(),
            spread: spec.topology_spread_constraints,
            affinity: spec.affinity.pod_affinity,
            anti_affinity: spec.affinity.pod_anti_affinity,
            scheduler_name: spec.scheduler_name,
            priority: spec.priority,
            priority_class_name: spec.priority_class_name,
            claims_volumes: spec.volumes.iter().any(|own| own.persistent_volume_claim.is_some()),
            is_gated: !spec.scheduling_gates.is_empty(),
        };
        scheduling.add_overhead(&spec.overhead);
        scheduling
    }
}
