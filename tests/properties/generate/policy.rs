//! Policies.

use std::ops::RangeInclusive;

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::labels::selector;
use super::names::*;
use super::one_or_two;
use crate::properties::model::possible_nodes::TAINT_VALUES;
use crate::properties::model::{
    ControlPlane, Effect, Mode, OnTrespass, Placement, Policy, Pool, Rule, Taint,
};

pub fn policy() -> impl Strategy<Value = Policy> {
    policy_with_pools(1..=3)
}

pub fn policy_with_pools(count: RangeInclusive<usize>) -> impl Strategy<Value = Policy> {
    let mode = prop_oneof![6 => Just(Mode::Enforce), 1 => Just(Mode::Warn), 1 => Just(Mode::Audit)];
    let exempt = option::weighted(0.1, select(NAMESPACE_GLOBS)).prop_map(Vec::from_iter);
    let allow = option::weighted(0.15, allow_rule()).prop_map(Vec::from_iter);
    (mode, exempt, allow, control_plane(), vec(pool(), count)).prop_map(
        |(mode, exempt, allow, control_plane, mut pools)| {
            for (position, pool) in pools.iter_mut().enumerate() {
                pool.name = format!("pool-{position}");
            }
            Policy { mode, exempt, allow, control_plane, pools }
        },
    )
}

/// Most pods belong to several of its pools, which few do under [`policy`].
pub fn policy_with_overlapping_pools() -> impl Strategy<Value = Policy> {
    let rule = |namespaces| Rule { namespaces, ..Rule::default() };
    let wide_route = select(vec![
        rule(vec!["*e*"]),
        Rule { service_accounts: vec!["default"], ..rule(vec!["*e*"]) },
        Rule { service_accounts: vec!["default"], ..rule(vec!["*"]) },
        Rule { resources: vec!["example.com/*"], ..rule(vec![]) },
        Rule { resources: vec!["example.com/*"], ..rule(vec!["*e*"]) },
    ]);
    (policy_with_pools(2..=4), vec(wide_route, 4)).prop_map(|(mut policy, routes)| {
        policy.pools.iter_mut().zip(routes).for_each(|(pool, route)| pool.route.push(route));
        policy
    })
}

/// Every other policy is one with overlapping pools.
pub fn any_policy() -> impl Strategy<Value = Policy> {
    prop_oneof![policy(), policy_with_overlapping_pools()]
}

/// Every other policy has a route that needs a look-up, which few do under [`any_policy`].
pub fn policy_often_reading_namespace_labels() -> impl Strategy<Value = Policy> {
    (any_policy(), option::of(selector(NAMESPACE_LABELS))).prop_map(|(mut policy, labels)| {
        let route =
            labels.map(|labels| Rule { namespace_selector: Some(labels), ..Rule::default() });
        policy.pools[0].route.extend(route);
        policy
    })
}

fn control_plane() -> impl Strategy<Value = ControlPlane> {
    let effect = select(&[Effect::NoSchedule, Effect::NoExecute][..]);
    let taint = (select(&TAINT_VALUES[..]), effect).prop_map(|(value, effect)| Taint {
        key: CONTROL_PLANE_TAINT_KEY,
        value,
        effect,
    });
    let taints = option::weighted(0.25, taint).prop_map(Vec::from_iter);
    let enabled = (mode_override(), on_trespass(), taints, vec(allow_rule(), 0..=1)).prop_map(
        |(mode, on_trespass, taints, allow)| ControlPlane {
            enabled: true,
            mode,
            on_trespass,
            taints,
            allow,
        },
    );
    let disabled = ControlPlane {
        enabled: false,
        mode: None,
        on_trespass: None,
        taints: vec![],
        allow: vec![],
    };
    prop_oneof![1 => Just(disabled), 15 => enabled]
}

