//! Which nodes a pod fits, and how they score, as kube-scheduler decides with its default
//! plugins. Devices and preemption are left out.

mod cluster;
mod cycle;
mod eviction;
mod failure;
mod node_answers;
mod node_info;
mod plugins;
mod score;
mod topology;
mod volume_claims;

pub use cluster::{AssignedPod, Cluster, NodeId, PendingPod, PodInfo, PodRef};
pub use cycle::{FilterResult, SchedulingCycle};
pub use eviction::Eviction;
pub use failure::{FilterFailure, InsufficientResource};
pub use node_info::NodeInfo;
pub use volume_claims::{ClaimProblem, ClaimState, PodClaim, PodVolumes, WaitingClaim};
