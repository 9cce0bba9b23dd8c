//! The policy as it is written, with the place of each value that can be wrong.
//!
//! The comments on its fields are the JSON Schema's descriptions, which editors show.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use schemars::{JsonSchema, Schema};
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_saphyr::Spanned;

use super::{Mode, OnTrespass, Problem};
use crate::api::{LabelOperator, nullable};

/// A name with its line and column.
pub type SpannedName = Spanned<String>;
pub type SpannedNames = Spanned<Vec<SpannedName>>;

/// Which pods are sent to which nodes, and who is kept off them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(title = "poolguard PlacementPolicy")]
pub struct Document {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    /// How far poolguard acts on what it finds. The default is Enforce.
    #[schemars(with = "Option<Mode>")]
    pub mode: Option<Spanned<Mode>>,
    /// Namespaces that are never looked at; * is a wildcard. kube-system and poolguard's own always are.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<String>>")]
    pub exempt: Vec<SpannedName>,
    /// The pods that may come by their own tolerations to every pool, and to the control plane.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<AllowRule>>")]
    pub allow: Vec<Spanned<Rule>>,
    /// The built-in pool of control-plane nodes, which nothing is routed to.
    #[schemars(with = "Option<ControlPlane>")]
    pub control_plane: Option<Spanned<ControlPlane>>,
    /// Their order decides a pod's affinity when it belongs to several.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Pool>>")]
    pub pools: Vec<Pool>,
    /// Custom kinds that hold pod templates, beside the built-in ones.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Workload>>")]
    pub workloads: Vec<Workload>,
}

/// A custom kind whose pod templates are judged when it is applied, and by the commands.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    /// Its API group, without a version, such as example.com.
    #[schemars(with = "String")]
    pub group: SpannedName,
    /// As in a manifest, such as Trainer.
    #[schemars(with = "String")]
    pub kind: SpannedName,
    /// Its plural in lower case, such as trainers.
    #[schemars(with = "String")]
    pub resource: SpannedName,
    /// Paths to pod templates or pod specs, such as spec.workers[*].template. * is any key of a map.
    #[schemars(with = "Vec<String>", length(min = 1))]
    pub templates: SpannedNames,
}

#[derive(Deserialize, JsonSchema)]
enum ApiVersion {
    #[serde(rename = "poolguard.dev/v1alpha1")]
    V1Alpha1,
}

#[derive(Deserialize, JsonSchema)]
enum Kind {
    PlacementPolicy,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ControlPlane {
    /// false for a hosted cluster that shows no such nodes.
    pub enabled: Option<bool>,
    /// Overrides the top-level mode.
    pub mode: Option<Mode>,
    /// What happens to an outsider that could land here. The default is Deny.
    pub on_trespass: Option<OnTrespass>,
    /// More taints that mark control-plane nodes, beside the usual ones.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Taint>>")]
    pub taints: Vec<Spanned<Taint>>,
    /// The pods that may come by their own tolerations.
    #[serde(deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<AllowRule>>")]
    pub allow: Vec<Spanned<Rule>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Pool {
    /// Appears in denials, logs and metrics.
    #[schemars(with = "String")]
    pub name: SpannedName,
    /// Makes one pool for each value of this label on namespaces. $(value) stands for it in nodes, taints and tolerations.
    #[schemars(with = "Option<String>")]
    pub per_namespace_label: Option<SpannedName>,
    /// The labels of its nodes. Only a pool that allows every namespace may leave this out.
    #[serde(default, deserialize_with = "written")]
    #[schemars(with = "Selector")]
    pub nodes: Option<Spanned<Selector>>,
    /// The taints of its nodes. No value means any value.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Taint>>")]
    pub taints: Vec<Spanned<Taint>>,
    /// The pods that are sent here: they get the tolerations and the node affinity.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<RouteRule>>")]
    pub route: Vec<Spanned<Rule>>,
    /// The pods that may come by their own tolerations.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<AllowRule>>")]
    pub allow: Vec<Spanned<Rule>>,
    /// How firmly routed pods are held here. The default is Required.
    #[schemars(with = "Option<Placement>")]
    pub placement: Option<Spanned<Placement>>,
    /// For Preferred. The default is 100.
    #[schemars(with = "Option<u8>", range(min = 1, max = 100))]
    pub weight: Option<Spanned<i32>>,
    /// Routed pods prefer this pool, and may use their later Required pools when it is full.
    #[schemars(with = "Option<bool>")]
    pub spill: Option<Spanned<bool>>,
    /// Takes each pod that has no Required pool, except those of DaemonSets and those that name their nodes.
    #[schemars(with = "Option<bool>")]
    pub default: Option<Spanned<bool>>,
    /// More tolerations for routed pods.
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<Toleration>>")]
    pub tolerations: Vec<Spanned<Toleration>>,
    /// The RuntimeClass of routed pods that name none.
    #[schemars(with = "Option<String>")]
    pub runtime_class_name: Option<SpannedName>,
    /// Overrides the top-level mode.
    pub mode: Option<Mode>,
    /// What happens to an outsider that could land here. The default is Deny.
    pub on_trespass: Option<OnTrespass>,
    /// false stops the controller from adding the pool's missing taints to its nodes.
    pub keep_taints: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum Placement {
    /// Routed pods run only here.
    Required,
    /// Routed pods may spill to other nodes.
    Preferred,
}

// The fields of both kinds of rule, so that one in the wrong list gets a better error than "unknown".
/// Matches a pod if all of its fields do. In names, * stands for any text.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct Rule {
    /// The pod's namespace.
    #[serde(deserialize_with = "written")]
    #[schemars(with = "Vec<String>")]
    pub namespaces: Option<SpannedNames>,
    /// The labels of the pod's namespace.
    #[serde(deserialize_with = "written")]
    #[schemars(with = "Selector")]
    pub namespace_selector: Option<Spanned<Selector>>,
    /// The pod's service account. Needs namespaces or namespaceSelector.
    #[serde(deserialize_with = "written")]
    #[schemars(with = "Vec<String>")]
    pub service_accounts: Option<SpannedNames>,
    /// The pod's labels. Needs namespaces or namespaceSelector.
    #[serde(deserialize_with = "written")]
    #[schemars(with = "Selector")]
    pub pod_selector: Option<Spanned<Selector>>,
    /// A resource that any container asks for, such as nvidia.com/gpu.
    #[serde(deserialize_with = "written")]
    #[schemars(with = "Vec<String>")]
    pub resources: Option<SpannedNames>,
    /// A device class in one of the pod's claims, such as gpu.nvidia.com.
    #[serde(deserialize_with = "written")]
    #[schemars(with = "Vec<String>")]
    pub device_classes: Option<SpannedNames>,
    /// Whoever sends the pod. Controllers send a workload's pods.
    #[serde(deserialize_with = "written")]
    #[schemars(with = "Vec<String>")]
    pub users: Option<SpannedNames>,
    /// A group of whoever sends the pod.
    #[serde(deserialize_with = "written")]
    #[schemars(with = "Vec<String>")]
    pub groups: Option<SpannedNames>,
    /// When the rule stops matching: a date such as 2027-03-01, which means its start in UTC, or a time with its offset.
    #[serde(deserialize_with = "written")]
    #[schemars(with = "String", pattern(r"^\d{4}-\d{2}-\d{2}"))]
    pub expires: Option<SpannedName>,
    /// Why the rule is there. check, audit and diff show it.
    #[schemars(with = "String")]
    pub reason: Option<SpannedName>,
}

/// In the schema, a rule with only the fields that a route may have.
#[derive(JsonSchema)]
#[schemars(transform = without(&["users", "groups", "expires", "reason"]))]
#[schemars(
    description = "Sends a pod here if all of its fields match. In names, * stands for any text."
)]
#[serde(deny_unknown_fields)]
struct RouteRule {
    #[serde(flatten)]
    _fields: Rule,
}