pub fn pool() -> impl Strategy<Value = Pool> {
    let taint = (select(POOL_TAINT_KEYS), select(&TAINT_VALUES[..]), select(EFFECTS))
        .prop_map(|(key, value, effect)| Taint { key, value, effect });
    let nodes = option::weighted(0.95, selector(NODE_LABELS));
    let rules = (vec(route_rule(), 0..=2), vec(allow_rule(), 0..=1));
    let placement = option::weighted(0.5, select(&[Placement::Required, Placement::Preferred][..]));
    let switches = (prop::bool::weighted(0.25), option::weighted(0.2, any::<bool>()));
    (mode_override(), nodes, vec(taint, 0..=2), rules, placement, on_trespass(), switches).prop_map(
        |(
            mode,
            nodes,
            mut taints,
            (route, allow),
            placement,
            on_trespass,
            (spill, keep_taints),
        )| {
            taints.dedup_by_key(|taint| taint.key);
            let name = String::new();
            let spill = spill && placement != Some(Placement::Preferred);
            let pool = Pool {
                name,
                mode,
                nodes,
                taints,
                route,
                allow,
                placement,
                on_trespass,
                spill,
                keep_taints,
            };
            if pool.nodes.is_some() {
                return pool;
            }
            Pool { allow: vec![Rule::in_every_namespace()], placement: None, spill: false, ..pool }
        },
    )
}

fn mode_override() -> impl Strategy<Value = Option<Mode>> {
    option::weighted(0.4, select(&[Mode::Enforce, Mode::Warn, Mode::Audit][..]))
}

fn on_trespass() -> impl Strategy<Value = Option<OnTrespass>> {
    option::weighted(0.6, select(&[OnTrespass::Deny, OnTrespass::Fence][..]))
}

fn route_rule() -> impl Strategy<Value = Rule> {
    let namespaces = || prop_oneof![3 => namespace_rule(), 1 => Just(Rule::in_every_namespace())];
    let any_scope = || prop_oneof![3 => Just(Rule::default()), 1 => namespace_rule()];
    prop_oneof![
        3 => namespaces(),
        2 => (any_scope(), one_or_two(RESOURCE_GLOBS))
            .prop_map(|(rule, resources)| Rule { resources, ..rule }),
        2 => (any_scope(), one_or_two(DEVICE_CLASS_GLOBS))
            .prop_map(|(rule, device_classes)| Rule { device_classes, ..rule }),
        2 => (namespaces(), selector(POD_LABELS))
            .prop_map(|(rule, selector)| Rule { pod_selector: Some(selector), ..rule }),
        1 => (namespaces(), one_or_two(SERVICE_ACCOUNT_GLOBS))
            .prop_map(|(rule, service_accounts)| Rule { service_accounts, ..rule }),
    ]
}

fn allow_rule() -> impl Strategy<Value = Rule> {
    let any_scope = || prop_oneof![Just(Rule::default()), namespace_rule()];
    prop_oneof![
        2 => namespace_rule(),
        1 => (namespace_rule(), one_or_two(SERVICE_ACCOUNT_GLOBS))
            .prop_map(|(rule, service_accounts)| Rule { service_accounts, ..rule }),
        1 => (any_scope(), one_or_two(USER_GLOBS)).prop_map(|(rule, users)| Rule { users, ..rule }),
        1 => (any_scope(), one_or_two(GROUP_GLOBS)).prop_map(|(rule, groups)| Rule { groups, ..rule }),
    ]
    // Held inline, the generator of a policy overflows a test's stack.
    .boxed()
}

/// A rule for some namespaces: by name, by labels, or by both.
fn namespace_rule() -> impl Strategy<Value = Rule> {
    let rule = |(namespaces, namespace_selector)| Rule {
        namespaces,
        namespace_selector,
        ..Rule::default()
    };
    let by_labels = || selector(NAMESPACE_LABELS).prop_map(Some);
    prop_oneof![
        4 => (one_or_two(NAMESPACE_GLOBS), Just(None)),
        2 => (Just(Vec::new()), by_labels()),
        1 => (one_or_two(NAMESPACE_GLOBS), by_labels()),
    ]
    .prop_map(rule)
}
