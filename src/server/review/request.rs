//! Reads a review in one pass, into a view that borrows from the body.

use serde::Deserialize;
use serde::de::{Error, IgnoredAny};
use serde_json::Result;

use crate::admission::{Binding, Request, RequestObject, UserInfo};
use crate::api::peek;
use crate::api::{Pod, Text, nullable};
use crate::api::{Workload, WorkloadKind};

/// A request that may place a pod.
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

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope<'a, O> {
    #[serde(rename = "apiVersion")]
    _api_version: ApiVersion,
    #[serde(rename = "kind")]
    _kind: EnvelopeKind,
    #[serde(borrow)]
    request: Wire<'a, O>,
}

#[derive(Deserialize)]
enum ApiVersion {
    #[serde(rename = "admission.k8s.io/v1")]
    V1,
}

#[derive(Deserialize)]
enum EnvelopeKind {
    AdmissionReview,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Wire<'a, O> {
    #[serde(borrow)]
    uid: Text<'a>,
    #[serde(borrow)]
    kind: GroupKind<'a>,
    #[serde(borrow, default)]
    sub_resource: Text<'a>,
    #[serde(borrow, default)]
    name: Text<'a>,
    #[serde(borrow, default)]
    namespace: Text<'a>,
    operation: Operation,
    #[serde(borrow, default, deserialize_with = "nullable")]
    user_info: UserInfo<'a>,
    object: Option<O>,
    old_object: Option<O>,
}

#[derive(Deserialize)]
struct GroupKind<'a> {
    #[serde(borrow, default)]
    group: Text<'a>,
    #[serde(borrow)]
    kind: Text<'a>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

impl<'a> Review<'a> {
    /// The kind says how to read the object. The API server sends it first, so it costs little.
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        let GroupKind { group, kind } = peek(body, &["request", "kind"])?;
        match (&*group, &*kind, WorkloadKind::of(&group, &kind)) {
            ("", "Pod", _) => Self::of(body, |new: Pod<'a>, old| {
                Ok(match old {
                    Some(old) => RequestObject::ChangedPod { old: Box::new(old), new },
                    None => RequestObject::NewPod(new),
                })
            }),
            ("", "Binding", _) => {
                Self::of(body, |binding: Binding<'a>, _| Ok(RequestObject::Binding(binding)))
            }
            (_, _, Some(kind))
                if peek::<Operation>(body, &["request", "operation"])? == Operation::Create =>
            {
                Self::of(body, |new, _| Workload::created(kind, new).map(RequestObject::Workload))
            }
            (_, _, Some(kind)) => Self::of(body, |new, old| {
                Workload::updated(kind, new, old).map(RequestObject::Workload)
            }),
            (_, "", _) => Err(Error::custom("request.kind.kind is empty")),
            _ => Self::of(body, |_: IgnoredAny, _| Ok(RequestObject::Other)),
        }
    }

    fn of<O: Deserialize<'a>>(
        body: &'a [u8],
        object: impl FnOnce(O, Option<O>) -> Result<RequestObject<'a>>,
    ) -> Result<Self> {
        let TypedReview { identity, user, objects } = TypedReview::parse(body)?;
        let object = objects.map_or(Ok(RequestObject::Other), |(new, old)| object(new, old))?;
        if identity.namespace.is_empty() && !matches!(object, RequestObject::Other) {
            return Err(Error::missing_field("namespace"));
        }
        Ok(Self {
            request: Request { namespace: identity.namespace.clone(), user, object },
            identity,
        })
    }
}

impl<'a, O: Deserialize<'a>> TypedReview<'a, O> {
    /// Reads a review whose objects are known to be of this type.
    pub fn parse(body: &'a [u8]) -> Result<Self> {
        let Envelope::<O> { request: wire, .. } =
            serde_json::from_str(simdutf8::compat::from_utf8(body).map_err(Error::custom)?)?;
        let objects = match (wire.operation, wire.object, wire.old_object) {
            _ if wire.uid.is_empty() => return Err(Error::custom("request.uid is empty")),
            _ if !matches!(&*wire.sub_resource, "" | "binding") => None,
            (Operation::Delete | Operation::Connect, ..) => None,
            (_, None, _) => return Err(Error::missing_field("object")),
            (Operation::Update, _, None) => return Err(Error::missing_field("oldObject")),
            (Operation::Update, Some(new), old) => Some((new, old)),
            (Operation::Create, Some(new), _) => Some((new, None)),
        };
        let identity = ReviewIdentity {
            uid: wire.uid,
            kind: wire.kind.kind,
            namespace: wire.namespace,
            name: wire.name,
        };
        Ok(Self { identity, user: wire.user_info, objects })
    }
}

/// The uid of a review that may be malformed or cut short.
pub fn uid_of(body: &[u8]) -> Option<Text<'_>> {
    peek(body, &["request", "uid"]).ok().filter(|uid: &Text<'_>| !uid.is_empty())
}