/// The same for `allow`.
#[derive(JsonSchema)]
#[schemars(transform = without(&["podSelector", "resources", "deviceClasses"]))]
#[schemars(
    description = "Lets a pod come by its own tolerations if all of its fields match. In names, * stands for any text."
)]
#[serde(deny_unknown_fields)]
struct AllowRule {
    #[serde(flatten)]
    _fields: Rule,
}

fn without(fields: &'static [&'static str]) -> impl FnMut(&mut Schema) {
    |schema| {
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            properties.retain(|name, _| !fields.contains(&&**name));
        }
    }
}

/// A Kubernetes label selector. All of its parts must hold.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
#[schemars(extend("minProperties" = 1))]
pub struct Selector {
    #[schemars(with = "BTreeMap<String, String>")]
    pub match_labels: BTreeMap<String, Spanned<Option<String>>>,
    pub match_expressions: Vec<Expression>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    #[schemars(with = "String")]
    pub key: SpannedName,
    pub operator: LabelOperator,
    #[serde(default, deserialize_with = "nullable")]
    #[schemars(with = "Option<Vec<String>>")]
    pub values: Vec<SpannedName>,
}

#[derive(JsonSchema)]
#[schemars(untagged)]
pub enum Taint {
    /// key=value:Effect or key:Effect, as for kubectl taint.
    Kubectl(#[schemars(pattern(r":(NoSchedule|PreferNoSchedule|NoExecute)$"))] String),
    Fields(TaintFields),
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TaintFields {
    pub key: String,
    pub value: Option<String>,
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: String,
}

/// Written as in a pod. It needs a key.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Toleration {
    #[schemars(required)]
    pub key: Option<String>,
    pub operator: Option<TolerationOperator>,
    pub value: Option<String>,
    #[schemars(extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute", "", null]))]
    pub effect: Option<String>,
    pub toleration_seconds: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
pub enum TolerationOperator {
    Equal,
    Exists,
}

/// Reads the one policy in a file. Empty documents around it are skipped.
pub fn read(file: &Arc<str>, mut bytes: &[u8]) -> Result<Document, Problem> {
    let unreadable = |error| Problem::of_parser(file, error);
    let options = serde_saphyr::options! { with_snippet: false };
    let mut documents =
        serde_saphyr::read_with_options::<_, Spanned<Document>>(&mut bytes, options);
    let empty = "there is no policy here. Start with \"apiVersion: poolguard.dev/v1alpha1\" and \
                 \"kind: PlacementPolicy\"";
    let first =
        documents.next().ok_or_else(|| Problem::new(file, None, empty))?.map_err(unreadable)?;
    match documents.next().transpose().map_err(unreadable)? {
        None => Ok(first.value),
        Some(second) => Err(Problem::new(
            file,
            Some(second.referenced),
            "a second policy starts here, and a file holds only one. Move its pools into the first, or give it a file of its own",
        )),
    }
}

/// Keeps a key with nothing after it from reading as absent, which would widen its rule.
fn written<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(deserializer).map(Some)
}

impl<'de> Deserialize<'de> for Taint {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TaintVisitor)
    }
}

/// An untagged enum would hide which field of the long form is wrong.
struct TaintVisitor;

impl<'de> Visitor<'de> for TaintVisitor {
    type Value = Taint;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a taint, as \"key=value:Effect\" or {key, value, effect}")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Taint, E> {
        Ok(Taint::Kubectl(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Taint, A::Error> {
        TaintFields::deserialize(MapAccessDeserializer::new(map)).map(Taint::Fields)
    }
}
