//! The entries that the manifests ship, and what to do about one that has been removed or changed.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};

use serde_json::Value;

use super::{CONDITION_NAME, FAILURE_POLICY, NAME_SUFFIX, WebhookEntry};
use crate::policy::ALWAYS_EXEMPT;

const NAME_LABEL: &str = "kubernetes.io/metadata.name";
const REINVOCATION_POLICY: &str = "reinvocationPolicy";

/// An entry that the manifests ship.
#[derive(Clone, Copy, PartialEq)]
pub enum ShippedEntry {
    /// Mutates new pods.
    Route,
    /// Validates pods.
    Pods,
    /// Validates bindings of a pod to a node, except those of trusted schedulers.
    Bindings,
    /// Validates those, and fails open.
    SchedulerBindings,
    /// Validates the pod templates of workloads.
    Workloads,
    /// Validates the policy's ConfigMap.
    Policy,
}

impl ShippedEntry {
    pub const MUTATING: &[Self] = &[Self::Route];
    pub const VALIDATING: &[Self] =
        &[Self::Pods, Self::Bindings, Self::SchedulerBindings, Self::Workloads, Self::Policy];

    /// `None` for any other entry, the server's copies included.
    pub(super) fn named(name: &str) -> Option<Self> {
        let mut all = Self::MUTATING.iter().chain(Self::VALIDATING).copied();
        all.find(|entry| name.strip_suffix(NAME_SUFFIX) == Some(entry.as_shipped().0))
    }

    /// Its name, path and `failurePolicy` in the manifests.
    fn as_shipped(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Route => ("route", "/mutate", "Fail"),
            Self::Pods => ("pods", "/validate", "Fail"),
            Self::Bindings => ("bindings", "/validate", "Fail"),
            Self::SchedulerBindings => {
                ("scheduler-bindings", "/validate-scheduler-binding", "Ignore")
            }
            Self::Workloads => ("workloads", "/validate", "Ignore"),
            Self::Policy => ("policy", "/validate-policy", "Ignore"),
        }
    }

    /// The entry as the manifests have it, with the settings that it shares with `model`.
    fn like(self, model: &WebhookEntry) -> Option<WebhookEntry> {
        let (name, path, failure_policy) = self.as_shipped();
        let mut entry = WebhookEntry {
            name: format!("{name}{NAME_SUFFIX}"),
            rules: Vec::new(),
            ..model.clone()
        };
        let service = entry.client_config.service.as_mut()?;
        service.path = Some(path.into());
        entry.other_fields.insert(FAILURE_POLICY.into(), failure_policy.into());
        entry.other_fields.remove(REINVOCATION_POLICY);
        match self {
            Self::Route => {
                drop(entry.other_fields.insert(REINVOCATION_POLICY.into(), "IfNeeded".into()))
            }
            Self::SchedulerBindings => {
                drop(entry.other_fields.insert("timeoutSeconds".into(), 2.into()))
            }
            Self::Policy => {
                let in_own_namespace = LabelSelectorRequirement {
                    key: NAME_LABEL.into(),
                    operator: "In".into(),
                    values: Some(vec![service.namespace.clone()]),
                };
                entry.namespace_selector = LabelSelector {
                    match_expressions: Some(vec![in_own_namespace]),
                    match_labels: None,
                };
            }
            Self::Pods | Self::Bindings | Self::Workloads => {}
        }
        Some(entry)
    }
}

impl WebhookEntry {
    /// Whether a missing entry can take its settings: the usual timeout, and every tenant's namespace.
    pub fn can_be_a_model(&self) -> bool {
        ShippedEntry::named(&self.name).is_some_and(|entry| {
            !matches!(entry, ShippedEntry::SchedulerBindings | ShippedEntry::Policy)
        })
    }
}

/// Puts back the shipped entries that have been removed, and names one that cannot be.
pub fn restore_missing(
    entries: &mut Vec<WebhookEntry>,
    shipped: &[ShippedEntry],
    model: Option<&WebhookEntry>,
) -> Option<String> {
    let mut still_missing = None;
    for &wanted in shipped {
        if !entries.iter().any(|entry| ShippedEntry::named(&entry.name) == Some(wanted)) {
            match model.and_then(|model| wanted.like(model)) {
                Some(entry) => entries.push(entry),
                None => still_missing = Some(format!("{}{NAME_SUFFIX}", wanted.as_shipped().0)),
            }
        }
    }
    still_missing
}

/// Describes a shipped entry that someone has made judge fewer requests. That may be on purpose, so
/// it is reported and not undone.
pub fn first_weakened(entries: &[WebhookEntry]) -> Option<String> {
    entries.iter().find_map(|entry| {
        let shipped = ShippedEntry::named(&entry.name)?;
        let (_, path, failure_policy) = shipped.as_shipped();
        let service = entry.client_config.service.as_ref();
        let field = |name| entry.other_fields.get(name).and_then(Value::as_str);
        let is_exempt = |name: &String| {
            name == ALWAYS_EXEMPT || service.is_some_and(|service| service.namespace == *name)
        };
        let skips_only_exempt = |requirement: &LabelSelectorRequirement| {
            requirement.key == NAME_LABEL
                && requirement.operator == "NotIn"
                && requirement.values.iter().flatten().all(is_exempt)
        };
        let LabelSelector { match_expressions, match_labels } = &entry.namespace_selector;
        let skips_namespaces = shipped != ShippedEntry::Policy
            && (match_labels.is_some()
                || !match_expressions.iter().flatten().all(skips_only_exempt));
        let selects_objects = entry
            .other_fields
            .get("objectSelector")
            .and_then(Value::as_object)
            .is_some_and(|fields| !fields.is_empty());
        let changes = [
            (service.is_some_and(|service| service.path.as_deref() != Some(path)), "another path"),
            (
                failure_policy == "Fail" && field(FAILURE_POLICY) != Some("Fail"),
                "another failurePolicy",
            ),
            (skips_namespaces, "a narrower namespaceSelector"),
            (selects_objects, "an objectSelector"),
            (
                entry.match_conditions.iter().any(|condition| condition.name != CONDITION_NAME),
                "a further match condition",
            ),
        ];
        let (_, change) = changes.into_iter().find(|(is_changed, _)| *is_changed)?;
        Some(format!("has {change} on the entry {}, so requests may go unjudged", entry.name))
    })
}
