//! Words the trespasses that have one cause as one finding, however many pools they concern.

use itertools::Itertools;
use serde_json::json;

use super::{
    MAX_ITEMS_SHOWN, MAX_SELECTOR_BYTES_SHOWN, Sentences, lookup_advice, missing, prose_list,
    puts_on, spec_path, unknown_nodes,
};
use crate::admission::checks::fencing::FenceObstacle;
use crate::admission::cluster_view::Lookup;
use crate::admission::context::{Origin, PodContext};
use crate::admission::violation::{Trespass, TrespassCause};
use crate::api::{
    FenceError, MAX_SELECTOR_ENTRIES, MAX_TERMS, TaintEffect, Text, Toleration, TolerationOperator,
    cut_to,
};
use crate::policy::{Condition, ProtectedNodes, Rule};

/// What trespasses must have in common to share a finding.
#[derive(PartialEq, Eq, Hash)]
pub enum SharedCause<'t> {
    FailedLookup(&'t Lookup),
    NamedNode(&'t str),
    /// The index of the toleration that opens the most. `None` where a pod needs none.
    Toleration(Option<usize>),
}

impl<'t> SharedCause<'t> {
    pub fn of(trespass: &'t Trespass<'_>) -> Self {
        match &trespass.cause {
            TrespassCause::Undecided(error)
            | TrespassCause::Unfenceable(FenceObstacle::Unknown(error)) => {
                Self::FailedLookup(&error.lookup)
            }
            TrespassCause::Unfenceable(FenceObstacle::Named(node)) => Self::NamedNode(&node.name),
            TrespassCause::Unfenced | TrespassCause::Unfenceable(_) => {
                let widest = trespass
                    .tolerations
                    .iter()
                    .min_by_key(|(_, toleration)| !toleration.key.is_empty());
                Self::Toleration(widest.map(|(index, _)| *index))
            }
        }
    }
}

/// The problem, the author's fix, and a note on what else there is. `None` for no trespasses.
pub fn describe(
    context: &PodContext<'_>,
    trespasses: &[&Trespass<'_>],
) -> Option<(Sentences, String)> {
    // Removing a toleration that the author is to blame for mends them all.
    let is_blamed = |trespass: &&&Trespass<'_>| {
        matches!(trespass.cause, TrespassCause::Unfenceable(FenceObstacle::Blame))
    };
    let main = trespasses.iter().find(is_blamed).or(trespasses.first())?;
    let (spec, nodes) =
        (spec_path(context.origin), nodes_of(trespasses.iter().map(|trespass| trespass.target)));
    let tolerations: Vec<_> = trespasses
        .iter()
        .flat_map(|trespass| &trespass.tolerations)
        .unique_by(|(index, _)| index)
        .collect();
    let enters = match tolerations.as_slice() {
        [] => format!("Nothing in {spec}.affinity keeps this pod off {nodes}"),
        [_] => format!("{} lets this pod onto {nodes}", toleration_sources(context, &tolerations)),
        _ => format!("{} let this pod onto {nodes}", toleration_sources(context, &tolerations)),
    };
    let obstacle = match &main.cause {
        TrespassCause::Undecided(error) => {
            let problem =
                format!("Whether this pod may use {nodes} depends on {}.", missing(error));
            return Some(((problem, lookup_advice(error)), String::new()));
        }
        TrespassCause::Unfenced => None,
        TrespassCause::Unfenceable(obstacle) => Some(obstacle),
    };
    let sentences = match obstacle {
        None => {
            (format!("{enters}."), format!("Add required node affinity {}.", exclusion(trespasses)))
        }
        Some(FenceObstacle::Blame)
            if tolerations.iter().any(|(_, toleration)| toleration.key.is_empty()) =>
        {
            (format!("{enters}."), "Name the taints that this pod needs.".into())
        }
        Some(FenceObstacle::Blame) => (
            format!("{enters}."),
            format!(
                "Remove the toleration, or add required node affinity {}.",
                exclusion(trespasses)
            ),
        ),
        Some(FenceObstacle::Affinity(FenceError::NoNodeLeft)) => (
            format!("{enters}, and its selectors leave it no other node."),
            format!("Change {spec}.nodeSelector or the node affinity."),
        ),
        Some(FenceObstacle::Affinity(FenceError::TooManyTerms)) => (
            format!(
                "{enters}, and keeping it off would take more than {MAX_TERMS} affinity terms, or {MAX_SELECTOR_ENTRIES} entries in them."
            ),
            "Use fewer terms or narrower tolerations.".into(),
        ),
        Some(FenceObstacle::Unlabelled(node)) => (
            format!(
                "{enters}. Node \"{}\" has their taint but not their label, so no affinity on that label can keep it off.",
                node.name
            ),
            "Select other nodes, or have the node labelled.".into(),
        ),
        Some(FenceObstacle::Named(node)) => {
            let fix = match (context.origin, main.target) {
                (Origin::Binding(_), ProtectedNodes::Pool(pool))
                    if pool.is_mistainted_node(node) =>
                {
                    "Have the node given the pool's taints."
                }
                (Origin::Binding(_), _) => "Replace the pod with one that keeps off this node.",
                _ => "Choose another node.",
            };
            (format!("{}, which is among {nodes}.", puts_on(context, node)), fix.into())
        }
        Some(FenceObstacle::Unknown(error)) => {
            return Some((unknown_nodes(context, error), String::new()));
        }
    };
    Some((
        sentences,
        format!(
            "{}{}{}",
            ended_exception(context, main.target).unwrap_or_default(),
            usable_pools(context, trespasses),
            request_to_an_admin(context, trespasses)
        ),
    ))
}

/// "control-plane nodes and the nodes of pools "a" and "b"".
pub fn nodes_of<'p>(targets: impl Iterator<Item = ProtectedNodes<'p>>) -> String {
    let (pools, control_plane): (Vec<_>, Vec<_>) =
        targets.partition(|target| matches!(target, ProtectedNodes::Pool(_)));
    let pools = (!pools.is_empty())
        .then(|| format!("the nodes of {}", named_pools(pools.iter().map(|pool| pool.name()))));
    control_plane.iter().map(ToString::to_string).chain(pools).join(" and ")
}

