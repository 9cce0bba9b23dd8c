//! Says how a volume claim keeps a pod off a node.

use super::describe_unmet_terms;
use crate::api::{Node, Text};
use crate::scheduler::{ClaimProblem, ClaimState, PodClaim, WaitingClaim};

pub(super) fn unusable(name: Option<&str>, problem: ClaimProblem<'_>) -> String {
    let problem = match problem {
        ClaimProblem::Missing => "does not exist".into(),
        ClaimProblem::Terminating => "is being deleted".into(),
        ClaimProblem::Lost(volume) | ClaimProblem::VolumeMissing(volume) => {
            format!("is bound to volume {}, which does not exist", Text::from(volume))
        }
        ClaimProblem::Unbound(claim) => format!("is not bound: {}", why_unbound(claim)),
    };
    format!("{} {problem}", named(name))
}

fn why_unbound(WaitingClaim { spec, class_name, class, .. }: WaitingClaim<'_>) -> String {
    let shown = Text::from(class_name);
    match class {
        _ if !spec.volume_name.is_empty() => {
            format!("it waits for volume {}", Text::from(&*spec.volume_name))
        }
        Some(class) if class.has_provisioner => {
            format!("StorageClass {shown} has yet to provision its volume")
        }
        Some(_) => format!("no volume of StorageClass {shown} suits it"),
        None if class_name.is_empty() => "it has no StorageClass, and no volume suits it".into(),
        None => format!("StorageClass {shown} does not exist"),
    }
}

/// Why the node cannot have the claim's volume, and the label that it has instead.
pub(super) fn out_of_reach(claim: &PodClaim<'_>, node: &Node) -> (String, Option<String>) {
    let name = named(claim.name.as_deref());
    match claim.state {
        ClaimState::Bound(volume) => {
            let (wanted, label) = describe_unmet_terms(&volume.node_terms, node);
            (
                format!("{name} is bound to volume {}, which {wanted}", Text::from(&*volume.name)),
                label,
            )
        }
        ClaimState::Waiting(WaitingClaim { selected_node: Some(selected), .. })
            if selected != node.name =>
        {
            (format!("{name} is being provisioned for node {}", Text::from(selected)), None)
        }
        ClaimState::Waiting(WaitingClaim { class: Some(class), .. }) if class.has_provisioner => {
            let (wanted, label) = describe_unmet_terms(&class.node_terms, node);
            (format!("{name} has StorageClass {}, which {wanted}", Text::from(&*class.name)), label)
        }
        ClaimState::Waiting(WaitingClaim { class_name, .. }) => (
            format!("no free volume of StorageClass {} there suits {name}", Text::from(class_name)),
            None,
        ),
        ClaimState::Unusable(_) | ClaimState::Unknown => (name, None),
    }
}

pub(super) fn in_other_zone(claim: &PodClaim<'_>, key: &str) -> String {
    let name = named(claim.name.as_deref());
    let ClaimState::Bound(volume) = claim.state else { return name };
    let zones = volume.labels.get(key).cloned().unwrap_or_default();
    format!("{name} is bound to volume {}, which is in {key}={zones}", Text::from(&*volume.name))
}

fn named(name: Option<&str>) -> String {
    name.map_or("its new volume claim".into(), |name| format!("volume claim {}", Text::from(name)))
}
