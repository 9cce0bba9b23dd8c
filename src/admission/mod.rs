//! From a policy, a request and facts about the cluster to a verdict. Does no I/O.

mod checks;
mod cluster_view;
mod context;
mod defaults;
mod dry_run;
pub mod match_conditions;
mod messages;
mod patch;
mod placement;
mod request;
mod running_pod;
mod validate;
mod verdict;
mod violation;

use crate::api::WorkloadKind;
pub use cluster_view::{ClusterView, Lookup, NodeIndex, ObjectStore};
pub use context::Context;
pub use defaults::as_created;
pub use dry_run::DryRun;
pub use patch::Patch;
pub use request::{Binding, Request, RequestObject, UserInfo, Workload};
pub use running_pod::{Misplacement, RunningPodCheck};
pub use validate::{mutate, validate};
pub use verdict::{Finding, Outcome, Reason, Severity, Verdict};
