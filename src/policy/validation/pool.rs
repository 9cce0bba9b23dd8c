//! Checks the entries of `pools`.

use std::collections::HashMap;

use super::{Documents, Problems, joined, rule, selector, taint};
use crate::api::{Text, Toleration, names};
use crate::policy::{
    Mode, Place, Placement, Pool, PoolTaint, ProtectedNodes, Protection, Rule, document,
};

const WEIGHTS: std::ops::RangeInclusive<i32> = 1..=100;

pub fn pools(documents: &Documents, mode: Mode, problems: &mut Problems) -> Vec<Pool> {
    let (mut taken, mut positions) = (HashMap::new(), 0..);
    joined(documents, problems, |document, problems| {
        let check = |(written, index)| {
            check_name(written, &mut taken, problems);
            pool(index, written, mode, problems)
        };
        Vec::from_iter(document.pools.iter().zip(positions.by_ref()).map(check))
    })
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
    let mut taints = Vec::new();
    taint::add(&mut taints, &written.taints, problems);
    let protection = Protection {
        mode: written.mode.unwrap_or(mode),
        on_trespass: written.on_trespass.unwrap_or_default(),
        taints,
        allow: rule::allow(&written.allow, problems),
    };
    let route = rule::route(&written.route, problems);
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
        nodes: written.nodes.as_ref().map(|nodes| selector::selector(nodes, problems)),
        placement,
        spills: spills(written, placement, problems),
        keeps_taints,
        substitute_tolerations: substitutes
            .filter(|_| keeps_taints)
            .map(|taint| Toleration::of(&taint))
            .collect(),
        extra_tolerations: taint::tolerations(&written.tolerations, &protection.taints, problems),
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
    } else if written.route.is_empty() {
        problems.report(name, "runtimeClassName is for routed pods, and this pool has no route. Add one, or remove this");
    }
    Some(name.value.clone())
}
