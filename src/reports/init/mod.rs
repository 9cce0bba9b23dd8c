//! Drafts a policy that keeps a cluster working as it is, and grants no more than that needs.
//!
//! Pools come from the lasting taints of nodes and NodePools. Routes come from namespaces' annotations, from
//! where their pods run, and from accelerators. Last, each workload is taken through admission, and the draft
//! is mended wherever it would deny one or move it. What should not be mended is named in a warning.

mod accelerator_routes;
mod draft;
mod exempt;
mod labels;
mod mending;
mod namespace_routes;
mod nodes;
mod passing_taints;
mod pools;
mod roles;
mod rollouts;
mod taint_purpose;
mod workloads;
mod yaml;

use std::sync::Arc;

use anyhow::{Context as _, Result};
use k8s_openapi::jiff::Timestamp;

use super::workload_pods;
use crate::admission::ClusterView;
use crate::policy::Policy;
use crate::snapshot::ClusterSnapshot;
use draft::DraftPolicy;
use nodes::DraftNodes;

/// The policy as commented YAML. `install_namespace` is exempt without being written in it. `now` tells the
/// age of nodes, where the snapshot does not say when it was taken.
pub fn init(snapshot: &ClusterSnapshot, install_namespace: &str, now: Timestamp) -> Result<String> {
    let by_workload = workload_pods::with_finished(snapshot);
    let mut draft = DraftPolicy {
        exempt: exempt::namespaces(snapshot, &by_workload),
        ..DraftPolicy::default()
    };
    let mut nodes = DraftNodes::of(snapshot);
    let mut workloads = workloads::of(snapshot, &by_workload, &nodes);
    passing_taints::remove(
        &mut draft,
        &mut nodes,
        &workloads,
        snapshot.last_heartbeat.unwrap_or(now),
    );
    pools::add(&mut draft, &nodes)?;

    let without_routes = compile(&draft, install_namespace)?;
    workloads.retain(|workload| !without_routes.exempts(&workload.name.namespace));
    draft.careless_accounts = workloads::careless_accounts(&workloads);
    namespace_routes::add(&mut draft, snapshot, &without_routes, &nodes, &workloads);
    accelerator_routes::add(&mut draft, snapshot, &nodes, &workloads);

    // The index depends only on the pools' order, labels and taints, which mending does not change.
    let store = snapshot.store_for(&Arc::new(compile(&draft, install_namespace)?));
    let mut affected: Vec<_> = workloads.iter().collect();
    loop {
        let policy = compile(&draft, install_namespace)?;
        if !mending::mend(&mut draft, &policy, &ClusterView::given(&store), &nodes, &mut affected) {
            rollouts::warn(&mut draft, snapshot, &policy, &ClusterView::given(&store), &affected);
            return Ok(draft.to_string());
        }
    }
}

fn compile(draft: &DraftPolicy, install_namespace: &str) -> Result<Policy> {
    let policy = Policy::parse("the draft", draft.to_string().as_bytes());
    let mut policy = policy.context("no valid policy fits these nodes")?;
    policy.exempt(install_namespace);
    Ok(policy)
}
