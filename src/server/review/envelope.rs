//! The fields of an AdmissionReview around its objects, read in the same pass as the objects.
//!
//! How to read an object is known only at run time, from its kind. serde's derive cannot hand such
//! a reader down to a field, so the two levels above the objects have visitors of their own.

use std::fmt;

use serde::Deserialize;
use serde::de::{DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor};

use crate::admission::UserInfo;
use crate::api::Text;

/// A review's `request`, with objects of type `O`.
pub struct AdmissionRequest<'a, O> {
    pub uid: Text<'a>,
    pub kind: GroupKind<'a>,
    pub sub_resource: Text<'a>,
    pub name: Text<'a>,
    pub namespace: Text<'a>,
    pub operation: RequestOperation,
    pub user_info: UserInfo<'a>,
    pub object: Option<O>,
    pub old_object: Option<O>,
}

/// `request.kind`, without the version.
#[derive(Deserialize)]
pub struct GroupKind<'a> {
    #[serde(borrow, default)]
    pub group: Text<'a>,
    #[serde(borrow)]
    pub kind: Text<'a>,
}

/// `request.operation`.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum RequestOperation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Deserialize)]
enum ReviewApiVersion {
    #[serde(rename = "admission.k8s.io/v1")]
    V1,
}

#[derive(Deserialize)]
enum ReviewKind {
    AdmissionReview,
}

/// Reads a whole review, with `objects` as the reader of `object` and `oldObject`.
pub fn read<'a, S: DeserializeSeed<'a> + Clone>(
    json: &'a str,
    objects: S,
) -> serde_json::Result<AdmissionRequest<'a, S::Value>> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    let request = deserializer.deserialize_map(ReviewVisitor(objects))?;
    deserializer.end().map(|()| request)
}

struct ReviewVisitor<S>(S);

impl<'de, S: DeserializeSeed<'de> + Clone> Visitor<'de> for ReviewVisitor<S> {
    type Value = AdmissionRequest<'de, S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an AdmissionReview")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut api_version, mut kind, mut request) =
            (None::<ReviewApiVersion>, None::<ReviewKind>, None);
        while let Some(key) = map.next_key::<Text<'de>>()? {
            match &*key {
                "apiVersion" => set_once(&mut api_version, &key, map.next_value())?,
                "kind" => set_once(&mut kind, &key, map.next_value())?,
                "request" => set_once(
                    &mut request,
                    &key,
                    map.next_value_seed(RequestVisitor(self.0.clone())),
                )?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        required(api_version, "apiVersion")?;
        required(kind, "kind")?;
        required(request, "request")
    }
}

struct RequestVisitor<S>(S);

impl<'de, S: DeserializeSeed<'de> + Clone> DeserializeSeed<'de> for RequestVisitor<S> {
    type Value = AdmissionRequest<'de, S::Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, S: DeserializeSeed<'de> + Clone> Visitor<'de> for RequestVisitor<S> {
    type Value = AdmissionRequest<'de, S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an admission request")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let [mut uid, mut sub_resource, mut name, mut namespace] = [const { None }; 4];
        let (mut kind, mut operation, mut user_info) = (None, None, None::<Option<_>>);
        let (mut object, mut old_object) = (None, None);
        let or_null = || OrNull(self.0.clone());
        while let Some(key) = map.next_key::<Text<'de>>()? {
            match &*key {
                "uid" => set_once(&mut uid, &key, map.next_value())?,
                "kind" => set_once(&mut kind, &key, map.next_value())?,
                "subResource" => set_once(&mut sub_resource, &key, map.next_value())?,
                "name" => set_once(&mut name, &key, map.next_value())?,
                "namespace" => set_once(&mut namespace, &key, map.next_value())?,
                "operation" => set_once(&mut operation, &key, map.next_value())?,
                "userInfo" => set_once(&mut user_info, &key, map.next_value())?,
                "object" => set_once(&mut object, &key, map.next_value_seed(or_null()))?,
                "oldObject" => set_once(&mut old_object, &key, map.next_value_seed(or_null()))?,
                _ => drop(map.next_value::<IgnoredAny>()?),
            }
        }
        Ok(AdmissionRequest {
            uid: required(uid, "uid")?,
            kind: required(kind, "kind")?,
            sub_resource: sub_resource.unwrap_or_default(),
            name: name.unwrap_or_default(),
            namespace: namespace.unwrap_or_default(),
            operation: required(operation, "operation")?,
            user_info: user_info.flatten().unwrap_or_default(),
            object: object.flatten(),
            old_object: old_object.flatten(),
        })
    }
}

/// Reads `null` as `None`, and anything else with `S`.
struct OrNull<S>(S);

impl<'de, S: DeserializeSeed<'de>> DeserializeSeed<'de> for OrNull<S> {
    type Value = Option<S::Value>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de, S: DeserializeSeed<'de>> Visitor<'de> for OrNull<S> {
    type Value = Option<S::Value>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object or null")
    }

    fn visit_none<E: Error>(self) -> Result<Self::Value, E> {
        Ok(None)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        self.0.deserialize(deserializer).map(Some)
    }
}

/// Parsers differ on which of two equal keys wins, so a repeated one is refused.
fn set_once<T, E: Error>(slot: &mut Option<T>, key: &str, value: Result<T, E>) -> Result<(), E> {
    match slot.replace(value?) {
        None => Ok(()),
        Some(_) => Err(E::custom(format_args!("duplicate field `{key}`"))),
    }
}

fn required<T, E: Error>(slot: Option<T>, key: &'static str) -> Result<T, E> {
    slot.ok_or_else(|| E::missing_field(key))
}
