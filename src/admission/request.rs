//! What is being asked for, and by whom.

use serde::Deserialize;

use crate::api::{Pod, Text, WorkloadKind, capped};

/// One write to the API server.
#[derive(Debug)]
pub struct Request<'a> {
    pub namespace: Text<'a>,
    pub user: UserInfo<'a>,
    pub object: RequestObject<'a>,
}

/// The user that sent the write. For most pods that is a controller.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct UserInfo<'a> {
    #[serde(borrow)]
    pub username: Text<'a>,
    #[serde(borrow, deserialize_with = "capped")]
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
}

/// A request to put an existing pod on a node.
#[derive(Debug, Deserialize)]
pub struct Binding<'a> {
    #[serde(borrow)]
    metadata: Named<'a>,
    #[serde(borrow)]
    target: Named<'a>,
}

#[derive(Debug, Deserialize)]
struct Named<'a> {
    #[serde(borrow)]
    name: Text<'a>,
}

impl Binding<'_> {
    pub(super) fn pod(&self) -> &str {
        &self.metadata.name
    }

    pub(super) fn node(&self) -> &str {
        &self.target.name
    }
}

impl UserInfo<'_> {
    /// Whether this is a kubelet reporting one of its static pods, which runs whatever the answer
    /// is.
    pub(super) fn is_kubelet_of(&self, pod: &Pod<'_>) -> bool {
        let node = self.username.strip_prefix("system:node:").filter(|node| !node.is_empty());
        pod.claims_to_be_a_mirror() && node == Some(&pod.spec.node_name)
    }
}
