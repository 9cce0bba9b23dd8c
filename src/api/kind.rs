//! The kinds of object that bear on placement.

use crate::api::WorkloadKind;

/// A kind that poolguard reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ObjectKind {
    Node,
    Namespace,
    RuntimeClass,
    Claim,
    ClaimTemplate,
    Workload(WorkloadKind),
    Pod,
}

impl ObjectKind {
    /// The kinds that a verdict can depend on.
    pub const FACTS: [Self; 5] =
        [Self::Node, Self::Namespace, Self::RuntimeClass, Self::Claim, Self::ClaimTemplate];

    /// Every kind.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::FACTS.into_iter().chain(WorkloadKind::ALL.map(Self::Workload)).chain([Self::Pod])
    }

    /// `None` for any other kind, a custom resource of the same name included.
    pub fn of(api_version: &str, kind: &str) -> Option<Self> {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self::all().find(|known| known.name() == kind && known.group() == group)
    }

    /// The workload kind, if it is one.
    pub fn workload(self) -> Option<WorkloadKind> {
        if let Self::Workload(kind) = self { Some(kind) } else { None }
    }

    /// As in a manifest's `kind`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Node => "Node",
            Self::Namespace => "Namespace",
            Self::RuntimeClass => "RuntimeClass",
            Self::Claim => "ResourceClaim",
            Self::ClaimTemplate => "ResourceClaimTemplate",
            Self::Workload(kind) => kind.name(),
            Self::Pod => "Pod",
        }
    }

    /// Its API group.
    pub fn group(self) -> &'static str {
        match self {
            Self::Node | Self::Namespace | Self::Pod => "",
            Self::RuntimeClass => "node.k8s.io",
            Self::Claim | Self::ClaimTemplate => "resource.k8s.io",
            Self::Workload(kind) => kind.group(),
        }
    }

    /// As in a URL or a role.
    pub fn plural(self) -> String {
        self.name().to_lowercase() + if self == Self::RuntimeClass { "es" } else { "s" }
    }
}
