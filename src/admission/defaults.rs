//! What Kubernetes itself adds to a pod's placement before any webhook sees it.

use std::borrow::Cow;

use itertools::Itertools;

use super::cluster_view::{ClusterView, LookupError};
use super::{Finding, Severity, TemplateSource};
use crate::api::{CORDON_KEY, Pod, PodSpec, TaintEffect, Toleration, TolerationOperator, names};

/// The API server tolerates these for a while on every pod that does not say otherwise.
const DEFAULTED_KEYS: [&str; 2] =
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];
const DEFAULT_SECONDS: i64 = 300;

/// The DaemonSet controller tolerates these, and those above with no time limit.
const DAEMON_KEYS: [&str; 4] = [
    "node.kubernetes.io/disk-pressure",
    "node.kubernetes.io/memory-pressure",
    "node.kubernetes.io/pid-pressure",
    CORDON_KEY,
];
const HOST_NETWORK_DAEMON_KEY: &str = "node.kubernetes.io/network-unavailable";

/// The pod that a manifest or a template becomes, and the failed look-up of its RuntimeClass, if
/// any.
pub fn as_created<'a>(
    cluster: &ClusterView<'a>,
    source: Option<TemplateSource<'_>>,
    written: &Pod<'a>,
) -> (Pod<'a>, Option<LookupError>) {
    let mut pod = written.clone();
    let tolerations = &mut pod.spec.tolerations;
    if source.is_some_and(TemplateSource::is_daemon_set) {
        let on_host = written.spec.host_network.then_some(HOST_NETWORK_DAEMON_KEY);
        let scheduling = DAEMON_KEYS.into_iter().chain(on_host);
        tolerations.extend(DEFAULTED_KEYS.map(|key| tolerate(key, TaintEffect::NoExecute, None)));
        tolerations.extend(scheduling.map(|key| tolerate(key, TaintEffect::NoSchedule, None)));
    }
    for key in DEFAULTED_KEYS {
        let speaks_of_it = |toleration: &Toleration<'_>| {
            (toleration.key.is_empty() || *toleration.key == *key)
                && toleration.effect.is_none_or(|effect| effect == TaintEffect::NoExecute)
        };
        if !tolerations.iter().any(speaks_of_it) {
            tolerations.push(tolerate(key, TaintEffect::NoExecute, Some(DEFAULT_SECONDS)));
        }
    }
    let mut pod = Cow::Owned(pod);
    let error = add_runtime_class(cluster, &mut pod).err();
    (pod.into_owned(), error)
}

/// Adds the selector and tolerations of the pod's RuntimeClass, as the API server does.
pub(super) fn add_runtime_class<'a>(
    cluster: &ClusterView<'a>,
    pod: &mut Cow<'_, Pod<'a>>,
) -> Result<(), LookupError> {
    if !pod.spec.runtime_class_name.is_empty() {
        let class = cluster.runtime_class(&pod.spec.runtime_class_name)?;
        let spec = &mut pod.to_mut().spec;
        spec.node_selector.extend(class.node_selector.clone());
        spec.tolerations.extend(class.tolerations.iter().cloned());
    }
    Ok(())
}

/// The API server refuses a pod whose `nodeSelector` gives a key another value than its RuntimeClass does.
pub(super) fn runtime_class_conflict(
    cluster: &ClusterView<'_>,
    written: &Pod<'_>,
    spec_path: &str,
    severity: Severity,
) -> Option<Finding> {
    let name = Some(&written.spec.runtime_class_name).filter(|name| !name.is_empty())?;
    let (key, value, required) =
        cluster.runtime_class(name).ok()?.node_selector.iter().find_map(|(key, required)| {
            let value = written.spec.node_selector.get(&**key)?;
            (**value != **required).then_some((key, value, required))
        })?;
    let problem = format!(
        "{spec_path}.nodeSelector has {key}={value} and RuntimeClass \"{name}\" has {key}={required}, so the API server refuses the pod."
    );
    Some(Finding::new(
        severity,
        problem,
        "Remove that selector, or choose another RuntimeClass.".into(),
    ))
}

/// Whether it is one that the API server adds.
pub fn is_default_toleration(toleration: &Toleration<'_>) -> bool {
    let default = |key| tolerate(key, TaintEffect::NoExecute, Some(DEFAULT_SECONDS));
    DEFAULTED_KEYS.into_iter().any(|key| *toleration == default(key))
}

/// What the optional plugin ExtendedResourceToleration adds: one for each such resource that the pod names.
pub fn extended_resource_tolerations<'s>(
    spec: &'s PodSpec<'_>,
) -> impl Iterator<Item = Toleration<'s>> {
    let extended = spec.named_resources().filter(|name| names::is_extended_resource(name));
    extended.unique().map(|name| tolerate(name, TaintEffect::NoSchedule, None))
}

fn tolerate(key: &str, effect: TaintEffect, toleration_seconds: Option<i64>) -> Toleration<'_> {
    Toleration {
        key: key.into(),
        operator: TolerationOperator::Exists,
        effect: Some(effect),
        toleration_seconds,
        ..Toleration::default()
    }
}
