//! Fills in the entries of a webhook configuration's `webhooks`.
//!
//! The manifests ship each entry without rules. The server sets its rules and its match condition, and
//! adds copies of it for two things that a condition cannot express: a namespace's labels, and
//! failing open for some requests.

mod shipped;

use indexmap::IndexMap;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::{Deserialize, Serialize};

pub use shipped::{ShippedEntry, first_weakened, restore_missing};

use super::Webhooks;
use crate::admission::match_conditions::{Cel, MatchConditions, OtherPods, PodConditions};
use crate::api::{CustomKinds, Requirement, WorkloadKind};

/// The group and version of pods and ConfigMaps.
const CORE_V1: (&str, &str) = ("", "v1");
const WRITES: &[&str] = &["CREATE", "UPDATE"];
/// Ends the name of each of poolguard's entries.
const NAME_SUFFIX: &str = ".poolguard.dev";
/// These start the names of the copies that the server adds.
const BY_LABEL_PREFIX: &str = "by-label-";
const AUDIT_PREFIX: &str = "audit.";
const ADMITTED_FOR_PREFIX: &str = "admitted-for.";
const OTHER_PODS_PREFIX: &str = "other-pods.";
const FAILURE_POLICY: &str = "failurePolicy";
/// The name of the one match condition that the server owns. Any others are left alone.
const CONDITION_NAME: &str = "poolguard.dev/policy";

/// One of `webhooks`, mutating or validating.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WebhookEntry {
    name: String,
    client_config: WebhookClientConfig,
    #[serde(default)]
    rules: Vec<RuleWithOperations>,
    #[serde(default)]
    match_conditions: Vec<MatchCondition>,
    #[serde(default)]
    namespace_selector: LabelSelector,
    /// Fields that the manifests set, which are passed through.
    #[serde(flatten)]
    other_fields: serde_json::Map<String, serde_json::Value>,
}

impl WebhookEntry {
    /// The CAs that it trusts, which may be none yet. `None` for an entry that is not poolguard's.
    pub fn ca_bundle(&self) -> Option<&[u8]> {
        self.name
            .ends_with(NAME_SUFFIX)
            .then(|| self.client_config.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0))
    }

    pub fn has_rules(&self) -> bool {
        self.name.ends_with(NAME_SUFFIX) && !self.rules.is_empty()
    }

    fn is_a_copy(&self) -> bool {
        [BY_LABEL_PREFIX, AUDIT_PREFIX, ADMITTED_FOR_PREFIX, OTHER_PODS_PREFIX]
            .iter()
            .any(|prefix| self.name.starts_with(prefix))
    }

    /// Sets which requests the API server sends to this entry.
    fn set_filter(&mut self, rules: Vec<RuleWithOperations>, condition: &Cel) {
        self.rules = rules;
        let desired =
            MatchCondition { name: CONDITION_NAME.into(), expression: condition.to_string() };
        match self.match_conditions.iter_mut().find(|existing| existing.name == CONDITION_NAME) {
            Some(existing) => *existing = desired,
            None => self.match_conditions.push(desired),
        }
    }

    /// A copy for pods that fails open, and calls another path. `None` if no pod meets the condition.
    fn failing_open(
        &self,
        prefix: &str,
        path: &str,
        operations: &[&str],
        condition: &Cel,
    ) -> Option<Self> {
        let mut copy = Self { name: format!("{prefix}{}", self.name), ..self.clone() };
        copy.set_filter(vec![rule(operations, CORE_V1, &["pods"])], condition);
        copy.other_fields.insert(FAILURE_POLICY.into(), "Ignore".into());
        if let Some(service) = &mut copy.client_config.service {
            service.path = Some(path.into());
        }
        (*condition != Cel::Constant(false)).then_some(copy)
    }

    fn require_of_namespace(&mut self, requirement: &Requirement<'_>) {
        let values = Vec::from_iter(requirement.values.iter().map(ToString::to_string));
        self.namespace_selector.match_expressions.get_or_insert_default().push(
            LabelSelectorRequirement {
                key: requirement.key.to_string(),
                operator: requirement.operator.to_string(),
                values: Some(values).filter(|values| !values.is_empty()),
            },
        );
    }

    /// Sets the filter of an entry for pods. Returns a copy for each namespace label that the policy
    /// reads, with that label in its `namespaceSelector` and a condition of its own. Before those comes any copy
    /// for other pods, which calls `open_path`, so that a label which the API server sees between the two is not missed.
    fn set_pod_filter(
        &mut self,
        operations: &[&str],
        open_path: &str,
        conditions: &MatchConditions,
        select_condition: fn(&PodConditions) -> &Cel,
    ) -> Vec<Self> {
        let rules = || vec![rule(operations, CORE_V1, &["pods"])];
        self.set_filter(rules(), select_condition(&conditions.pods));
        let copy =
            |(number, (requirement, conditions)): (usize, &(Requirement<'_>, PodConditions))| {
                let mut copy = Self {
                    name: format!("{BY_LABEL_PREFIX}{number}.{}", self.name),
                    ..self.clone()
                };
                copy.set_filter(rules(), select_condition(conditions));
                copy.require_of_namespace(requirement);
                copy
            };
        let OtherPods { namespaces, conditions: of_others } = &conditions.other_pods;
        let mut for_others = self.failing_open(
            OTHER_PODS_PREFIX,
            open_path,
            &["CREATE"],
            select_condition(of_others),
        );
        if let Some(copy) = &mut for_others {
            namespaces.iter().for_each(|requirement| copy.require_of_namespace(requirement));
        }
        for_others
            .into_iter()
            .chain((1..).zip(&conditions.pods_by_namespace_label).map(copy))
            .collect()
    }
}

