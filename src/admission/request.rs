//! What is being asked for, and by whom.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::api::{Pod, PodMetadata, Text, WorkloadKind, capped, gets_a_selector_later, peek};

/// One write to the API server.
#[derive(Debug)]
pub struct Request<'a> {
    pub namespace: Text<'a>,
    pub user: UserInfo<'a>,
    pub object: RequestObject<'a>,
}

/// The user that sent the write. For most pods that is a controller.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct UserInfo<'a> {
    #[serde(borrow, skip_serializing_if = "str::is_empty")]
    pub username: Text<'a>,
    #[serde(borrow, deserialize_with = "capped", skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Text<'a>>,
}

/// The object that is written.
#[derive(Debug)]
pub enum RequestObject<'a> {
    NewPod(Pod<'a>),
    ChangedPod {
        old: Box<Pod<'a>>,
        new: Pod<'a>,
    },
    Workload(Workload<'a>),
    CustomWorkload(CustomWorkload<'a>),
    Binding(Binding<'a>),
    /// A kind, subresource or operation that puts no pod anywhere.
    Other,
}

/// A workload that is being created or updated.
#[derive(Debug)]
pub struct Workload<'a> {
    pub kind: WorkloadKind,
    pub template: Pod<'a>,
    /// Whether this is an update that replaces no pod, such as scaling.
    pub keeps_its_template: bool,
    /// The AdmissionReview, for what is read only once the template has drawn a finding.
    pub review: &'a [u8],
}

impl Workload<'_> {
    /// Whether its pods get a `nodeSelector` later, as from Kueue.
    pub(super) fn awaits_selector(&self) -> bool {
        peek(self.review, "request.object")
            .is_ok_and(|object: &RawValue| gets_a_selector_later(self.kind, object.get()))
    }
}

/// A custom resource that is being created or updated. The policy says whether it holds templates.
#[derive(Debug)]
pub struct CustomWorkload<'a> {
    pub group: Text<'a>,
    pub kind: Text<'a>,
    /// If it is, the request's namespace only stands in for those that its pods will be in.
    pub is_cluster_scoped: bool,
    pub json: &'a str,
    pub old_json: Option<&'a str>,
}

/// A request to put an existing pod on a node.
#[derive(Debug, Deserialize)]
pub struct Binding<'a> {
    #[serde(borrow)]
    metadata: BindingMetadata<'a>,
    #[serde(borrow)]
    target: Named<'a>,
}

#[derive(Debug, Deserialize)]
struct BindingMetadata<'a> {
    #[serde(borrow)]
    name: Text<'a>,
    #[serde(borrow, flatten)]
    for_the_pod: PodMetadata<'a>,
}

#[derive(Debug, Deserialize)]
struct Named<'a> {
    #[serde(borrow)]
    name: Text<'a>,
}

impl<'a> Binding<'a> {
    /// The labels and annotations that the API server will copy onto the pod.
    pub(super) fn pod_metadata(&self) -> &PodMetadata<'a> {
        &self.metadata.for_the_pod
    }

    pub(super) fn pod(&self) -> &str {
        &self.metadata.name
    }

    pub(super) fn node(&self) -> &str {
        &self.target.name
    }
}

impl UserInfo<'_> {
    /// Whether this is no service account or component of Kubernetes. k3s and OpenShift call their
    /// first admin `system:admin`.
    pub(super) fn is_a_person(&self) -> bool {
        let is_a_program =
            ["system:", "eks:"].iter().any(|prefix| self.username.starts_with(prefix));
        !self.username.is_empty() && (!is_a_program || *self.username == *"system:admin")
    }

    /// Whether this is a kubelet reporting one of its static pods, which runs whatever the answer
    /// is.
    pub(super) fn is_kubelet_of(&self, pod: &Pod<'_>) -> bool {
        let node = self.username.strip_prefix("system:node:").filter(|node| !node.is_empty());
        pod.claims_to_be_a_mirror() && node == Some(&pod.spec.node_name)
    }
}
