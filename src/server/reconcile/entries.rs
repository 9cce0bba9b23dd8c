//! What the entries of a webhook configuration should hold.

use indexmap::IndexMap;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, WebhookClientConfig,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, LabelSelectorRequirement};
use serde::{Deserialize, Serialize};

use super::Webhooks;
use crate::admission::match_conditions::{Cel, MatchConditions, PodConditions};
use crate::api::{Requirement, WorkloadKind};

const CORE: (&str, &str) = ("", "v1");
const DOMAIN: &str = ".poolguard.dev";
/// These start the names of the entries that the server adds.
const BY_LABEL: &str = "by-label-";
const AUDIT: &str = "audit.";
const FAILURE_POLICY: &str = "failurePolicy";
/// The name of the one match condition that the server owns. Any others are left alone.
const CONDITION: &str = "poolguard.dev/policy";

/// One of `webhooks`, mutating or validating.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    name: String,
    client_config: WebhookClientConfig,
    #[serde(default)]
    rules: Vec<RuleWithOperations>,
    #[serde(default)]
    match_conditions: Vec<MatchCondition>,
    #[serde(default)]
    namespace_selector: LabelSelector,
    /// The manifests' own, passed through.
    #[serde(flatten)]
    settings: serde_json::Map<String, serde_json::Value>,
}

impl Entry {
    /// `None` for an entry that someone else has added.
    pub fn ca_bundle(&self) -> Option<&[u8]> {
        self.name
            .ends_with(DOMAIN)
            .then(|| self.client_config.ca_bundle.as_ref().map_or(&[][..], |bundle| &bundle.0))
    }

    fn call_for(&mut self, rules: Vec<RuleWithOperations>, condition: &Cel) {
        self.rules = rules;
        let own = MatchCondition { name: CONDITION.into(), expression: condition.to_string() };
        match self.match_conditions.iter_mut().find(|one| one.name == CONDITION) {
            Some(existing) => *existing = own,
            None => self.match_conditions.push(own),
        }
    }

    /// Fills in a pod entry, and returns its copies for namespaces with certain labels.
    fn call_for_pods(
        &mut self,
        operations: &[&str],
        conditions: &MatchConditions,
        pick: fn(&PodConditions) -> &Cel,
    ) -> Vec<Self> {
        let rules = || vec![rule(operations, CORE, &["pods"])];
        self.call_for(rules(), pick(&conditions.pods));
        let copy =
            |(number, (requirement, conditions)): (usize, &(Requirement<'_>, PodConditions))| {
                let mut copy =
                    Self { name: format!("{BY_LABEL}{number}.{}", self.name), ..self.clone() };
                copy.call_for(rules(), pick(conditions));
                copy.namespace_selector.match_expressions.get_or_insert_default().push(
                    LabelSelectorRequirement {
                        key: requirement.key.to_string(),
                        operator: requirement.operator.to_string(),
                        values: Some(Vec::from_iter(
                            requirement.values.iter().map(ToString::to_string),
                        ))
                        .filter(|all| !all.is_empty()),
                    },
                );
                copy
            };
        (1..).zip(&conditions.pods_by_namespace_label).map(copy).collect()
    }
}

pub fn trust(entries: &mut [Entry], bundle: &str) {
    for entry in entries.iter_mut().filter(|entry| entry.name.ends_with(DOMAIN)) {
        entry.client_config.ca_bundle = Some(ByteString(bundle.into()));
    }
}

/// Gives each shipped entry its rules and condition, and brings the added entries up to date.
pub fn activate(entries: &mut Vec<Entry>, conditions: &MatchConditions, webhooks: &Webhooks) {
    const WRITES: &[&str] = &["CREATE", "UPDATE"];
    let mut added = Vec::new();
    // Rules with no caBundle, which cert-manager has yet to inject, would fail every call.
    for entry in entries
        .iter_mut()
        .filter(|entry| entry.ca_bundle().is_some_and(|bundle| !bundle.is_empty()))
    {
        match entry.name.trim_end_matches(DOMAIN) {
            "route" => {
                added.extend(entry.call_for_pods(&["CREATE"], conditions, |own| &own.mutate))
            }
            "pods" => added.extend(entry.call_for_pods(WRITES, conditions, |own| &own.validate)),
            "bindings" => {
                let rules = vec![rule(&["CREATE"], CORE, &["pods/binding", "bindings"])];
                entry.call_for(rules, &conditions.bindings(&webhooks.trusted_schedulers));
            }
            "workloads" => entry.call_for(workload_rules(WRITES), &conditions.workloads),
            "policy" => entry.call_for(
                vec![rule(WRITES, CORE, &["configmaps"])],
                &MatchConditions::object_named(&webhooks.policy_config_map),
            ),
            _ => continue,
        }
        // The manifests own an entry's failure policy, so a copy that fails open takes its rules.
        if conditions.only_audits
            && entry.settings.get(FAILURE_POLICY).is_some_and(|own| own == "Fail")
        {
            let (name, rules) =
                (format!("{AUDIT}{}", entry.name), std::mem::take(&mut entry.rules));
            added.push(Entry { name, rules, ..entry.clone() });
        }
    }
    for entry in added.iter_mut().filter(|_| conditions.only_audits) {
        entry.settings.insert(FAILURE_POLICY.into(), "Ignore".into());
    }
    // Each keeps its place, so that a tool which reorders the list starts no tug of war.
    entries.retain_mut(|entry| {
        let wanted =
            added.iter().position(|one| one.name == entry.name).map(|index| added.remove(index));
        wanted.map(|wanted| *entry = wanted).is_some()
            || ![BY_LABEL, AUDIT].iter().any(|added| entry.name.starts_with(added))
    });
    entries.extend(added);
}

/// One rule for each group and version in the table of workload kinds.
fn workload_rules(operations: &[&str]) -> Vec<RuleWithOperations> {
    let mut plurals = IndexMap::<_, Vec<_>>::new();
    for names in WorkloadKind::ALL.iter().map(|kind| kind.api_names()) {
        plurals.entry((names.group, names.version)).or_default().push(names.plural);
    }
    plurals.into_iter().map(|(api, plurals)| rule(operations, api, &plurals)).collect()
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