/// Sets `caBundle` on each of poolguard's entries.
pub fn set_ca_bundle(entries: &mut [WebhookEntry], bundle: &str) {
    for entry in entries.iter_mut().filter(|entry| entry.name.ends_with(NAME_SUFFIX)) {
        entry.client_config.ca_bundle = Some(ByteString(bundle.into()));
    }
}

/// Gives each shipped entry its rules and condition, and brings the copies up to date.
pub fn set_rules(
    entries: &mut Vec<WebhookEntry>,
    conditions: &MatchConditions,
    webhooks: &Webhooks,
) {
    let binding_rules = || vec![rule(&["CREATE"], CORE_V1, &["pods/binding", "bindings"])];
    let mut copies = Vec::new();
    // Rules with no caBundle, which cert-manager has yet to inject, would fail every call.
    for entry in entries
        .iter_mut()
        .filter(|entry| entry.ca_bundle().is_some_and(|bundle| !bundle.is_empty()))
    {
        let Some(shipped) = ShippedEntry::named(&entry.name) else { continue };
        match shipped {
            ShippedEntry::Route => {
                copies.extend(entry.set_pod_filter(
                    &["CREATE"],
                    "/mutate-or-pass",
                    conditions,
                    |pods| &pods.mutate,
                ));
                let recording = entry.failing_open(
                    ADMITTED_FOR_PREFIX,
                    "/record-user",
                    WRITES,
                    &conditions.admitted_for,
                );
                copies.extend(recording.filter(|_| !conditions.only_audits));
            }
            ShippedEntry::Pods => copies.extend(entry.set_pod_filter(
                WRITES,
                "/validate-default-pool",
                conditions,
                |pods| &pods.validate,
            )),
            ShippedEntry::Bindings => {
                entry.set_filter(
                    binding_rules(),
                    &conditions.bindings(&webhooks.trusted_schedulers),
                );
            }
            ShippedEntry::SchedulerBindings => {
                entry.set_filter(
                    binding_rules(),
                    &conditions.scheduler_bindings(&webhooks.trusted_schedulers),
                );
            }
            ShippedEntry::Workloads => entry.set_filter(
                workload_rules(&conditions.custom_kinds),
                &conditions.workloads_of_any_scope(),
            ),
            ShippedEntry::Policy => entry.set_filter(
                vec![rule(WRITES, CORE_V1, &["configmaps"])],
                &MatchConditions::object_named(&webhooks.policy_config_map),
            ),
        }
        // A policy that only audits should fail open. The manifests own a shipped entry's
        // `failurePolicy`, so its rules move to a copy that can be set to `Ignore`.
        if conditions.only_audits
            && entry.other_fields.get(FAILURE_POLICY).is_some_and(|policy| policy == "Fail")
        {
            let name = format!("{AUDIT_PREFIX}{}", entry.name);
            copies.push(WebhookEntry { name, ..entry.clone() });
            // The API server would compile the condition even with no rules.
            entry.set_filter(Vec::new(), &Cel::Constant(false));
        }
    }
    for entry in copies.iter_mut().filter(|_| conditions.only_audits) {
        entry.other_fields.insert(FAILURE_POLICY.into(), "Ignore".into());
    }
    // Updates existing copies and drops stale ones. Each is updated in place, so that the server
    // does not fight a tool that reorders the list.
    entries.retain_mut(|entry| {
        let desired = copies
            .iter()
            .position(|copy| copy.name == entry.name)
            .map(|index| copies.remove(index));
        desired.map(|desired| *entry = desired).is_some() || !entry.is_a_copy()
    });
    entries.extend(copies);
}

/// Undoes [`set_rules`], so that the API server calls none of poolguard's entries.
pub fn clear_rules(entries: &mut Vec<WebhookEntry>) {
    entries.retain(|entry| !entry.is_a_copy());
    for entry in entries.iter_mut().filter(|entry| ShippedEntry::named(&entry.name).is_some()) {
        entry.rules.clear();
        entry.match_conditions.retain(|condition| condition.name != CONDITION_NAME);
    }
}

/// One rule for each group of workloads. A custom kind is sent in any version and of either scope.
fn workload_rules(custom_kinds: &CustomKinds) -> Vec<RuleWithOperations> {
    let mut plurals = IndexMap::<_, Vec<_>>::new();
    for names in WorkloadKind::ALL.iter().map(|kind| kind.api_names()) {
        plurals.entry((names.group, names.version, "Namespaced")).or_default().push(names.plural);
    }
    for kind in custom_kinds.iter().filter(|kind| kind.paths().next().is_some()) {
        plurals.entry((&kind.group, "*", "*")).or_default().push(&kind.plural);
    }
    let scoped = |((group, version, scope), plurals): ((_, _, &str), Vec<_>)| RuleWithOperations {
        scope: Some(scope.into()),
        ..rule(WRITES, (group, version), &plurals)
    };
    plurals.into_iter().map(scoped).collect()
}

fn rule(
    operations: &[&str],
    (group, version): (&str, &str),
    resources: &[&str],
) -> RuleWithOperations {
    let owned = |words: &[&str]| Some(words.iter().map(ToString::to_string).collect());
    RuleWithOperations {
        operations: owned(operations),
        api_groups: owned(&[group]),
        api_versions: owned(&[version]),
        resources: owned(resources),
        scope: Some("Namespaced".into()),
    }
}
