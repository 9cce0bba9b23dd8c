//! Reads a review in one pass, into a view that borrows from the body.

use serde::Deserialize;
use serde::de::{Error, IgnoredAny};
use serde_json::Result;

use super::peek::peek;
use crate::admission::{Binding, Caller, Request, Subject, Template, Workload, WorkloadKind};
use crate::placement::{Pod, Text, nullable};

/// A request, and what identifies it in the answer and the log.
#[derive(Debug)]
pub struct Review<'a> {
    pub uid: Text<'a>,
    pub kind: Text<'a>,
    /// Empty while the API server has yet to generate it.
    pub name: Text<'a>,
    pub request: Request<'a>,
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
    #[serde(borrow, default, deserialize_with = "nullable")]
    sub_resource: Text<'a>,
    #[serde(borrow, default, deserialize_with = "nullable")]
    name: Text<'a>,
    #[serde(borrow, default, deserialize_with = "nullable")]
    namespace: Text<'a>,
    operation: Operation,
    #[serde(borrow, default, deserialize_with = "nullable")]
    user_info: Caller<'a>,
    object: Option<O>,
    old_object: Option<O>,
}

#[derive(Deserialize)]
struct GroupKind<'a> {
    #[serde(borrow, default, deserialize_with = "nullable")]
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
                    Some(old) => Subject::ChangedPod { old: Box::new(old), new },
                    None => Subject::NewPod(new),
                })
            }),
            ("", "Binding", _) => {
                Self::of(body, |binding: Binding<'a>, _| Ok(Subject::Binding(binding)))
            }
            (_, _, Some(kind)) => Self::of(body, |new: Template<'a>, old| {
                Workload::new(kind, &new, old.as_ref()).map(Subject::Workload)
            }),
            (_, "", _) => Err(Error::custom("request.kind.kind is empty")),
            _ => Self::of(body, |_: IgnoredAny, _| Ok(Subject::Other)),
        }
    }

    fn of<O: Deserialize<'a>>(
        body: &'a [u8],
        subject: impl FnOnce(O, Option<O>) -> Result<Subject<'a>>,
    ) -> Result<Self> {
        let Envelope::<O> { request: wire, .. } =
            serde_json::from_str(str::from_utf8(body).map_err(Error::custom)?)?;
        let can_place_a_pod = matches!(&*wire.sub_resource, "" | "binding");
        let subject = match (wire.operation, wire.object, wire.old_object) {
            (Operation::Delete | Operation::Connect, ..) => Subject::Other,
            _ if !can_place_a_pod => Subject::Other,
            (_, None, _) => return Err(Error::missing_field("object")),
            (Operation::Update, _, None) => return Err(Error::missing_field("oldObject")),
            (Operation::Update, Some(new), old) => subject(new, old)?,
            (Operation::Create, Some(new), _) => subject(new, None)?,
        };
        if wire.uid.is_empty() {
            return Err(Error::custom("request.uid is empty"));
        }
        if wire.namespace.is_empty() && !matches!(subject, Subject::Other) {
            return Err(Error::missing_field("namespace"));
        }
        let request = Request { namespace: wire.namespace, caller: wire.user_info, subject };
        Ok(Self { uid: wire.uid, kind: wire.kind.kind, name: wire.name, request })
    }
}

/// The uid of a review that may be malformed or cut short.
pub fn uid_of(body: &[u8]) -> Option<Text<'_>> {
    peek(body, &["request", "uid"]).ok().filter(|uid: &Text<'_>| !uid.is_empty())
}
