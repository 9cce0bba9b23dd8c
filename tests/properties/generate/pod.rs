//! Pods.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;

use super::labels::{labels, requirement};
use super::names::*;
use crate::properties::model::Operator::{DoesNotExist, Exists, Gt, In, Lt};
use crate::properties::model::possible_nodes::TAINT_VALUES;
use crate::properties::model::{
    CORDON, Claim, Pod, PodRequest, ROLES, Requirement, Scheduling, Term, Toleration,
    TolerationOperator,
};

/// How a pod names its nodes.
#[derive(Clone, Debug)]
enum Pin {
    NodeName(&'static str),
    /// One required term for each name.
    Affinity(Vec<&'static str>),
}

/// Its pod may name nodes, which a cluster may or may not have, and use an unknown operator.
pub fn pod_request() -> impl Strategy<Value = PodRequest> {
    let node = || select(&NODES[..3]);
    let pin =
        prop_oneof![node().prop_map(Pin::NodeName), vec(node(), 1..=2).prop_map(Pin::Affinity)];
    let unknown = option::weighted(0.1, unknown_toleration());
    (select(NAMESPACES), select(users()), pod(), option::weighted(0.2, pin), unknown).prop_map(
        |(namespace, user, mut pod, pin, unknown)| {
            pod.scheduling.tolerations.extend(unknown);
            match pin {
                Some(Pin::NodeName(name)) => pod.scheduling.node_name = Some(name.into()),
                Some(Pin::Affinity(names)) => {
                    pod.scheduling.terms.resize_with(names.len(), Term::default);
                    for (term, name) in pod.scheduling.terms.iter_mut().zip(names) {
                        term.match_fields = vec![Requirement::new("metadata.name", In, &[name])];
                    }
                }
                None => {}
            }
            pod.is_gated &= pod.scheduling.node_name.is_none();
            PodRequest { namespace, user, pod }
        },
    )
}

/// A pod that names no node.
pub fn pod() -> impl Strategy<Value = Pod> {
    let resources = vec((select(RESOURCES), select(&[1, 1, 1, 0][..])), 0..=2);
    let claim = prop_oneof![
        select(CLAIMS).prop_map(Claim::Named),
        select(CLAIMS).prop_map(Claim::FromTemplate)
    ];
    let claims = option::weighted(0.3, vec(claim, 1..=2));
    let is_gated = prop::bool::weighted(0.25);
    (
        labels(POD_LABELS),
        option::of(select(SERVICE_ACCOUNTS)),
        resources,
        claims,
        is_gated,
        scheduling(),
    )
        .prop_map(|(labels, service_account, resources, claims, is_gated, scheduling)| Pod {
            labels,
            service_account,
            resources: resources.into_iter().collect(),
            claims: claims.unwrap_or_default(),
            is_gated,
            scheduling,
        })
}

fn scheduling() -> impl Strategy<Value = Scheduling> {
    let label = (select(NODE_LABELS.keys), select(NODE_LABELS.values))
        .prop_map(|(key, value)| (key.to_owned(), value.to_owned()));
    (vec(toleration(), 0..=3), option::weighted(0.2, label), option::of(vec(term(), 1..=2)))
        .prop_map(|(tolerations, label, terms)| Scheduling {
            tolerations,
            node_selector: label.into_iter().collect(),
            node_name: None,
            terms: terms.unwrap_or_default(),
        })
}

pub fn toleration() -> impl Strategy<Value = Toleration> {
    const OTHER_KEYS: &[&str] =
        &[ROLES[0], ROLES[1], ROLES[3], CONTROL_PLANE_TAINT_KEY, UNLISTED_TAINT_KEY, CORDON];
    let key = option::weighted(0.9, prop_oneof![select(POOL_TAINT_KEYS), select(OTHER_KEYS)]);
    let value = option::weighted(0.4, select(&TAINT_VALUES[..]));
    (key, value, option::weighted(0.4, select(EFFECTS))).prop_map(|(key, value, effect)| {
        let (operator, value) = match key.and(value) {
            Some(value) => (TolerationOperator::Equal, value.into()),
            None => (TolerationOperator::Exists, String::new()),
        };
        Toleration { key: key.map(String::from), operator, value, effect }
    })
}

/// Today's API server refuses it, so [`pod`] and [`toleration`] never give one.
pub(super) fn unknown_toleration() -> impl Strategy<Value = Toleration> {
    toleration().prop_map(|toleration| match toleration.key {
        Some(_) => Toleration { operator: TolerationOperator::Unknown, ..toleration },
        None => toleration,
    })
}

fn term() -> impl Strategy<Value = Term> {
    let comparison = select(&[(Gt, "1"), (Gt, "2"), (Lt, "2"), (Lt, "3")][..]);
    let role =
        (select(&ROLES[..2]), select(&[DoesNotExist, DoesNotExist, DoesNotExist, Exists][..]));
    let expression = prop_oneof![
        3 => requirement(NODE_LABELS),
        1 => comparison.prop_map(|(operator, bound)| Requirement::new("a", operator, &[bound])),
        2 => role.prop_map(|(key, operator)| Requirement::new(key, operator, &[])),
    ];
    (vec(expression, 0..=2), prop::bool::weighted(0.1)).prop_map(
        |(mut match_expressions, excludes_every_role)| {
            if excludes_every_role {
                match_expressions
                    .extend(ROLES.map(|role| Requirement::new(role, DoesNotExist, &[])));
            }
            Term { match_expressions, match_fields: Vec::new() }
        },
    )
}
