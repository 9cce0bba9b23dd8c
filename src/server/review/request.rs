//! Reads a review in one pass, into a view that borrows from the body.

use std::marker::PhantomData;

use serde::de::{DeserializeSeed, Error, IgnoredAny};
use serde_json::Result;
use serde_json::value::RawValue;

use super::envelope::{self, GroupKind, RequestOperation};
use crate::admission::{CustomWorkload, Request, RequestObject, UserInfo, Workload};
use crate::api::{Pod, Text, WorkloadKind, is_custom_group, peek};

/// An object that is in no namespace is judged as if its pods were in this one.
const STAND_IN_NAMESPACE: &str = "default";

/// A parsed review of a pod, a workload or a binding. Any other kind is `RequestObject::Other`.
#[derive(Debug)]
pub struct Review<'a> {
    pub identity: ReviewIdentity<'a>,
    pub request: Request<'a>,
}

/// What identifies a review in the answer and the log.
#[derive(Debug)]
pub struct ReviewIdentity<'a> {
    pub uid: Text<'a>,
    pub kind: Text<'a>,
    pub namespace: Text<'a>,
    /// Empty while the API server has yet to generate it.
    pub name: Text<'a>,
}

/// A review of objects of one type.
pub struct TypedReview<'a, O> {
    pub identity: ReviewIdentity<'a>,
    user: UserInfo<'a>,
    /// The new object, and on an update the old. `None` for a deletion, or a write to a
    /// subresource that cannot place a pod.
    pub objects: Option<(O, Option<O>)>,
}

impl<'a> Review<'a> {
    /// Parses an AdmissionReview. The kind is read first, since it says how to read the object. That
    /// costs little, because the API server sends it near the start.
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        let GroupKind { group, kind } = peek(body, "request.kind")?;
        match (&*group, &*kind, WorkloadKind::of(&group, &kind)) {
            ("", "Pod", _) => Self::read(body, PhantomData, |new: Pod<'a>, old| {
                Ok(match old {
                    Some(old) => RequestObject::ChangedPod { old: Box::new(old), new },
                    None => RequestObject::NewPod(new),
                })
            }),
            ("", "Binding", _) => {
                Self::read(body, PhantomData, |binding, _| Ok(RequestObject::Binding(binding)))
            }
            (_, _, Some(kind)) => Self::read_workload(body, kind),
            (_, "", _) => Err(Error::custom("request.kind.kind is empty")),
            _ if is_custom_group(&group) => Self::read_custom(body, group, kind),
            _ => Self::read(body, PhantomData, |_: IgnoredAny, _| Ok(RequestObject::Other)),
        }
    }

    fn read_workload(body: &'a [u8], kind: WorkloadKind) -> Result<Self> {
        let workload = |template, keeps_its_template| {
            Ok(RequestObject::Workload(Workload {
                kind,
                template,
                keeps_its_template,
                review: body,
            }))
        };
        if peek::<RequestOperation>(body, "request.operation")? == RequestOperation::Create {
            return Self::read(body, kind.template(), |template, _| workload(template, false));
        }
        // The templates are compared as text, since the API server serializes equal ones identically.
        Self::read(body, kind.template(), |new: &RawValue, old| {
            workload(serde_json::from_str(new.get())?, old.map(RawValue::get) == Some(new.get()))
        })
    }

    fn read_custom(body: &'a [u8], group: Text<'a>, kind: Text<'a>) -> Result<Self> {
        let TypedReview { identity, user, objects } =
            TypedReview::<&RawValue>::parse(body, PhantomData)?;
        let is_cluster_scoped = identity.namespace.is_empty();
        let object = objects.map_or(RequestObject::Other, |(new, old)| {
            let (json, old_json) = (new.get(), old.map(RawValue::get));
            RequestObject::CustomWorkload(CustomWorkload {
                group,
                kind,
                is_cluster_scoped,
                json,
                old_json,
            })
        });
        let namespace =
            if is_cluster_scoped { STAND_IN_NAMESPACE.into() } else { identity.namespace.clone() };
        Ok(Self { request: Request { namespace, user, object }, identity })
    }

    /// `reader` reads the new object and the old, and `combine` puts the two together.
    fn read<O, S: DeserializeSeed<'a, Value = O> + Clone>(
        body: &'a [u8],
        reader: S,
        combine: impl FnOnce(O, Option<O>) -> Result<RequestObject<'a>>,
    ) -> Result<Self> {
        let TypedReview { identity, user, objects } = TypedReview::parse(body, reader)?;
        let object = objects.map_or(Ok(RequestObject::Other), |(new, old)| combine(new, old))?;
        if identity.namespace.is_empty() && !matches!(object, RequestObject::Other) {
            return Err(Error::missing_field("namespace"));
        }
        Ok(Self {
            request: Request { namespace: identity.namespace.clone(), user, object },
            identity,
        })
    }
}

impl<'a, O> TypedReview<'a, O> {
    /// Parses an AdmissionReview, with `reader` for its `object` and `oldObject`.
    pub fn parse(
        body: &'a [u8],
        reader: impl DeserializeSeed<'a, Value = O> + Clone,
    ) -> Result<Self> {
        let request =
            envelope::read(simdutf8::compat::from_utf8(body).map_err(Error::custom)?, reader)?;
        let objects = match (request.operation, request.object, request.old_object) {
            _ if request.uid.is_empty() => return Err(Error::custom("request.uid is empty")),
            _ if !matches!(&*request.sub_resource, "" | "binding") => None,
            (RequestOperation::Delete | RequestOperation::Connect, ..) => None,
            (_, None, _) => return Err(Error::missing_field("object")),
            (RequestOperation::Update, _, None) => return Err(Error::missing_field("oldObject")),
            (RequestOperation::Update, Some(new), old) => Some((new, old)),
            (RequestOperation::Create, Some(new), _) => Some((new, None)),
        };
        let identity = ReviewIdentity {
            uid: request.uid,
            kind: request.kind.kind,
            namespace: request.namespace,
            name: request.name,
        };
        Ok(Self { identity, user: request.user_info, objects })
    }
}

/// The uid of a review that may be malformed or cut short.
pub fn uid_of(body: &[u8]) -> Option<Text<'_>> {
    peek(body, "request.uid").ok().filter(|uid: &Text<'_>| !uid.is_empty())
}

/// Whether a review that may be malformed or cut short is of a custom resource. Such a one is
/// admitted if it gets no verdict, since its pods are judged anyway.
pub fn fails_open(body: &[u8]) -> bool {
    peek(body, "request.kind").is_ok_and(|GroupKind { group, .. }| is_custom_group(&group))
}
