//! Whether a pod matches a `route` or `allow` rule. `None` means that it depends on a missing fact.

use serde::Serialize;

use super::{Cluster, PodRequest, Selector};

type Globs = Vec<&'static str>;

/// A field that is empty is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rule {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Globs,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<Selector>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub service_accounts: Globs,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pod_selector: Option<Selector>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resources: Globs,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub device_classes: Globs,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub users: Globs,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Globs,
}

impl Rule {
    /// The rule that matches every pod.
    pub fn in_every_namespace() -> Self {
        Self { namespaces: vec!["*"], ..Self::default() }
    }

    pub fn matches_every_pod(&self) -> bool {
        *self == Self::in_every_namespace()
    }

    /// Whether it is for some namespaces only.
    pub fn names_namespaces(&self) -> bool {
        self.namespace_selector.is_some() || !matches!(self.namespaces[..], [] | ["*"])
    }

    /// Whether it takes pods by their namespace alone, with or without their service account.
    pub fn dedicates(&self) -> bool {
        self.names_namespaces()
            && self.pod_selector.is_none()
            && self.resources.is_empty()
            && self.device_classes.is_empty()
    }

    pub fn matches(&self, cluster: &Cluster, request: &PodRequest) -> Option<bool> {
        let PodRequest { namespace, user, pod } = request;
        let known_fields_match = field_matches(&self.namespaces, [*namespace])
            && field_matches(&self.service_accounts, [pod.service_account.unwrap_or("default")])
            && field_matches(&self.resources, pod.requested_resources())
            && field_matches(&self.users, [user.username])
            && field_matches(&self.groups, user.groups.iter().copied())
            && self.pod_selector.iter().all(|selector| selector.matches(&pod.labels));
        let namespace_matches = self.namespace_selector.as_ref().map_or(Some(true), |selector| {
            cluster.namespaces.get(namespace).map(|labels| selector.matches(labels))
        });
        all([Some(known_fields_match), namespace_matches, self.classes_match(cluster, request)])
    }

    fn classes_match(&self, cluster: &Cluster, request: &PodRequest) -> Option<bool> {
        let resources = request.pod.requested_resources();
        let implied = resources.flat_map(|name| cluster.classes_behind(name));
        let claimed = request.pod.claims.iter().map(|claim| {
            let classes = claim.device_classes(cluster, request.namespace)?;
            Some(field_matches(&self.device_classes, classes.iter().copied()))
        });
        any(claimed.chain([Some(field_matches(&self.device_classes, implied))]))
    }
}

/// True if one is true, whatever else is unknown.
pub fn any(answers: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let answers = Vec::from_iter(answers);
    let is_true = answers.contains(&Some(true));
    (is_true || !answers.contains(&None)).then_some(is_true)
}

/// False if one is false, whatever else is unknown.
fn all(answers: impl IntoIterator<Item = Option<bool>>) -> Option<bool> {
    let not = |answer: Option<bool>| answer.map(|answer| !answer);
    not(any(answers.into_iter().map(not)))
}

fn field_matches<'n>(globs: &[&str], names: impl IntoIterator<Item = &'n str>) -> bool {
    globs.is_empty()
        || names.into_iter().any(|name| globs.iter().any(|glob| glob_matches(glob, name)))
}

pub fn glob_matches(glob: &str, name: &str) -> bool {
    let Some((prefix, rest_of_glob)) = glob.split_once('*') else { return glob == name };
    name.strip_prefix(prefix)
        .is_some_and(|rest| (0..=rest.len()).any(|skip| glob_matches(rest_of_glob, &rest[skip..])))
}
