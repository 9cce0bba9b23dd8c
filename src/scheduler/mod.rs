//! Which nodes a pod fits, and which it likes best, as kube-scheduler decides with its default
//! plugins. Volumes, devices and preemption are left out.

mod cluster;
mod cycle;
mod eviction;
mod failure;
mod inter_pod_affinity;
mod node_info;
mod score;
mod topology;
mod topology_spread;

pub use cluster::{Applicant, Cluster, HostId, Occupant, Profile, Resident};
pub use cycle::{Attempt, Survey};
pub use eviction::Eviction;
pub use failure::{Misfit, Shortage};
pub use node_info::Host;
