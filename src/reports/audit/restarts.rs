//! Tries out the replacement of pods before `audit` advises it.
//!
//! The old pods stay in the simulated cluster, and so does each replacement that is advised. So all the
//! restarts in one report fit together, in any order.

use std::cell::{OnceCell, RefCell};
use std::fmt;
use std::rc::Rc;

use itertools::Itertools;

use crate::api::{Node, PodSpec, Taint, Text};
use crate::reports::accelerators::is_accelerator;
use crate::reports::node_traits::{ARCH_LABEL, accelerator_model, label, spot_label};
use crate::reports::workload_pods::NamedPod;
use crate::reports::{node_supply, scheduler_input};
use crate::scheduler::{
    AssignedPod, ClaimState, Cluster, PendingPod, PodInfo, PodVolumes, SchedulingCycle,
};
use crate::snapshot::{ClusterSnapshot, InternedPod};

pub struct Restarts<'c> {
    snapshot: &'c ClusterSnapshot,
    /// Built for the first restart. `None` if a pod cannot be read.
    cluster: OnceCell<Option<RefCell<Cluster<'c>>>>,
}

/// A pod that runs where its replacement would not.
#[derive(Clone, Copy)]
pub struct LeavingPod<'c> {
    pub pod: NamedPod<'c>,
    /// Whether the policy keeps it off that node, so that losing it is the point.
    pub is_trespassing: bool,
}

/// Why pods are better left running.
#[derive(Clone)]
pub enum Risk {
    Pending,
    /// What would tell was not read.
    Unknown,
    /// The old pod keeps a volume that only one node can have, until the new one runs.
    HeldVolume,
    /// It mounts a folder of its node.
    HostPath,
    /// The replacement would land on this node, which is worse in this way.
    Worse(String, String),
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Pending => f.write_str("Leave its pods running: no node suits a new one or has room for it. Add such a node, or change its selectors or the route."),
            Self::Unknown => f.write_str("Leave its pods running until you know that new ones fit. That depends on volumes or devices that were not read."),
            Self::HeldVolume => f.write_str("Leave its pods running until its strategy is Recreate. A rolling update would stall, since the old pod holds a volume that the new one needs."),
            Self::HostPath => f.write_str("Leave its pods running until you have moved what they keep on their nodes, under hostPath."),
            Self::Worse(node, how) => write!(f, "Leave its pods running: a new one could land on {node}, which {how}. Unless you mean that, change the policy so that it keeps its nodes."),
        }
    }
}

impl<'c> Restarts<'c> {
    pub fn new(snapshot: &'c ClusterSnapshot) -> Self {
        Self { snapshot, cluster: OnceCell::new() }
    }

    /// Places one pod for each that leaves. `admitted` is the spec of `template` after admission.
    pub fn risk(
        &self,
        template: &'c InternedPod,
        admitted: &PodSpec<'_>,
        must_surge: bool,
        leaving: &[LeavingPod<'c>],
    ) -> Option<Risk> {
        let build = || {
            let mut cluster =
                scheduler_input::cluster(self.snapshot, self.snapshot.hosts.values(), |_| true)
                    .ok()?;
            // Unless it must surge, a pod lets go of its claims before it is replaced.
            cluster.claims_in_use.clear();
            Some(RefCell::new(cluster))
        };
        let namespace = &leaving.first()?.pod.name.namespace;
        let mut claims = template
            .volumes
            .iter()
            .filter_map(|volume| self.snapshot.storage.claim(namespace, &volume.claim_name(None)?));
        if template.has_host_path {
            return Some(Risk::HostPath);
        } else if must_surge && claims.any(|claim| claim.spec.is_for_one_node()) {
            return Some(Risk::HeldVolume);
        }
        let (Some(cluster), Ok(labels), Ok(scheduling)) =
            (self.cluster.get_or_init(build), template.labels(), template.scheduling())
        else {
            return Some(Risk::Unknown);
        };
        let info = PodInfo { namespace, labels, scheduling: Rc::new(scheduling) };
        let claims_of = |leaving: &LeavingPod<'_>| {
            leaving
                .pod
                .record
                .interned
                .volumes
                .iter()
                .map(|volume| volume.claim_name(None))
                .collect_vec()
        };
        for alike in leaving.chunk_by(|a, b| claims_of(a) == claims_of(b)) {
            let volumes = PodVolumes {
                volumes: &alike.first()?.pod.record.interned.volumes,
                pod_names: Vec::new(),
            };
            let replacement = PendingPod { info: info.clone(), spec: admitted.clone(), volumes };
            let placed = self.place(&cluster.borrow(), &replacement, alike);
            match placed {
                Ok(placed) => cluster.borrow_mut().add_pods(info.clone(), placed),
                Err(risk) => return Some(risk),
            }
        }
        None
    }

