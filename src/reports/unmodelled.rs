//! What the real scheduler would consider for a pod, and the simulation does not.

use crate::api::Text;
use crate::scheduler::{ClaimState, Cluster, PendingPod};
use crate::snapshot::InternedPod;

/// The labels by which scheduler-plugins, Koordinator and Kueue gather pods into a gang.
const POD_GROUP_LABELS: [&str; 4] = [
    "scheduling.x-k8s.io/pod-group",
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    "kueue.x-k8s.io/pod-group-name",
];
/// These put every pod in a gang.
const GANG_SCHEDULERS: [&str; 3] = ["volcano", "kai-scheduler", "runai-scheduler"];

pub struct Unmodelled {
    pub note: String,
    /// Whether it often keeps a pod off nodes that the simulation says it fits.
    pub often_decides: bool,
}

/// `written` is what the pod was made from. `is_stuck` says that it fits no node.
pub fn of<'a>(
    cluster: &Cluster<'a>,
    PendingPod { info, spec, volumes }: &PendingPod<'a>,
    written: &InternedPod,
    is_stuck: bool,
) -> Vec<Unmodelled> {
    let scheduling = &info.scheduling;
    let claims = volumes.claims(cluster, info.namespace, 0);
    let lacks_storage = claims.iter().any(|claim| matches!(claim.state, ClaimState::Unknown));
    let is_in_a_gang = written.names_a_pod_group
        || GANG_SCHEDULERS.contains(&&*scheduling.scheduler_name)
        || POD_GROUP_LABELS.iter().any(|key| info.labels.contains_key(*key));
    let may_preempt =
        scheduling.priority.map_or(!scheduling.priority_class_name.is_empty(), |priority| {
            cluster.has_pods_below(priority)
        });
    let selects_namespaces = scheduling
        .inter_pod_terms()
        .any(|term| term.namespace_selector.as_ref().is_some_and(|selector| !selector.is_empty()));
    let deciding = [
        (
            lacks_storage,
            "It claims volumes, whose zones may rule out more nodes. That takes persistentvolumeclaims, persistentvolumes and storageclasses, and not all were read.",
        ),
        (
            !spec.resource_claims.is_empty(),
            "It claims devices. Their allocation is not modelled, and may rule out more nodes.",
        ),
        (
            is_in_a_gang,
            "It is scheduled as part of a gang, of which no pod gets a node until enough of them fit and their queue has room.",
        ),
    ];
    let others = [
        (
            !claims.is_empty() && !lacks_storage,
            "Its volumes' attach limits and storage capacity may rule out more nodes.",
        ),
        (
            is_stuck && may_preempt,
            "It may outrank running pods. Preemption is not modelled, and may make room for it.",
        ),
        (scheduling.is_gated, "It has scheduling gates, and waits until they are removed."),
        (
            !matches!(&*scheduling.scheduler_name, "" | "default-scheduler"),
            "It names another scheduler. This is the default scheduler's answer.",
        ),
        (
            selects_namespaces && !cluster.knows_namespaces(),
            "It selects namespaces by label, and no namespaces were read.",
        ),
    ];
    let by_dra = scheduling.requests.keys().filter(|resource| cluster.is_met_by_dra(resource)).map(|resource: &Text<'_>| {
        let note = format!("It gets {resource} through DRA on nodes that do not list it. Which of them have a free device is not modelled.");
        Unmodelled { note, often_decides: true }
    });
    let applying = |often_decides| {
        move |(applies, note): (bool, &str)| {
            applies.then(|| Unmodelled { note: note.into(), often_decides })
        }
    };
    by_dra
        .chain(deciding.into_iter().filter_map(applying(true)))
        .chain(others.into_iter().filter_map(applying(false)))
        .collect()
}
