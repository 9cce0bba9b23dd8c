//! Checks the entries of `pools`.

use std::collections::HashMap;

use serde_saphyr::Spanned;

use super::per_namespace_label::{check_shared_key, per_namespace_label};
use super::{Documents, Problems, joined, rule, selector, taint};
use crate::api::{LabelOperator, Text, Toleration, names};
use crate::policy::{
    LabelScope, Mode, OnTrespass, Place, Placement, Pool, PoolTaint, ProtectedNodes, Protection,
    Rule, document,
};

const WEIGHTS: std::ops::RangeInclusive<i32> = 1..=100;

pub fn pools(documents: &Documents, mode: Mode, problems: &mut Problems) -> Vec<Pool> {
    let (mut taken, mut positions, mut default) = (HashMap::new(), 0.., None);
    let pools = joined(documents, problems, |document, problems| {
        let check = |(written, index)| {
            check_name(written, &mut taken, problems);
            if let Some(flag) = default_flag(written)
                && let Some(other) = default.replace(problems.place_of(flag))
            {
                problems.report(flag, format!("only one pool can be the default, and the one on {other} is too. Remove one"));
            }
            pool(index, written, mode, problems)
        };
        Vec::from_iter(document.pools.iter().zip(positions.by_ref()).map(check))
    });
    let mut checked = pools.iter();
    joined(documents, problems, |document, problems| {
        document
            .pools
            .iter()
            .zip(checked.by_ref())
            .for_each(|(written, pool)| check_shared_key(written, pool, &pools, problems));
        None::<()>
    });
    pools
}

fn check_name<'d>(
    document::Pool { name, .. }: &'d document::Pool,
    taken: &mut HashMap<&'d str, Place>,
    problems: &mut Problems,
) {
    let shown = Text::from(&*name.value);
    let problem = if name.value.is_empty() || !names::is_label_value(&name.value) {
        format!("\"{shown}\" is not a pool name. Use up to 63 letters, digits, '-', '_' and '.'")
    } else if name.value == ProtectedNodes::CONTROL_PLANE {
        "controlPlane is built in. Set it with the top-level key, or rename this pool".into()
    } else if let Some(other) = taken.insert(&name.value, problems.place_of(name)) {
        format!(
            "two pools are named \"{shown}\". Rename this one, or merge it with the one on {other}"
        )
    } else {
        return;
    };
    problems.report(name, problem);
}

fn pool(index: usize, written: &document::Pool, mode: Mode, problems: &mut Problems) -> Pool {
    let (mut taints, label) = (Vec::new(), per_namespace_label(written, problems));
    taint::add(&mut taints, &written.taints, label.is_some(), problems);
    let protection = Protection {
        mode: written.mode.unwrap_or(mode),
        on_trespass: written.on_trespass.unwrap_or_default(),
        taints,
        allow: rule::allow(&written.allow, problems),
    };
    let mut route = rule::route(&written.route, label.as_ref().map(|label| &*label.key), problems);
    if let Some(label) = label.as_ref().filter(|_| route.is_empty()) {
        let every_pod = Rule::new(problems.place_of(&written.name), None, Vec::new());
        route.push(every_pod.in_namespaces_with(&label.key, LabelOperator::Exists, &[]));
    }
    let nodes = match &label {
        Some(label) => {
            let mut of_any_value = label.other_node_labels.clone();
            of_any_value.require(&label.node_key, LabelOperator::Exists, &[]);
            Some(of_any_value)
        }
        None => written.nodes.as_ref().map(|nodes| selector::selector(nodes, problems)),
    };
    let is_open = protection.allow.iter().chain(&route).any(Rule::matches_every_pod);
    if written.nodes.is_none() {
        if !is_open {
            problems.report(
                &written.name,
                "this pool has no nodes, so nobody can be kept off it. Add nodes: {matchLabels: {...}}, or open \
                 it with allow: [{namespaces: [\"*\"]}] to add tolerations alone",
            );
        }
        if let Some(placement) = &written.placement {
            problems.report(
                placement,
                "placement needs nodes to steer pods to. Add nodes, or remove placement",
            );
        }
    }
    let placement = placement(written, problems);
    let keeps_taints = written.nodes.is_some() && written.keep_taints != Some(false);
    let substitutes = protection.taints.iter().filter_map(PoolTaint::substitute);
    Pool {
        index,
        name: written.name.value.clone(),
        nodes,
        placement,
        spills: spills(written, placement, problems),
        is_default: is_default(written, &protection, placement, problems),
        keeps_taints,
        substitute_tolerations: substitutes
            .filter(|_| keeps_taints)
            .map(|taint| Toleration::of(&taint))
            .collect(),
        extra_tolerations: taint::tolerations(
            &written.tolerations,
            &protection.taints,
            label.is_some(),
            problems,
        ),
        scope: label.map(|label| LabelScope { label: label.into(), value: None }),
        runtime_class_name: runtime_class_name(written, problems),
        protection,
        route,
        is_open,
    }
}

