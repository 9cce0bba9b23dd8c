//! Validates a binding by today's policy, the stored pod and the node that it names. A pod may wait
//! for days after admission, while all three change.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::with_pod_context;
use crate::admission::cluster_view::{Lookup, LookupError, LookupFailure};
use crate::admission::context::{Context, Origin};
use crate::admission::modes::{self, PendingMutation, strictest_severity};
use crate::admission::violation::Violation;
use crate::admission::{Binding, Finding, messages};
use crate::api::{Node, ObjectName, Pod, PodResourceClaim, capped, nullable};
use crate::policy::ProtectedNodes;

/// Who sends a binding.
#[derive(Clone, Copy, PartialEq)]
pub enum BindingSender {
    /// It honours node affinity, which keeps a pod to its pools. So only trespass is judged, and a
    /// binding onto an ordinary node needs no look-up.
    TrustedScheduler,
    Other,
}

pub fn created<'a>(
    context: Context<'a>,
    binding: &'a Binding<'a>,
    sender: BindingSender,
) -> Vec<Finding> {
    judge(context, binding, sender).unwrap_or_else(|error| {
        vec![messages::binding_lookup_failed(&error, strictest_severity(context.policy))]
    })
}

fn judge<'a>(
    context: Context<'a>,
    binding: &'a Binding<'a>,
    sender: BindingSender,
) -> Result<Vec<Finding>, LookupError> {
    if binding.pod_metadata().admitted_for().is_some() {
        return Ok(vec![messages::forged_record()]);
    }
    let may_leave_its_pool = sender == BindingSender::Other && context.policy.confines_pods;
    let is_open = match context.cluster.node(binding.node()) {
        Ok(node) => is_open_to_namespace(context, node),
        // Cut off from the API server, poolguard must not keep ordinary pods from being placed.
        Err(error)
            if sender == BindingSender::TrustedScheduler
                && error.cause == LookupFailure::NoAnswer =>
        {
            let last_known = context.cluster.last_known_node(binding.node());
            last_known.is_none_or(|node| is_open_to_namespace(context, node))
        }
        Err(_) => false,
    };
    if is_open && !may_leave_its_pool {
        return Ok(Vec::new());
    }
    let findings = |pod: &Pod<'_>| {
        with_pod_context(context, pod, Origin::Binding(binding.node()), |context| {
            modes::findings_where(context, PendingMutation::None, |_, violation| {
                sender == BindingSender::Other || matches!(violation, Violation::Trespass(_))
            })
        })
    };
    let mut pod = stored_pod(context, binding)?;
    let found = findings(&pod);
    let new_labels = &binding.pod_metadata().labels;
    if new_labels.is_empty() {
        return Ok(found);
    }
    pod.metadata.labels.extend(new_labels.clone());
    let worst = |found: &[Finding]| found.iter().map(|finding| finding.severity).max();
    let relabelled = findings(&pod);
    Ok(if worst(&relabelled) > worst(&found) { relabelled } else { found })
}

/// Whether every pod of the namespace may use the node, as it may one that nothing protects.
fn is_open_to_namespace(context: Context<'_>, node: &Node) -> bool {
    let mut protecting = context.policy.protecting(node, &context.cluster.label_pools, |pool| {
        context.allows_every_pod(ProtectedNodes::Pool(pool))
    });
    protecting.all(|target| context.allows_every_pod(target))
}

/// The pod, with each claim template replaced by the claim that was made from it. The claim is what
/// the pod gets, and the template may have changed since.
fn stored_pod<'a>(context: Context<'a>, binding: &Binding<'_>) -> Result<Pod<'a>, LookupError> {
    let name = ObjectName::within(context.namespace, binding.pod());
    let json = context.cluster.pod_json(name.clone())?;
    let unreadable =
        |_| LookupError { lookup: Lookup::Pod(name.clone()), cause: LookupFailure::NoAnswer };
    let mut pod: Pod<'_> = serde_json::from_str(json).map_err(unreadable)?;
    if pod.spec.resource_claims.is_empty() {
        return Ok(pod);
    }
    let WithStatus { status } = serde_json::from_str(json).map_err(unreadable)?;
    let mut made: BTreeMap<_, _> = status
        .resource_claim_statuses
        .into_iter()
        .map(|claim| (claim.name.clone(), claim))
        .collect();
    for claim in &mut pod.spec.resource_claims {
        if let Some(made) = made.remove(&claim.name) {
            *claim = made;
        }
    }
    Ok(pod)
}

#[derive(Deserialize)]
struct WithStatus<'a> {
    #[serde(borrow, default, deserialize_with = "nullable")]
    status: ClaimStatuses<'a>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClaimStatuses<'a> {
    #[serde(borrow, default, deserialize_with = "capped")]
    resource_claim_statuses: Vec<PodResourceClaim<'a>>,
}
