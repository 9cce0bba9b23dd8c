//! The kinds of object that bear on placement.

use super::WorkloadKind;

/// A kind that poolguard reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    Node,
    Namespace,
    RuntimeClass,
    Claim,
    ClaimTemplate,
    DeviceClass,
    Workload(WorkloadKind),
    Pod,
}

impl ObjectKind {
    /// The kinds that a verdict may look up.
    pub const FACTS: [Self; 6] = [
        Self::Node,
        Self::Namespace,
        Self::RuntimeClass,
        Self::Claim,
        Self::ClaimTemplate,
        Self::DeviceClass,
    ];

    /// The kinds that hold a pod template.
    pub fn workloads() -> impl Iterator<Item = Self> {
        WorkloadKind::ALL.iter().copied().map(Self::Workload)
    }

    /// Every kind.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::FACTS.into_iter().chain(Self::workloads()).chain([Self::Pod])
    }

    /// `None` for any other kind, a custom resource of the same name included.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self::all().find(|known| known.name() == kind && known.api_names().group == group)
    }

    /// The workload kind, if it is one.
    pub fn workload(self) -> Option<WorkloadKind> {
        if let Self::Workload(kind) = self { Some(kind) } else { None }
    }

    pub fn api_names(self) -> ApiNames {
        let (group, kind, plural) = match self {
            Self::Node => ("", "Node", "nodes"),
            Self::Namespace => ("", "Namespace", "namespaces"),
            Self::RuntimeClass => ("node.k8s.io", "RuntimeClass", "runtimeclasses"),
            Self::Claim => ("resource.k8s.io", "ResourceClaim", "resourceclaims"),
            Self::ClaimTemplate => {
                ("resource.k8s.io", "ResourceClaimTemplate", "resourceclaimtemplates")
            }
            Self::DeviceClass => ("resource.k8s.io", "DeviceClass", "deviceclasses"),
            Self::Pod => ("", "Pod", "pods"),
            Self::Workload(kind) => return kind.api_names(),
        };
        ApiNames { group, version: "v1", kind, plural }
    }

    /// As in a manifest's `kind`.
    pub fn name(self) -> &'static str {
        self.api_names().kind
    }

    /// As in a URL or a role.
    pub fn plural(self) -> &'static str {
        self.api_names().plural
    }
}

/// How the API server names a kind.
#[derive(Clone, Copy, Debug)]
pub struct ApiNames {
    /// Empty for the core group.
    pub group: &'static str,
    pub version: &'static str,
    pub kind: &'static str,
    /// As in a URL or a role.
    pub plural: &'static str,
}

impl ApiNames {
    /// As in a manifest's `apiVersion`.
    pub fn api_version(self) -> String {
        match self.group {
            "" => self.version.to_owned(),
            group => format!("{group}/{}", self.version),
        }
    }
}
