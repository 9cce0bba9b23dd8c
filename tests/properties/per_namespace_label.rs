//! An entry with `perNamespaceLabel` judges a pod as one pool for each value would, written out by hand.

use poolguard::admission::Severity;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use serde_json::json;

use super::case::Case;
use super::generate::{self, names};
use super::model::{
    Cluster, Effect, Operator, Policy, Pool, Requirement, Rule, Scheduling, Selector, Taint,
    Toleration,
};
use super::runner::check_with;
use super::webhook::{Binder, Webhook};

const LABEL: &str = "squad";
const VALUE: &str = "$(value)";
/// Generated tolerations and taints have the first two.
const VALUES: [&str; 3] = ["x", "y", "w"];

#[derive(Debug)]
struct Teams {
    /// Its rules, mode and switches are the entry's.
    entry: Pool,
    taints: &'static [Taint],
    position: Index,
    of_namespaces: Vec<Option<&'static str>>,
    /// Each node's label, and the value in its taints.
    of_nodes: Vec<(Option<&'static str>, Option<&'static str>)>,
    tolerated: Option<&'static str>,
}

fn teams() -> impl Strategy<Value = Teams> {
    const OWN: Taint = Taint { key: "team", value: VALUE, effect: Effect::NoSchedule };
    const SHARED: Taint = Taint { key: "spot", value: "x", effect: Effect::NoSchedule };
    const TAINTS: [&[Taint]; 6] = [
        &[OWN],
        &[OWN],
        &[Taint { effect: Effect::NoExecute, ..OWN }],
        &[OWN, SHARED],
        &[SHARED],
        &[],
    ];
    let value = |odds| prop::option::weighted(odds, select(&VALUES[..]));
    let node = prop_oneof![3 => value(0.7).prop_map(|value| (value, value)), 1 => (value(0.7), value(0.6))];
    let entry =
        generate::pool().prop_filter("it needs labels", |pool| pool.nodes.is_some()).boxed();
    (
        entry,
        select(&TAINTS[..]),
        any::<Index>(),
        vec(value(0.7), names::NAMESPACES.len()),
        vec(node, names::NODES.len()),
        value(0.4),
    )
        .prop_map(|(entry, taints, position, of_namespaces, of_nodes, tolerated)| Teams {
            entry,
            taints,
            position,
            of_namespaces,
            of_nodes,
            tolerated,
        })
        .boxed()
}

impl Teams {
    fn taints_of(&self, value: &'static str) -> Vec<Taint> {
        self.taints
            .iter()
            .map(|taint| if taint.value == VALUE { Taint { value, ..*taint } } else { *taint })
            .collect()
    }

    fn in_cluster(&self, cluster: &Cluster) -> Cluster {
        let mut cluster = cluster.clone();
        for (labels, value) in cluster.namespaces.values_mut().zip(&self.of_namespaces) {
            labels.extend(value.map(|value| (LABEL, value)));
        }
        for (node, (label, tainted)) in cluster.nodes.iter_mut().zip(&self.of_nodes) {
            node.labels.extend(label.map(|value| (LABEL, value)));
            let taints = tainted.map(|value| self.taints_of(value)).unwrap_or_default();
            node.taints.retain(|old| {
                !taints.iter().any(|new| (new.key, new.effect) == (old.key, old.effect))
            });
            node.taints.extend(taints);
        }
        cluster
    }

    fn as_one_entry(&self, policy: &Policy) -> String {
        let (mut written, mut entry) = (
            policy.to_json(),
            json!(Pool { name: LABEL.into(), taints: self.taints.into(), ..self.entry.clone() }),
        );
        entry["perNamespaceLabel"] = LABEL.into();
        entry["nodes"] = json!({"matchLabels": {LABEL: VALUE}});
        written["pools"]
            .as_array_mut()
            .unwrap()
            .insert(self.position.index(policy.pools.len() + 1), entry);
        written.to_string()
    }

    fn written_out(&self, policy: &Policy) -> Policy {
        let pool = |value| {
            let has_the_value = Requirement::new(LABEL, Operator::In, &[value]);
            let narrowed = |mut rule: Rule| {
                rule.namespace_selector
                    .get_or_insert(Selector { match_expressions: vec![] })
                    .match_expressions
                    .push(has_the_value.clone());
                rule
            };
            let route = if self.entry.route.is_empty() {
                vec![Rule::default()]
            } else {
                self.entry.route.clone()
            };
            Pool {
                name: format!("{LABEL}-{value}"),
                taints: self.taints_of(value),
                route: route.into_iter().map(narrowed).collect(),
                nodes: Some(Selector { match_expressions: vec![has_the_value.clone()] }),
                ..self.entry.clone()
            }
        };
        let (mut policy, position) = (policy.clone(), self.position.index(policy.pools.len() + 1));
        policy.pools.splice(position..position, VALUES.map(pool));
        policy
    }
}

#[test]
fn one_entry_judges_as_a_pool_for_each_value_would() {
    check_with(generate::policy(), teams(), 20, |case, teams| {
        let (cluster, policy) = (teams.in_cluster(case.cluster), teams.written_out(case.policy));
        let (by_hand, by_label) = (
            Webhook::new(&policy, &cluster),
            Webhook::of_text(teams.as_one_entry(case.policy), &cluster),
        );
        let mut request = case.request.clone();
        request.pod.scheduling.tolerations.extend(
            teams
                .tolerated
                .iter()
                .flat_map(|value| teams.taints_of(value))
                .map(|taint| Toleration::of(&taint)),
        );
        let (expected, actual) = (by_hand.create(&request), by_label.create(&request));
        let case = Case {
            policy: &policy,
            cluster: &cluster,
            webhook: &by_label,
            request: &request,
            update: case.update,
        };
        // The entry also guards the values that nothing has yet, which no list can.
        let is_for_other_values = actual.said(Severity::Deny).contains("squad-*");
        if actual.is_admitted() != expected.is_admitted() {
            prop_assert!(
                is_for_other_values,
                "{}\n{}",
                expected.said(Severity::Deny),
                actual.said(Severity::Deny)
            );
        }
        for node in &cluster.nodes {
            for binder in [Binder::TrustedScheduler, Binder::Other]
                .into_iter()
                .filter(|_| !request.lacks_a_fact(&cluster))
            {
                let [expected, actual] = [&by_hand, &by_label].map(|webhook| {
                    webhook.bind(binder, &request, &request.pod.to_json(), node.name)
                });
                prop_assert_eq!(
                    actual.is_admitted(),
                    expected.is_admitted(),
                    "{:?}: {}{}",
                    node,
                    expected.said(Severity::Deny),
                    actual.said(Severity::Deny)
                );
            }
        }
        if !actual.is_admitted() {
            return Ok(false);
        }
        prop_assert_eq!(&actual.mutation.routed, &expected.mutation.routed);
        let (wanted, got) = (Scheduling::of(&expected.object), Scheduling::of(&actual.object));
        case.assert_no_trespass(&got)?;
        for node in &cluster.nodes {
            let is_only_fenced =
                wanted.fits(node) && !case.entitlements().trespasses_on(node).is_empty();
            prop_assert!(
                got.fits(node) == wanted.fits(node) || is_only_fenced,
                "{got:?} and {wanted:?} on {node:?}"
            );
        }
        let second = by_label.create_object(&request, actual.object).mutation.patch;
        prop_assert!(second.is_empty(), "{}", json!(second));
        Ok(cluster.nodes.iter().any(|node| node.labels.contains_key(LABEL)))
    });
}
