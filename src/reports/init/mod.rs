//! Drafts a policy that fits a cluster as it is.

mod labels;
mod meaning;
mod network;
mod plan;
mod pools;
mod routes;

use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::workload_pods::{self, WorkloadPods};
use crate::admission::{ClusterView, Context, Reason};
use crate::policy::Policy;
use crate::snapshot::{ClusterSnapshot, Reference};
use plan::Plan;

/// The policy as commented YAML. `implied` is exempt without being written in it.
pub fn init(snapshot: &mut ClusterSnapshot, implied: &str) -> Result<String> {
    let mut plan = pools::plan(snapshot)?;
    routes::add(&mut plan, snapshot);
    // Nodes are sorted by labels and taints, which no later step changes.
    snapshot.index_nodes(&Arc::new(compile(&plan, implied)?));
    let workloads = workload_pods::of(snapshot);
    plan.exempt = network::namespaces(&workloads);

    // Loosening a pool frees its pods to reach others, so all are judged again.
    loop {
        let (policy, facts) = (compile(&plan, implied)?, ClusterView::given(&snapshot.store));
        let mut has_loosened = false;
        plan.unsolved.clear();
        for (name, workload) in
            workloads.iter().filter(|(name, _)| !policy.exempts(&name.namespace))
        {
            let context = Context { policy: &policy, cluster: &facts, namespace: &name.namespace };
            has_loosened |= make_room(&mut plan, context, name, workload);
        }
        if !has_loosened {
            return Ok(plan.to_string());
        }
    }
}

fn compile(plan: &Plan, implied: &str) -> Result<Policy> {
    let policy = Policy::parse("the draft", plan.to_string().as_bytes());
    let mut policy = policy.context("no valid policy fits these nodes")?;
    policy.exempt(implied);
    Ok(policy)
}

/// Changes the plan so that the tenant's next pod is admitted. True if a pool had to be loosened.
fn make_room(
    plan: &mut Plan,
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
            (Reason::Trespass, Some(target)) => plan.allow(target, name, &next.service_account),
            (Reason::Confinement, Some(pool)) => {
                has_loosened |= plan.loosen(pool, format!("{name} is not kept to these nodes"))
            }
            _ => continue,
        }
        is_solved = true;
    }
    if !is_solved {
        plan.unsolved.push(name.clone());
    }
    has_loosened
}
