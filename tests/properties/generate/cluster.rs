//! Clusters, with nodes that are set up as a policy says and nodes that are not.

use std::collections::BTreeMap;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::labels::labels;
use super::names::*;
use super::one_or_two;
use crate::properties::model::possible_nodes::{
    TAINT_VALUES, WORKER_LABELS, pool_taints, role_taints,
};
use crate::properties::model::{
    CORDON, ClassesByName, Cluster, Labels, MICROK8S, Node, Policy, ROLES, Taint,
};

/// A cluster whose nodes have yet to get their taints from a policy. Generating the two apart lets
/// each shrink by itself.
#[derive(Clone, Debug)]
pub struct ClusterPlan {
    nodes: Vec<NodePlan>,
    without_nodes: Cluster,
}

#[derive(Clone, Debug)]
struct NodePlan {
    labels: Labels,
    taints: TaintSource,
    /// For the taints that the policy gives no value.
    taint_value: &'static str,
    extra_taint: Option<Taint>,
}

#[derive(Clone, Debug)]
enum TaintSource {
    /// The pools and roles whose labels the node has.
    OwnLabels,
    /// One pool, whatever the node's labels. That makes an unlabelled or a mistainted node.
    Pool(Index),
    /// Those of its labels, as the controller adds them where `NoExecute` would evict.
    Substitutes,
    Nothing,
}

impl ClusterPlan {
    pub fn under(self, policy: &Policy) -> Cluster {
        let nodes = NODES.iter().zip(self.nodes).map(|(name, plan)| plan.node(name, policy));
        Cluster { nodes: nodes.collect(), ..self.without_nodes }
    }
}

impl NodePlan {
    fn node(self, name: &'static str, policy: &Policy) -> Node {
        let Self { labels, taint_value, .. } = self;
        let mut taints = match self.taints {
            TaintSource::OwnLabels => {
                [pool_taints(policy, &labels, taint_value), role_taints(&labels, taint_value)]
                    .concat()
            }
            TaintSource::Pool(index) => {
                let listed = index.get(&policy.pools).taints.iter();
                listed.map(|taint| taint.or_value(taint_value)).collect()
            }
            TaintSource::Substitutes => pool_taints(policy, &labels, taint_value)
                .into_iter()
                .map(Taint::substitute)
                .collect(),
            TaintSource::Nothing => Vec::new(),
        };
        taints.extend(self.extra_taint);
        Node { name, labels, taints }
    }
}

pub fn cluster_plan() -> impl Strategy<Value = ClusterPlan> {
    let namespaces = vec(option::weighted(0.9, labels(NAMESPACE_LABELS)), NAMESPACES.len());
    let extended = vec(option::weighted(0.3, select(EXTENDED_RESOURCES)), DEVICE_CLASSES.len());
    (vec(node_plan(), 0..=NODES.len()), namespaces, claims(), claims(), extended).prop_map(
        |(nodes, namespaces, claims, claim_templates, mut extended)| {
            let namespaces = present(NAMESPACES, namespaces);
            // Kubernetes uses only one of the classes that share a name.
            if extended[0] == extended[1] {
                extended[1] = None;
            }
            let extended_resources = present(DEVICE_CLASSES, extended);
            let without_nodes = Cluster {
                is_known: true,
                nodes: Vec::new(),
                namespaces,
                claims,
                claim_templates,
                extended_resources,
            };
            ClusterPlan { nodes, without_nodes }
        },
    )
}

fn node_plan() -> impl Strategy<Value = NodePlan> {
    const ROLE_LABELS: &[&str] = &[ROLES[0], ROLES[0], ROLES[1], ROLES[3], MICROK8S];
    const EXTRA_KEYS: &[&str] = &[
        UNLISTED_TAINT_KEY,
        UNLISTED_TAINT_KEY,
        CONTROL_PLANE_TAINT_KEY,
        POOL_TAINT_KEYS[0],
        POOL_TAINT_KEYS[1],
        ROLES[0],
        CORDON,
    ];
    let labels = (select(&WORKER_LABELS[..]), option::weighted(0.25, one_or_two(ROLE_LABELS)))
        .prop_map(|(mut labels, roles)| {
            labels.extend(roles.into_iter().flatten().map(|role| (role, "")));
            labels
        });
    let taints = prop_oneof![
        2 => Just(TaintSource::Nothing),
        4 => Just(TaintSource::OwnLabels),
        1 => Just(TaintSource::Substitutes),
        4 => any::<Index>().prop_map(TaintSource::Pool),
    ];
    let extra_taint = (select(EXTRA_KEYS), select(&TAINT_VALUES[..]), select(EFFECTS))
        .prop_map(|(key, value, effect)| Taint { key, value, effect });
    (labels, taints, select(&TAINT_VALUES[..]), option::weighted(0.3, extra_taint)).prop_map(
        |(labels, taints, taint_value, extra_taint)| NodePlan {
            labels,
            taints,
            taint_value,
            extra_taint,
        },
    )
}

/// Claims or templates, by namespace and name. Some are missing.
fn claims() -> impl Strategy<Value = ClassesByName> {
    let in_namespace = vec(option::weighted(0.75, one_or_two(DEVICE_CLASSES)), CLAIMS.len())
        .prop_map(|classes| present(CLAIMS, classes));
    vec(in_namespace, NAMESPACES.len())
        .prop_map(|claims| NAMESPACES.iter().copied().zip(claims).collect())
}

/// Gives each object its name, and leaves out those that are missing.
fn present<T>(names: &[&'static str], objects: Vec<Option<T>>) -> BTreeMap<&'static str, T> {
    names.iter().zip(objects).filter_map(|(name, object)| Some((*name, object?))).collect()
}