fn named_pools<'n>(names: impl ExactSizeIterator<Item = &'n str>) -> String {
    let noun = if names.len() == 1 { "pool" } else { "pools" };
    format!("{noun} {}", prose_list(names.map(|name| format!("\"{name}\"")), "and"))
}

/// The requirements that would keep the pod off, unless they are too long to read.
fn exclusion(trespasses: &[&Trespass<'_>]) -> String {
    let mut text = String::new();
    for nodes in trespasses.iter().flat_map(|trespass| &trespass.labels) {
        let separator = if text.is_empty() { "" } else { ", " };
        text += &format!("{separator}{}", nodes.negations().iter().format(" or "));
        if text.len() > MAX_SELECTOR_BYTES_SHOWN {
            return "away from those pools".into();
        }
    }
    format!("({text})")
}

/// Says so if a rule that has expired would have let the pod in. The sentence ends in a space.
fn ended_exception(context: &PodContext<'_>, target: ProtectedNodes<'_>) -> Option<String> {
    let is_expiry = |condition: &Condition| matches!(condition, Condition::Expires(_));
    let rules = context.policy.allow_rules_of(target).filter(|rule| rule.expires().is_some());
    let ended = rules
        .filter(|rule| context.matches_ignoring(rule, is_expiry) == Ok(true))
        .filter_map(Rule::expires)
        .max()?;
    Some(format!("Its exception ended at {ended}. "))
}

/// Which pools the namespace may use, and which of those this pod does not qualify for. Each sentence
/// ends in a space.
fn usable_pools(context: &PodContext<'_>, trespasses: &[&Trespass<'_>]) -> String {
    let PodContext { policy, namespace, .. } = *context;
    let mut usable = context.shared().pools_open_to_some_pod();
    let is_denied = |name: &&str| trespasses.iter().any(|trespass| trespass.target.name() == *name);
    let (for_other_pods, for_this_one): (Vec<_>, Vec<_>) =
        usable.by_ref().take(MAX_ITEMS_SHOWN).map(|pool| &*pool.name).partition(is_denied);
    let (namespace, more) = (Text::from(namespace), usable.next().map_or("", |_| ", among others"));
    let mut text = String::new();
    if !for_this_one.is_empty() {
        text += &format!(
            "Namespace \"{namespace}\" may use {}{more}. ",
            named_pools(for_this_one.into_iter())
        );
    }
    if !for_other_pods.is_empty() {
        let pools = named_pools(for_other_pods.into_iter());
        text +=
            &format!("Some pods of namespace \"{namespace}\" may use {pools}, but not this one. ");
    }
    if text.is_empty() && policy.pools.iter().any(|pool| pool.is_reserved()) {
        text = format!("Namespace \"{namespace}\" may use no reserved pool. ");
    }
    text
}

