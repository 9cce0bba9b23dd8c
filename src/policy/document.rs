//! The policy as it is written, with the place of each value that can be wrong.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_saphyr::Spanned;

use super::{MAX_POLICY_BYTES, Mode, OnTrespass, Problem};
use crate::placement::{LabelOperator, nullable};

pub type Word = Spanned<String>;
pub type Words = Spanned<Vec<Word>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Document {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: Kind,
    pub mode: Option<Mode>,
    #[serde(default, deserialize_with = "nullable")]
    pub exempt: Vec<Word>,
    pub control_plane: Option<ControlPlane>,
    #[serde(default, deserialize_with = "nullable")]
    pub pools: Vec<Pool>,
}

#[derive(Deserialize)]
enum ApiVersion {
    #[serde(rename = "poolguard.dev/v1alpha1")]
    V1Alpha1,
}

#[derive(Deserialize)]
enum Kind {
    PlacementPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ControlPlane {
    pub enabled: Option<bool>,
    pub mode: Option<Mode>,
    pub on_trespass: Option<OnTrespass>,
    #[serde(deserialize_with = "nullable")]
    pub taints: Vec<Spanned<Taint>>,
    #[serde(deserialize_with = "nullable")]
    pub allow: Vec<Spanned<Rule>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Pool {
    pub name: Word,
    #[serde(default, deserialize_with = "written")]
    pub nodes: Option<Spanned<Selector>>,
    #[serde(default, deserialize_with = "nullable")]
    pub taints: Vec<Spanned<Taint>>,
    #[serde(default, deserialize_with = "nullable")]
    pub route: Vec<Spanned<Rule>>,
    #[serde(default, deserialize_with = "nullable")]
    pub allow: Vec<Spanned<Rule>>,
    pub placement: Option<Spanned<Placement>>,
    pub weight: Option<Spanned<i32>>,
    #[serde(default, deserialize_with = "nullable")]
    pub tolerations: Vec<Spanned<Toleration>>,
    pub mode: Option<Mode>,
    pub on_trespass: Option<OnTrespass>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Placement {
    Required,
    Preferred,
}

/// The fields of both kinds of rule, so that one in the wrong list gets a better error than "unknown".
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    #[serde(deserialize_with = "written")]
    pub namespaces: Option<Words>,
    #[serde(deserialize_with = "written")]
    pub namespace_selector: Option<Spanned<Selector>>,
    #[serde(deserialize_with = "written")]
    pub service_accounts: Option<Words>,
    #[serde(deserialize_with = "written")]
    pub pod_selector: Option<Spanned<Selector>>,
    #[serde(deserialize_with = "written")]
    pub resources: Option<Words>,
    #[serde(deserialize_with = "written")]
    pub device_classes: Option<Words>,
    #[serde(deserialize_with = "written")]
    pub users: Option<Words>,
    #[serde(deserialize_with = "written")]
    pub groups: Option<Words>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Selector {
    pub match_labels: BTreeMap<String, Spanned<Option<String>>>,
    pub match_expressions: Vec<Expression>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expression {
    pub key: Word,
    pub operator: LabelOperator,
    #[serde(default, deserialize_with = "nullable")]
    pub values: Vec<Word>,
}

pub enum Taint {
    Kubectl(String),
    Fields(TaintFields),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaintFields {
    pub key: String,
    pub value: Option<String>,
    pub effect: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Toleration {
    pub key: Option<String>,
    pub operator: Option<TolerationOperator>,
    pub value: Option<String>,
    pub effect: Option<String>,
    pub toleration_seconds: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum TolerationOperator {
    Equal,
    Exists,
}

/// Reads the one policy in a file. Empty documents around it are skipped.
pub fn read(mut bytes: &[u8]) -> Result<Document, Problem> {
    if bytes.len() > MAX_POLICY_BYTES {
        return Err(Problem::new(
            None,
            "the policy is over the limit of 1 MiB. Use globs or selectors to shorten it",
        ));
    }
    let options = serde_saphyr::options! { with_snippet: false };
    let mut documents =
        serde_saphyr::read_with_options::<_, Spanned<Document>>(&mut bytes, options);
    let empty = "there is no policy here. Start with \"apiVersion: poolguard.dev/v1alpha1\" and \
                 \"kind: PlacementPolicy\"";
    let first =
        documents.next().ok_or_else(|| Problem::new(None, empty))?.map_err(Problem::from)?;
    match documents.next().transpose().map_err(Problem::from)? {
        None => Ok(first.value),
        Some(second) => Err(Problem::new(
            Some(second.referenced),
            "a second policy starts here, and only one can hold. Move its pools into the first",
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
