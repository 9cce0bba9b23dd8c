//! For a pod that fits no node: whether its pools have none, and whether Karpenter can add one.

use itertools::Itertools;
use serde::Serialize;

use super::simulation::SimulationInput;
use crate::api::{NODE_POOL_LABEL, NodePool, RequiredNodeAffinity, Text};
use crate::policy::LabelPools;
use crate::reports::formatting::short_list;
use crate::reports::node_supply::{self, Obstacle};
use crate::reports::present_pools;
use crate::scheduler::{ClaimState, PendingPod, PodClaim};

/// Past this many, the NodePools that cannot supply a node are named only in JSON.
const MAX_OBSTACLES_SHOWN: usize = 6;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NewNodes {
    /// The pools that it is kept to, and that have no nodes.
    pub empty_pools: Vec<String>,
    /// Those that can supply a node first.
    pub node_pools: Vec<NodePoolFit>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NodePoolFit {
    pub name: String,
    pub has_nodes: bool,
    /// Why it cannot supply a node. `None` if it can.
    pub obstacle: Option<String>,
}

impl NewNodes {
    pub(super) fn for_pod(
        input: &SimulationInput<'_, '_>,
        pod: &PendingPod<'_>,
        claims: &[PodClaim<'_>],
    ) -> Self {
        // No node would help such a pod.
        if !pod.spec.node_name.is_empty()
            || claims.iter().any(|claim| matches!(claim.state, ClaimState::Unusable(_)))
        {
            return Self::default();
        }
        let nodes = || input.cluster.nodes().map(|(_, info)| &*info.node);
        let made = LabelPools::default();
        let pools = input
            .policy
            .into_iter()
            .flat_map(|policy| present_pools::of(policy, input.snapshot, &made));
        let (pools, selectors): (Vec<_>, Vec<_>) =
            pools.filter_map(|pool| Some((pool, pool.nodes.as_ref()?))).unzip();
        let enclosing =
            RequiredNodeAffinity::of(&pod.spec).enclosing(&selectors).unwrap_or_default();
        let empty = enclosing
            .into_iter()
            .filter_map(|position| pools.get(position))
            .filter(|pool| !nodes().any(|node| pool.selects(node)));
        let in_use = nodes().filter_map(|node| node.labels.get(NODE_POOL_LABEL)).counts();
        let fit = |(node_pool, obstacle): (&NodePool, Option<Obstacle>)| NodePoolFit {
            name: node_pool.name.clone(),
            has_nodes: in_use.contains_key(&Text::from(&*node_pool.name)),
            obstacle: obstacle.map(|obstacle| obstacle.to_string()),
        };
        let node_pools = node_supply::obstacles(input.snapshot, pod, claims).into_iter();
        Self {
            empty_pools: empty.map(|pool| pool.name.clone()).collect(),
            node_pools: node_pools
                .sorted_by_key(|(_, obstacle)| obstacle.clone())
                .map(fit)
                .collect(),
        }
    }

    pub fn can_be_supplied(&self) -> bool {
        self.node_pools.first().is_some_and(|fit| fit.obstacle.is_none())
    }

    pub fn sentences(&self) -> Vec<String> {
        let mut sentences = self
            .empty_pools
            .iter()
            .map(|pool| format!("Pool \"{pool}\" has no nodes."))
            .collect_vec();
        let (able, unable): (Vec<_>, Vec<_>) =
            self.node_pools.iter().partition(|fit| fit.obstacle.is_none());
        let name = |fit: &&NodePoolFit| Text::from(&*fit.name).to_string();
        match (able.split_first(), unable.is_empty()) {
            (Some((first, others)), _) => {
                let state = if first.has_nodes {
                    "can supply another node"
                } else {
                    "has no nodes, and can supply one"
                };
                let others = (!others.is_empty())
                    .then(|| format!(" So can {}.", short_list(others.iter().map(name))));
                sentences.push(format!(
                    "NodePool {} {state}.{}",
                    name(first),
                    others.unwrap_or_default()
                ));
            }
            (None, false) => {
                sentences.push("No NodePool can supply a node for it:".into());
                let line = |fit: &&NodePoolFit| {
                    format!("  {} {}.", name(fit), fit.obstacle.as_deref().unwrap_or_default())
                };
                sentences.extend(unable.iter().take(MAX_OBSTACLES_SHOWN).map(line));
                let rest = unable.len().saturating_sub(MAX_OBSTACLES_SHOWN);
                sentences.extend((rest > 0).then(|| format!("  {rest} more; -o json lists them.")));
            }
            (None, true) => sentences.extend(
                (!self.empty_pools.is_empty())
                    .then(|| "The pod waits until an autoscaler or an admin adds one.".into()),
            ),
        }
        sentences
    }
}
