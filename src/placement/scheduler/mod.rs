//! Which nodes a pod fits, and which it likes best, as kube-scheduler decides with its default
//! plugins. Volumes, devices and preemption are left out.

mod attempt;
mod cluster;
mod company;
mod misfit;
mod score;
mod spread;
mod topology;

pub use attempt::{Attempt, Survey};
pub use cluster::{Applicant, Cluster, HostId, Occupant, Profile, Resident};
pub use misfit::{Misfit, Shortage};
