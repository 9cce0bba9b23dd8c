//! Drafts a policy that fits a cluster as it is.

mod labels;
mod meaning;
mod network;
mod plan;
mod pools;
mod routes;

use std::sync::Arc;

use anyhow::{Context, Result};

use super::workload_pods::{self, Tenant};
use crate::admission::{Facts, Ground, Setting};
use crate::policy::Policy;
use crate::snapshot::{Census, Reference};
use plan::Plan;

/// The policy as commented YAML. `implied` is exempt without being written in it.
pub fn init(census: &mut Census, implied: &str) -> Result<String> {
    let mut plan = pools::plan(census)?;
    routes::add(&mut plan, census);
    // Nodes are sorted by labels and taints, which no later step changes.
    census.sort_nodes(&Arc::new(compile(&plan, implied)?));
    let tenants = workload_pods::of(census);
    plan.exempt = network::namespaces(&tenants);

    // Loosening a pool frees its pods to reach others, so all are judged again.
    loop {
        let (policy, facts) = (compile(&plan, implied)?, Facts::given(&census.snapshot));
        let mut has_loosened = false;
        plan.unsolved.clear();
        for (name, tenant) in tenants.iter().filter(|(name, _)| !policy.exempts(&name.namespace)) {
            let setting = Setting { policy: &policy, facts: &facts, namespace: &name.namespace };
            has_loosened |= make_room(&mut plan, setting, name, tenant);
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
fn make_room(plan: &mut Plan, setting: Setting<'_>, name: &Reference, tenant: &Tenant<'_>) -> bool {
    let Some(Ok(model)) = tenant.model().map(|model| model.pod()) else { return false };
    let Ok(next) = tenant.next_pod(setting, &model) else { return false };
    let (mut has_loosened, mut is_solved) = (false, next.denials.is_empty());
    // A bare pod is not made again, so it is no reason to open a pool.
    for denial in next.denials.iter().filter(|_| !tenant.is_bare()) {
        match (denial.ground, denial.pool.as_deref()) {
            (Ground::Trespass, Some(area)) => plan.allow(area, name, &next.service_account),
            (Ground::Confinement, Some(pool)) => {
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
