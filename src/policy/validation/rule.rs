//! Checks `route` and `allow` rules.

use serde_saphyr::Spanned;

use super::{Problems, selector};
use crate::api::{Text, names};
use crate::policy::document::{self, SpannedName, SpannedNames};
use crate::policy::{NamePatterns, Rule};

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
const CALLERS: NameFormat = NameFormat {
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

pub fn route(written: &[Spanned<document::Rule>], problems: &mut Problems) -> Vec<Rule> {
    let check = |place: &Spanned<document::Rule>| {
        let own = &place.value;
        for callers in [&own.users, &own.groups].into_iter().flatten() {
            problems.report(callers, "a route cannot match users or groups, since controllers create most pods. Route by namespace, or move this to allow");
        }
        if !names_namespaces(own) && (own.pod_selector.is_some() || own.service_accounts.is_some())
        {
            problems.report(place, "any tenant can choose a pod's labels and service account, so this route is open to all. Add namespaces or namespaceSelector; write namespaces: [\"*\"] to mean it");
        }
        rule(place, problems)
    };
    written.iter().map(check).collect()
}

pub fn allow(written: &[Spanned<document::Rule>], problems: &mut Problems) -> Vec<Rule> {
    let check = |place: &Spanned<document::Rule>| {
        let own = &place.value;
        if own.pod_selector.is_some() || own.resources.is_some() || own.device_classes.is_some() {
            problems.report(place, "allow takes only what a tenant cannot forge, so no podSelector, resources or deviceClasses. Move this rule to a pool's route");
        }
        let is_anywhere = own.namespace_selector.is_none()
            && own
                .namespaces
                .as_ref()
                .is_none_or(|list| list.value.iter().any(|name| name.value == "*"));
        if own.service_accounts.is_some() && is_anywhere {
            problems.report(place, "any tenant can create a service account of this name. Add namespaces other than \"*\", or namespaceSelector");
        }
        refuse_controllers(&own.users, &CONTROLLER_USERS, problems);
        refuse_controllers(&own.groups, &CONTROLLER_GROUPS, problems);
        rule(place, problems)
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
    let own = &place.value;
    let lists = [
        &own.namespaces,
        &own.service_accounts,
        &own.resources,
        &own.device_classes,
        &own.users,
        &own.groups,
    ];
    if lists.into_iter().all(Option::is_none)
        && own.namespace_selector.is_none()
        && own.pod_selector.is_none()
    {
        problems.report(place, "this rule is empty, so it would match every pod. Remove it, or write namespaces: [\"*\"] to mean it");
    }
    Rule {
        line: place.referenced.line(),
        namespaces: list(&own.namespaces, &NAMESPACES, problems),
        namespace_selector: own
            .namespace_selector
            .as_ref()
            .map(|own| selector::selector(own, problems)),
        service_accounts: list(&own.service_accounts, &SERVICE_ACCOUNTS, problems),
        pod_selector: own.pod_selector.as_ref().map(|own| selector::selector(own, problems)),
        resources: list(&own.resources, &RESOURCES, problems),
        device_classes: list(&own.device_classes, &DEVICE_CLASSES, problems),
        users: list(&own.users, &CALLERS, problems),
        groups: list(&own.groups, &CALLERS, problems),
    }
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

fn names_namespaces(rule: &document::Rule) -> bool {
    rule.namespaces.is_some() || rule.namespace_selector.is_some()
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
