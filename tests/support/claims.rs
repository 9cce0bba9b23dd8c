//! Objects of dynamic resource allocation, in the version that a cluster serves.

use serde_json::{Value, json};

use crate::support::local_cluster::LocalCluster;

/// A version of the group `resource.k8s.io`.
#[derive(Clone, Copy, PartialEq)]
pub enum ClaimVersion {
    V1Beta1,
    V1,
}

impl ClaimVersion {
    /// Goes by the release and not by discovery, so that a test fails if the version is switched off.
    pub fn of(cluster: &LocalCluster) -> Option<Self> {
        let version = cluster.admin().run("get --raw /version").json();
        match version["gitVersion"].as_str().unwrap().split('.').nth(1).unwrap().parse().unwrap() {
            ..32_u32 => None,
            32 | 33 => Some(Self::V1Beta1),
            34.. => Some(Self::V1),
        }
    }

    pub fn object(self, kind: &str, name: &str, spec: Value) -> Value {
        let api_version = match self {
            Self::V1Beta1 => "resource.k8s.io/v1beta1",
            Self::V1 => "resource.k8s.io/v1",
        };
        json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
    }

    /// A claim on one device of each class.
    pub fn claim(self, name: &str, classes: &[&str]) -> Value {
        let request = |(index, class)| match self {
            Self::V1Beta1 => json!({"name": format!("r{index}"), "deviceClassName": class}),
            Self::V1 => json!({"name": format!("r{index}"), "exactly": {"deviceClassName": class}}),
        };
        let requests: Value = classes.iter().enumerate().map(request).collect();
        self.object("ResourceClaim", name, json!({"devices": {"requests": requests}}))
    }

    /// A template of such a claim.
    pub fn template(self, name: &str, classes: &[&str]) -> Value {
        let spec = json!({"spec": self.claim(name, classes)["spec"]});
        self.object("ResourceClaimTemplate", name, spec)
    }
}

/// A list of resources for kubectl, with both kinds of claim added if the release has them.
pub fn with_claims(cluster: &LocalCluster, resources: &str) -> String {
    let claims = ClaimVersion::of(cluster).map(|_| ",resourceclaims,resourceclaimtemplates");
    format!("{resources}{}", claims.unwrap_or_default())
}
