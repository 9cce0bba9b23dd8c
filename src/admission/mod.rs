//! Decides what to do with one request, from the policy and a view of the cluster. Does no I/O.
//!
//! [`mutate`] and [`validate`] are the two webhooks. [`DryRun`] and [`RunningPodCheck`] give the
//! commands the same answers for manifests and for pods that run.

mod admitted_for;
mod checks;
mod cluster_view;
mod context;
mod defaults;
mod dry_run;
pub mod match_conditions;
mod messages;
mod modes;
mod mutate;
mod namespace_access;
mod patch;
mod placement;
mod request;
mod running_pod;
mod validate;
mod verdict;
mod violation;

use crate::api::TemplateSource;
pub use cluster_view::{ClusterView, ExtendedResourceNames, Lookup, NodeIndex, ObjectStore};
pub use context::Context;
pub use defaults::{as_created, extended_resource_tolerations, is_default_toleration};
pub use dry_run::DryRun;
pub use mutate::{mutate, mutate_or_pass, record_user};
pub use patch::Patch;
pub use request::{Binding, CustomWorkload, Request, RequestObject, UserInfo, Workload};
pub use running_pod::{Misplacement, RunningPodCheck};
pub use validate::{validate, validate_default_pool, validate_scheduler_binding};
pub use verdict::{Finding, Outcome, Reason, Severity, Verdict};