    fn place(
        &self,
        cluster: &Cluster<'_>,
        replacement: &PendingPod<'_>,
        leaving: &[LeavingPod<'_>],
    ) -> Result<Vec<AssignedPod<'c>>, Risk> {
        let (mut cycle, mut placed) = (SchedulingCycle::new(cluster, replacement), Vec::new());
        let needs_devices = !replacement.spec.resource_claims.is_empty()
            || replacement
                .info
                .scheduling
                .requests
                .keys()
                .any(|resource| cluster.is_met_by_dra(resource));
        let lacks_storage =
            cycle.claims().iter().any(|claim| matches!(claim.state, ClaimState::Unknown));
        for LeavingPod { pod, is_trespassing } in leaving {
            let new_node;
            let destination = match cycle.place_next() {
                Some(node_id) => {
                    placed.push(AssignedPod { name: None, node_id, is_terminating: false });
                    &*cluster.node_info(node_id).ok_or(Risk::Unknown)?.node
                }
                None => {
                    let mut node_pools =
                        node_supply::obstacles(self.snapshot, replacement, cycle.claims())
                            .into_iter();
                    new_node = node_pools
                        .find(|(_, obstacle)| obstacle.is_none())
                        .ok_or(Risk::Pending)?
                        .0
                        .typical_node();
                    &new_node
                }
            };
            let current = pod.record.node.as_deref().and_then(|node| self.snapshot.hosts.get(node));
            if let Some(how) = current.and_then(|current| {
                how_worse(replacement, &current.node, destination, *is_trespassing)
            }) {
                return Err(Risk::Worse(Text::from(&*destination.name).to_string(), how));
            }
        }
        if needs_devices || lacks_storage { Err(Risk::Unknown) } else { Ok(placed) }
    }
}

fn how_worse(
    pod: &PendingPod<'_>,
    current: &Node,
    destination: &Node,
    is_trespassing: bool,
) -> Option<String> {
    let differing = |read: fn(&Node) -> Option<&str>| {
        let (now, then) = (read(current)?, read(destination)?);
        (now != then).then(|| format!("{} and not {}", Text::from(then), Text::from(now)))
    };
    let chose_it = |taint: &&Taint| {
        pod.spec
            .tolerations
            .iter()
            .any(|toleration| !toleration.key.is_empty() && toleration.tolerates(taint.exactly()))
    };
    let own_taint = current
        .blocking_taints()
        .filter(chose_it)
        .find(|taint| !destination.taints.contains(taint));
    let uses_an_accelerator =
        pod.info.scheduling.requests.keys().any(|resource| is_accelerator(resource));
    if let Some(taint) = own_taint.filter(|_| !is_trespassing) {
        Some(format!("is not one of the nodes tainted {taint} that it runs on"))
    } else if spot_label(destination).is_some() && spot_label(current).is_none() {
        Some("is a spot node".into())
    } else if let Some(change) = differing(|node| label(node, ARCH_LABEL))
        .or_else(|| differing(|node| label(node, "kubernetes.io/os")))
    {
        Some(format!("is {change}"))
    } else {
        differing(accelerator_model)
            .filter(|_| uses_an_accelerator)
            .map(|change| format!("has {change}"))
    }
}