fn placement(written: &document::Pool, problems: &mut Problems) -> Placement {
    let is_preferred = written
        .placement
        .as_ref()
        .is_some_and(|placement| placement.value == document::Placement::Preferred);
    match &written.weight {
        Some(weight) if !is_preferred => {
            problems.report(
                weight,
                "weight does nothing on a Required pool. Add placement: Preferred, or remove it",
            );
        }
        Some(weight) if !WEIGHTS.contains(&weight.value) => {
            problems.report(weight, "this weight is out of range. Use 1 to 100");
        }
        _ => {}
    }
    if !is_preferred {
        return Placement::Required;
    }
    Placement::Preferred {
        weight: written.weight.as_ref().map_or(*WEIGHTS.end(), |weight| weight.value),
    }
}

fn spills(written: &document::Pool, placement: Placement, problems: &mut Problems) -> bool {
    let Some(spill) = written.spill.as_ref().filter(|spill| spill.value) else { return false };
    if written.nodes.is_none() {
        problems.report(spill, "spill needs nodes to prefer. Add nodes, or remove spill");
    } else if placement != Placement::Required {
        problems.report(
            spill,
            "spill does nothing on a Preferred pool, whose pods may already run elsewhere. Remove one of the two",
        );
    }
    true
}

fn runtime_class_name(written: &document::Pool, problems: &mut Problems) -> Option<String> {
    let name = written.runtime_class_name.as_ref()?;
    if !names::is_dns_subdomain(&name.value) {
        problems.report(name, format!("\"{}\" is not a RuntimeClass name. Write it as kubectl get runtimeclasses shows it", Text::from(&*name.value)));
    } else if written.route.is_empty()
        && written.per_namespace_label.is_none()
        && default_flag(written).is_none()
    {
        problems.report(name, "runtimeClassName is for routed pods, and this pool has no route. Add one, or remove this");
    }
    Some(name.value.clone())
}

fn default_flag(written: &document::Pool) -> Option<&Spanned<bool>> {
    written.default.as_ref().filter(|flag| flag.value)
}

fn is_default(
    written: &document::Pool,
    protection: &Protection,
    placement: Placement,
    problems: &mut Problems,
) -> bool {
    let Some(flag) = default_flag(written) else { return false };
    let problem = if written.nodes.is_none() {
        "the default pool needs nodes to keep pods to. Add nodes"
    } else if protection.blocking_taints().next().is_some()
        || protection.on_trespass == OnTrespass::Fence
    {
        "the default pool reserves nothing, since pods must find its nodes in an outage too. Remove its taints and its Fence"
    } else if placement != Placement::Required {
        "the default pool holds its pods. Remove placement, or prefer it with route: [{namespaces: [\"*\"]}] in place of default"
    } else {
        return true;
    };
    problems.report(flag, problem);
    true
}
