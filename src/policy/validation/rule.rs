//! Checks `route` and `allow` rules.

use k8s_openapi::jiff::Timestamp;
use serde_saphyr::Spanned;

use super::{Problems, selector};
use crate::api::{LabelOperator, LabelSelector, Text, names};
use crate::policy::document::{self, SpannedName, SpannedNames};
use crate::policy::{Condition, ConditionInput, NamePatterns, Rule};

/// A kind of name, and how to spell one.
pub struct NameFormat {
    noun: &'static str,
    is_valid: fn(&str) -> bool,
    fix: &'static str,
}

pub const NAMESPACES: NameFormat = NameFormat {
    noun: "namespace",
    is_valid: |name| names::is_dns_label(&example(name)),
    fix: "Use lower-case letters, digits, '-' and '*', one name to an entry",
};
const SERVICE_ACCOUNTS: NameFormat = NameFormat {
    noun: "service account",
    is_valid: |name| names::is_dns_subdomain(&example(name)),
    fix: "Give its name alone, and its namespace under namespaces",
};
const RESOURCES: NameFormat = NameFormat {
    noun: "resource",
    is_valid: is_resource,
    fix: "Write it as in a container's limits, such as nvidia.com/gpu",
};
const DEVICE_CLASSES: NameFormat = NameFormat {
    noun: "device class",
    is_valid: |name| names::is_dns_subdomain(&example(name)),
    fix: "Use the DeviceClass's name, such as gpu.nvidia.com",
};
const USERS: NameFormat = NameFormat {
    noun: "user or group",
    is_valid: |name| !name.is_empty() && name.trim() == name && !name.contains(char::is_control),
    fix: "Write it as kubectl auth whoami shows it",
};

const CONTROLLER_PREFIX: &str = "system:serviceaccount:kube-system:";

/// The identities under which the built-in controllers create everyone's pods.
const CONTROLLER_USERS: [&str; 6] = [
    "system:kube-controller-manager",
    "system:serviceaccount:kube-system:replicaset-controller",
    "system:serviceaccount:kube-system:replication-controller",
    "system:serviceaccount:kube-system:daemon-set-controller",
    "system:serviceaccount:kube-system:statefulset-controller",
    "system:serviceaccount:kube-system:job-controller",
];
const CONTROLLER_GROUPS: [&str; 3] =
    ["system:authenticated", "system:serviceaccounts", "system:serviceaccounts:kube-system"];

/// With `label`, each rule holds only in namespaces that have it.
pub fn route(
    written: &[Spanned<document::Rule>],
    label: Option<&str>,
    problems: &mut Problems,
) -> Vec<Rule> {
    let check = |place: &Spanned<document::Rule>| {
        for users in [&place.value.users, &place.value.groups].into_iter().flatten() {
            problems.report(users, "a route cannot match users or groups, since controllers create most pods. Route by namespace, or move this to allow");
        }
        for field in [&place.value.expires, &place.value.reason].into_iter().flatten() {
            problems.report(field, "only an allow rule takes expires and reason. Remove this, or move the rule to allow");
        }
        let mut rule = rule(place, problems);
        if let Some(label) = label {
            rule = rule.in_namespaces_with(label, LabelOperator::Exists, &[]);
            if rule.namespace_selector().is_some_and(|selector| !selector.is_satisfiable()) {
                problems.report(place, "nothing can match this route, since its namespaces must have the perNamespaceLabel. Change its namespaceSelector");
            }
        }
        let is_free_to_meet = |condition: &Condition| match condition.input() {
            ConditionInput::PodField | ConditionInput::ServiceAccount => true,
            ConditionInput::Namespace
            | ConditionInput::ResourceRequest
            | ConditionInput::User
            | ConditionInput::Clock => false,
        };
        if !rule.reads(ConditionInput::Namespace) && rule.conditions().iter().any(is_free_to_meet) {
            problems.report(place, "any tenant can choose a pod's labels and service account, so this route is open to all. Add namespaces or namespaceSelector; write namespaces: [\"*\"] to mean it");
        }
        rule
    };
    written.iter().map(check).collect()
}

pub fn allow(written: &[Spanned<document::Rule>], problems: &mut Problems) -> Vec<Rule> {
    let check = |place: &Spanned<document::Rule>| {
        refuse_controllers(&place.value.users, &CONTROLLER_USERS, problems);
        refuse_controllers(&place.value.groups, &CONTROLLER_GROUPS, problems);
        let rule = rule(place, problems);
        let can_be_forged = |condition: &Condition| match condition.input() {
            ConditionInput::PodField | ConditionInput::ResourceRequest => true,
            ConditionInput::Namespace
            | ConditionInput::ServiceAccount
            | ConditionInput::User
            | ConditionInput::Clock => false,
        };
        if rule.conditions().iter().any(can_be_forged) {
            problems.report(place, "allow takes only what a tenant cannot forge, so no podSelector, resources or deviceClasses. Move this rule to a pool's route");
        }
        if rule.reads(ConditionInput::ServiceAccount) && rule.applies_in_every_namespace() {
            problems.report(place, "any tenant can create a service account of this name. Add namespaces other than \"*\", or namespaceSelector");
        }
        rule
    };
    written.iter().map(check).collect()
}

