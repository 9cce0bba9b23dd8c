//! Validates a binding, by the stored pod and the node that it names.

use super::with_pod_context;
use crate::admission::checks::binding;
use crate::admission::cluster_view::{Lookup, LookupError, LookupFailure};
use crate::admission::context::{Context, Origin};
use crate::admission::modes::{self, PendingMutation};
use crate::admission::placement::MutatedPlacement;
use crate::admission::{Binding, Finding, messages};
use crate::api::{ObjectName, Pod};

pub fn created<'a>(
    context: Context<'a>,
    binding: &'a Binding<'a>,
) -> Result<Vec<Finding>, LookupError> {
    let name = ObjectName::within(context.namespace, binding.pod());
    let (json, node) =
        (context.cluster.pod_json(name.clone()), context.cluster.node(binding.node()));
    let pod: Pod<'_> = serde_json::from_str(json?)
        .map_err(|_| LookupError { lookup: Lookup::Pod(name), cause: LookupFailure::NoAnswer })?;
    let node = node?;
    Ok(with_pod_context(context, &pod, Origin::Binding(binding.node()), |context| {
        let placement = MutatedPlacement::of(context);
        let Some((mode, violation)) = binding::check(context, &placement, node) else {
            return Vec::new();
        };
        // The pool that it would enter or leave is the better explanation, where there is one.
        let found = modes::findings(context, PendingMutation::None);
        if found.is_empty() {
            vec![messages::violation(context, &violation, mode.into())]
        } else {
            found
        }
    }))
}