/// A person's own pod, as from `kubectl debug node`, is no reason to open a whole namespace.
fn request_to_an_admin(context: &PodContext<'_>, trespasses: &[&Trespass<'_>]) -> String {
    let list = match trespasses {
        [Trespass { target: ProtectedNodes::ControlPlane(_), .. }] => {
            "controlPlane.allow".to_owned()
        }
        [Trespass { target: ProtectedNodes::Pool(pool), .. }] => {
            let scope = pool
                .scope
                .as_ref()
                .map(|scope| format!(", which holds for every value of {}", scope.label.key));
            format!("the allow list of pool \"{}\"{}", pool.entry_name(), scope.unwrap_or_default())
        }
        _ => "their allow lists".to_owned(),
    };
    let rule = match context.origin.sender().filter(|user| user.is_a_person()) {
        Some(user) => {
            let name = cut_to(&user.username, MAX_SELECTOR_BYTES_SHOWN);
            format!("{{users: [{}]}} or a groups rule", json!(name))
        }
        None => format!("namespace \"{}\"", Text::from(context.namespace)),
    };
    format!("If the pod needs those nodes, ask a cluster admin to add {rule} to {list}.")
}

/// Names where each toleration comes from: the pod, its RuntimeClass, or routing.
fn toleration_sources(
    context: &PodContext<'_>,
    tolerations: &[&(usize, &Toleration<'_>)],
) -> String {
    let (spec, written) = (spec_path(context.origin), &context.pod.spec);
    let class_name = Some(&written.runtime_class_name).filter(|name| !name.is_empty());
    let class = class_name.and_then(|name| context.cluster.runtime_class(name).ok());
    // As the ExtendedResourceToleration plugin writes it.
    let is_for_a_resource = |toleration: &Toleration<'_>| {
        matches!(context.origin, Origin::Pod(_))
            && (toleration.operator, toleration.effect)
                == (TolerationOperator::Exists, Some(TaintEffect::NoSchedule))
            && context.names_resource(&toleration.key)
    };
    let field = |&&(index, toleration): &&(usize, &Toleration<'_>)| {
        if class.is_some_and(|class| class.tolerations.contains(toleration)) {
            format!(
                "{spec}.runtimeClassName (RuntimeClass \"{}\" tolerates {toleration})",
                written.runtime_class_name
            )
        } else if is_for_a_resource(toleration) {
            format!("{spec}.tolerations[{index}] (which comes with asking for {})", toleration.key)
        } else if index < written.tolerations.len() {
            format!("{spec}.tolerations[{index}] ({toleration})")
        } else {
            format!("{spec}.tolerations, once routed ({toleration}),")
        }
    };
    prose_list(tolerations.iter().map(field), "and")
}