pub fn names(
    written: &[SpannedName],
    format: &NameFormat,
    problems: &mut Problems,
) -> NamePatterns {
    for word in written {
        if !(format.is_valid)(&word.value) {
            let NameFormat { noun, fix, .. } = format;
            problems.report(
                word,
                format!("\"{}\" is not a {noun} name. {fix}", Text::from(&*word.value)),
            );
        }
    }
    written.iter().map(|word| &*word.value).collect()
}

fn rule(place: &Spanned<document::Rule>, problems: &mut Problems) -> Rule {
    // With no `..` here, a field that is added to the document must be named here too.
    let document::Rule {
        namespaces,
        namespace_selector,
        service_accounts,
        pod_selector,
        resources,
        device_classes,
        users,
        groups,
        expires,
        reason,
    } = &place.value;
    let conditions = [
        list(namespaces, &NAMESPACES, problems).map(Condition::Namespaces),
        labels(namespace_selector, problems).map(Condition::NamespaceSelector),
        labels(pod_selector, problems).map(Condition::PodSelector),
        list(service_accounts, &SERVICE_ACCOUNTS, problems).map(Condition::ServiceAccounts),
        list(users, &USERS, problems).map(Condition::Users),
        list(groups, &USERS, problems).map(Condition::Groups),
        list(resources, &RESOURCES, problems).map(Condition::Resources),
        list(device_classes, &DEVICE_CLASSES, problems).map(Condition::DeviceClasses),
    ];
    let mut conditions: Vec<_> = conditions.into_iter().flatten().collect();
    if conditions.is_empty() {
        problems.report(place, "this rule is empty, so it would match every pod. Remove it, or write namespaces: [\"*\"] to mean it");
    }
    conditions.extend(
        expires.as_ref().and_then(|written| moment(written, problems)).map(Condition::Expires),
    );
    Rule::new(
        problems.place_of(place),
        reason.as_ref().map(|reason| reason.value.as_str().into()),
        conditions,
    )
}

/// A time of day with no offset is refused, since replicas and people may be in any zone.
fn moment(written: &SpannedName, problems: &mut Problems) -> Option<Timestamp> {
    let text = &written.value;
    let moment = text.parse().or_else(|_| format!("{text}T00:00:00Z").parse()).ok();
    if moment.is_none() {
        let shown = Text::from(&**text);
        problems.report(written, format!("\"{shown}\" is not a date. Write 2027-03-01, or a time with its offset, such as 2027-03-01T09:00:00Z"));
    }
    moment
}

fn labels(
    written: &Option<Spanned<document::Selector>>,
    problems: &mut Problems,
) -> Option<LabelSelector> {
    written.as_ref().map(|written| selector::selector(written, problems))
}

fn list(
    written: &Option<SpannedNames>,
    format: &NameFormat,
    problems: &mut Problems,
) -> Option<NamePatterns> {
    let written = written.as_ref()?;
    if written.value.is_empty() {
        let noun = format.noun;
        problems.report(written, format!("this list is empty, so its rule would match nothing. Name a {noun}, or remove the rule"));
    }
    Some(names(&written.value, format, problems))
}

/// A glob is well spelt if it is a name once each wildcard stands for a letter.
fn example(glob: &str) -> String {
    glob.replace('*', "x")
}

/// A container can ask for no other name without a vendor's prefix.
fn is_resource(name: &str) -> bool {
    let is_native =
        ["cpu", "memory", "ephemeral-storage"].contains(&name) || name.starts_with("hugepages-");
    names::is_qualified_name(&example(name)) && (is_native || name.contains(['/', '*']))
}

fn refuse_controllers(
    written: &Option<SpannedNames>,
    controllers: &[&str],
    problems: &mut Problems,
) {
    for word in written.iter().flat_map(|words| &words.value) {
        let pattern = NamePatterns::from_iter([&*word.value]);
        let is_named_as_one =
            word.value.starts_with(CONTROLLER_PREFIX) && word.value.ends_with("-controller");
        if is_named_as_one || controllers.iter().any(|controller| pattern.contains(controller)) {
            problems.report(word, format!(
                "\"{}\" covers a controller, which creates pods for every tenant. Allow the pods by namespaces and serviceAccounts instead",
                Text::from(&*word.value)
            ));
        }
    }
}
