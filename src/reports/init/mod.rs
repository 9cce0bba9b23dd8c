//! Drafts a policy that fits a cluster as it is.

mod draft;
mod labels;
mod network;
mod pools;
mod routes;
mod taint_purpose;

use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::workload_pods::{self, WorkloadPods};
use crate::admission::{ClusterView, Context, Reason};
use crate::policy::Policy;
use crate::snapshot::{ClusterSnapshot, Reference};
use draft::DraftPolicy;

/// The policy as commented YAML. `implied` is exempt without being written in it.
pub fn init(snapshot: &mut ClusterSnapshot, install_namespace: &str) -> Result<String> {
    let mut draft = pools::discover(snapshot)?;
    routes::add(&mut draft, snapshot);
    // Nodes are sorted by labels and taints, which no later step changes.
    snapshot.index_nodes(&Arc::new(compile(&draft, install_namespace)?));
    let workloads = workload_pods::of(snapshot);
    draft.exempt = network::namespaces(&workloads);

    // Loosening a pool frees its pods to reach others, so all are judged again.
    loop {
        let (policy, facts) =
            (compile(&draft, install_namespace)?, ClusterView::given(&snapshot.store));
        let mut has_loosened = false;
        draft.unsolved.clear();
        for (name, workload) in
            workloads.iter().filter(|(name, _)| !policy.exempts(&name.namespace))
        {
            let context = Context { policy: &policy, cluster: &facts, namespace: &name.namespace };
            has_loosened |= make_room(&mut draft, context, name, workload);
        }
        if !has_loosened {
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

/// Changes the plan so that the tenant's next pod is admitted. True if a pool had to be loosened.
fn make_room(
    draft: &mut DraftPolicy,
    context: Context<'_>,
    name: &Reference,
    workload: &WorkloadPods<'_>,
) -> bool {
    let Some(Ok(model)) = workload.model().map(|model| model.pod()) else { return false };
    let Ok(next) = workload.next_pod(context, &model) else { return false };
    let (mut has_loosened, mut is_solved) = (false, next.denials.is_empty());
    // A bare pod is not made again, so it is no reason to open a pool.
    for denial in next.denials.iter().filter(|_| !workload.is_bare()) {
        match (denial.reason, denial.pool.as_deref()) {
            (Reason::Trespass, Some(target)) => draft.allow(target, name, &next.service_account),
            (Reason::Confinement, Some(pool)) => {
                has_loosened |= draft.loosen(pool, format!("{name} is not kept to these nodes"))
            }
            _ => continue,
        }
        is_solved = true;
    }
    if !is_solved {
        draft.unsolved.push(name.clone());
    }
    has_loosened
}
