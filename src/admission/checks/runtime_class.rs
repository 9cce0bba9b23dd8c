//! A routed pod that names no RuntimeClass gets that of its pool.
//!
//! The API server then adds the class's selector, tolerations and overhead. It may not call the webhook
//! again, so the tolerations are added here too, where they can still be fenced.
//!
//! Reads `runtimeClassName`, `nodeSelector` and required node affinity.

use crate::admission::cluster_view::{LookupError, LookupFailure};
use crate::admission::context::PodContext;
use crate::admission::placement::MutatedPlacement;
use crate::api::{LabelOperator, LabelSelector, RuntimeClass, TaintPattern};
use crate::policy::Pool;

/// The class that one of the pod's pools gives it.
#[derive(Clone)]
pub struct PoolRuntimeClass<'a> {
    pub pool: &'a Pool,
    pub name: &'a str,
    pub class: Result<&'a RuntimeClass, LookupError>,
    /// Whether the class's selector leaves the pod no node.
    pub conflicts: bool,
}

impl PoolRuntimeClass<'_> {
    /// Whether a node of the pool can meet the class's selector.
    pub fn leaves_open(&self, pool: &Pool) -> bool {
        let selected = self.class.iter().flat_map(|class| &class.node_selector);
        let requirements = pool.nodes.iter().flat_map(LabelSelector::requirements);
        itertools::iproduct!(requirements, selected).all(|(requirement, (key, value))| {
            *requirement.key != **key || requirement.accepts(Some(value))
        })
    }

    /// False if the API server would refuse the pod, or no node could take it.
    pub fn is_usable(&self) -> bool {
        !self.conflicts
            && !self.class.as_ref().is_err_and(|error| error.cause == LookupFailure::NotFound)
    }
}

/// Takes the class of the first of these pools that has one.
pub fn add<'a>(
    context: &PodContext<'a>,
    placement: &mut MutatedPlacement<'a>,
    mut pools: impl Iterator<Item = &'a Pool>,
) {
    if !context.pod.spec.runtime_class_name.is_empty() {
        return;
    }
    let Some((pool, name)) =
        pools.find_map(|pool| Some((pool, pool.runtime_class_name.as_deref()?)))
    else {
        return;
    };
    let (class, mut nodes) = (context.cluster.runtime_class(name), LabelSelector::default());
    for (key, value) in class.iter().flat_map(|class| &class.node_selector) {
        nodes.require(key, LabelOperator::In, &[value]);
    }
    let conflicts = placement.affinity.overlaps(&LabelSelector::default())
        && !placement.affinity.overlaps(&nodes);
    for toleration in class.iter().filter(|_| !conflicts).flat_map(|class| &class.tolerations) {
        placement.tolerate(toleration);
    }
    placement.runtime_class = Some(PoolRuntimeClass { pool, name, class, conflicts });
}

/// Whether the pod has, or will get, one of its pools' classes, and that tolerates the taint.
pub fn tolerates(context: &PodContext<'_>, taint: TaintPattern<'_>) -> bool {
    let own = &context.pod.spec.runtime_class_name;
    let names = context
        .pools
        .iter()
        .copied()
        .chain(context.policy.default_pool())
        .filter_map(|pool| pool.runtime_class_name.as_deref());
    let classes = names
        .filter(|name| own.is_empty() || **own == **name)
        .filter_map(|name| context.cluster.runtime_class(name).ok());
    classes.flat_map(|class| &class.tolerations).any(|toleration| toleration.tolerates(taint))
}
