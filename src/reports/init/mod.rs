//! Drafts a policy that fits a cluster as it is.

mod draft;
mod labels;
mod network;
mod pools;
mod routes;
mod taint_purpose;

use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::workload_pods::{self, SamplePod, WorkloadPods};
use crate::admission::{ClusterView, Context, Reason};
use crate::policy::Policy;
use crate::snapshot::{ClusterSnapshot, Reference};
use draft::DraftPolicy;

/// The policy as commented YAML. `install_namespace` is exempt without being written in it.
///
/// Pools come from the nodes' taints, and routes from their accelerators. Each workload is then
/// taken through admission, and the draft is relaxed wherever it would deny one.
pub fn init(snapshot: &mut ClusterSnapshot, install_namespace: &str) -> Result<String> {
    let mut draft = pools::discover(snapshot)?;
    routes::add(&mut draft, snapshot);
    // The index depends only on the pools' labels and taints, which no later step changes.
    snapshot.index_nodes(&Arc::new(compile(&draft, install_namespace)?));
    let workloads = workload_pods::of(snapshot);
    draft.exempt = network::namespaces(&workloads);

    // Once a pool is `Preferred`, its pods can reach other pools, so all are judged again.
    loop {
        let (policy, cluster) =
            (compile(&draft, install_namespace)?, ClusterView::given(&snapshot.store));
        let mut has_made_preferred = false;
        draft.still_denied.clear();
        for (name, workload) in
            workloads.iter().filter(|(name, _)| !policy.exempts(&name.namespace))
        {
            let context =
                Context { policy: &policy, cluster: &cluster, namespace: &name.namespace };
            let name = snapshot.top_owner_of(name);
            for representative in workload.representatives() {
                has_made_preferred |=
                    admit_workload(&mut draft, context, name, workload, &representative);
            }
        }
        if !has_made_preferred {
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

/// Changes the draft so that the workload's next pod is admitted. True if a pool had to be made
/// `Preferred`.
fn admit_workload(
    draft: &mut DraftPolicy,
    context: Context<'_>,
    name: &Reference,
    workload: &WorkloadPods<'_>,
    representative: &SamplePod<'_>,
) -> bool {
    let Ok(pod) = representative.pod.pod() else { return false };
    let Ok(next) = representative.next_pod(context, &pod) else { return false };
    let (mut has_made_preferred, mut is_admitted) = (false, next.denials.is_empty());
    // A bare pod is not made again, so it is no reason to open a pool.
    for denial in next.denials.iter().filter(|_| !workload.is_bare()) {
        match (denial.reason, denial.pool.as_deref()) {
            (Reason::Trespass, Some(_)) => {
                denial.pools().for_each(|target| draft.allow(target, name, &next.service_account))
            }
            (Reason::Confinement, Some(pool)) => {
                has_made_preferred |=
                    draft.make_preferred(pool, format!("{name} is not kept to these nodes"))
            }
            _ => continue,
        }
        is_admitted = true;
    }
    if !is_admitted && !draft.still_denied.contains(name) {
        draft.still_denied.push(name.clone());
    }
    has_made_preferred
}
