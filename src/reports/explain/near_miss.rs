//! Tolerations that have a taint's key, and the wrong value or effect.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::simulation::SimulationInput;
use crate::api::{PodSpec, RequiredNodeAffinity, Taint, TaintPattern, Toleration};
use crate::policy::LabelPools;
use crate::reports::formatting::short_list;
use crate::reports::present_pools;

/// By taint, the toleration that was probably meant for it.
#[derive(Default)]
pub struct NearMisses<'a>(BTreeMap<&'a Taint, NearMiss<'a>>);

#[derive(Clone, Copy)]
pub struct NearMiss<'a> {
    toleration: &'a Toleration<'a>,
    /// Whether it is right for some other taint, so that it must stay as it is.
    pub is_in_use: bool,
}

impl<'a> NearMisses<'a> {
    /// Only the nodes that the pod's selectors leave open count. A toleration for `team=a` is no mistake for
    /// `team=b` while some node, NodePool or pool has the first.
    pub fn of<'c: 'a>(input: &SimulationInput<'_, 'c>, spec: &'a PodSpec<'a>) -> Self {
        let nodes = || input.cluster.nodes().map(|(_, info)| &*info.node);
        let node_pools = input.snapshot.node_pools.values().flat_map(|node_pool| &node_pool.taints);
        let on_nodes: BTreeSet<_> =
            nodes().flat_map(|node| &node.taints).chain(node_pools).collect();
        let made = LabelPools::default();
        let listed = input
            .policy
            .into_iter()
            .flat_map(|policy| present_pools::of(policy, input.snapshot, &made))
            .flat_map(|pool| &pool.protection.taints);
        let known = on_nodes
            .iter()
            .map(|taint| taint.exactly())
            .chain(listed.map(|listed| listed.taint.exactly()))
            .collect_vec();
        let affinity = RequiredNodeAffinity::of(spec);
        let in_the_way: BTreeSet<_> = nodes()
            .filter(|node| affinity.matches(node))
            .flat_map(|node| spec.untolerated(node))
            .collect();
        let near_miss = |taint: &'a Taint| {
            let same_key =
                spec.tolerations.iter().filter(|toleration| *toleration.key == *taint.key);
            let mut candidates = same_key.map(|toleration| NearMiss {
                toleration,
                is_in_use: known.iter().any(|taint| toleration.tolerates(*taint)),
            });
            Some((
                taint,
                candidates.find(|miss| !miss.is_in_use || has_value_of(miss.toleration, taint))?,
            ))
        };
        Self(
            in_the_way
                .into_iter()
                .filter(|taint| !taint.is_transient())
                .filter_map(near_miss)
                .collect(),
        )
    }

    pub fn get(&self, taint: &Taint) -> Option<NearMiss<'a>> {
        self.0.get(taint).copied()
    }

    pub fn hints(&self) -> Vec<String> {
        let mut by_mistake = BTreeMap::<_, Vec<_>>::new();
        for (taint, NearMiss { toleration, .. }) in &self.0 {
            let has_effect = toleration.effect.is_none_or(|effect| effect == taint.effect);
            let wrong = match (has_value_of(toleration, taint), has_effect) {
                (true, _) => "effect",
                (false, true) => "value",
                (false, false) => "value and effect",
            };
            by_mistake.entry((toleration.to_string(), wrong)).or_default().push(taint);
        }
        let hint = |((toleration, wrong), taints): (_, Vec<_>)| {
            format!(
                "Its toleration ({toleration}) has the right key and the wrong {wrong} for the taint {}.",
                short_list(taints)
            )
        };
        by_mistake.into_iter().map(hint).collect()
    }
}

fn has_value_of(toleration: &Toleration<'_>, taint: &Taint) -> bool {
    Toleration { effect: None, ..toleration.clone() }
        .tolerates(TaintPattern { effect: None, ..taint.exactly() })
}
