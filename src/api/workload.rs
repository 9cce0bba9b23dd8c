//! The table of Kubernetes' own kinds that hold a pod template. `custom_workload` has the table of
//! all others. Reviews, the webhook's rules, listing and the reading of files follow both.

use super::{ApiNames, AtPath, OperatorChanges};

/// A Deployment's controller gives this label to the pods of each ReplicaSet.
pub const POD_TEMPLATE_HASH_LABEL: &str = "pod-template-hash";
/// The same for the revisions of a StatefulSet or a DaemonSet.
pub const CONTROLLER_REVISION_HASH_LABEL: &str = "controller-revision-hash";

struct Row {
    names: ApiNames,
    short_name: &'static str,
    template_path: &'static str,
    spec_path: &'static str,
}

/// Declares the enum, its list and its rows together, so that they cannot disagree.
macro_rules! workload_kinds {
    ($($kind:ident: $group:literal, $version:literal, $plural:literal, $short_name:literal, $template:literal;)*) => {
        /// A kind whose controller makes pods from a template.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum WorkloadKind { $($kind),* }

        impl WorkloadKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            fn row(self) -> &'static Row {
                match self {
                    $(Self::$kind => &Row {
                        names: ApiNames { group: $group, version: $version, kind: stringify!($kind), plural: $plural },
                        short_name: $short_name,
                        template_path: $template,
                        spec_path: concat!($template, ".spec"),
                    }),*
                }
            }
        }
    };
}

workload_kinds! {
    // Kind                Group    Version  Plural                    Short     Pod template
    Deployment:            "apps",  "v1",    "deployments",            "deploy", "spec.template";
    StatefulSet:           "apps",  "v1",    "statefulsets",           "sts",    "spec.template";
    DaemonSet:             "apps",  "v1",    "daemonsets",             "ds",     "spec.template";
    ReplicaSet:            "apps",  "v1",    "replicasets",            "rs",     "spec.template";
    ReplicationController: "",      "v1",    "replicationcontrollers", "rc",     "spec.template";
    Job:                   "batch", "v1",    "jobs",                   "job",    "spec.template";
    CronJob:               "batch", "v1",    "cronjobs",               "cj",     "spec.jobTemplate.spec.template";
}

impl WorkloadKind {
    /// `None` for any other kind, a custom resource of the same name included.
    pub fn of(group: &str, kind: &str) -> Option<Self> {
        Self::ALL
            .iter()
            .copied()
            .find(|known| known.name() == kind && known.api_names().group == group)
    }

    pub fn api_names(self) -> ApiNames {
        self.row().names
    }

    /// As in a manifest's `kind`.
    pub fn name(self) -> &'static str {
        self.row().names.kind
    }

    /// What kubectl takes in place of the name, such as `deploy`.
    pub fn short_name(self) -> &'static str {
        self.row().short_name
    }

    /// Where the pod's spec is in an object of this kind, for messages.
    pub fn spec_path(self) -> &'static str {
        self.row().spec_path
    }

    /// Reads the pod template out of an object of this kind.
    pub fn template<T>(self) -> AtPath<T> {
        AtPath::new(self.row().template_path)
    }

    /// Reads the spec that holds the template, which also says how many pods are made from it.
    pub fn template_parent<T>(self) -> AtPath<T> {
        AtPath::new(self.row().template_path.rsplit_once('.').map_or("", |(parent, _)| parent))
    }
}

/// The workload that a pod template is from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TemplateSource<'a> {
    BuiltIn(WorkloadKind),
    /// A built-in workload whose pods get a `nodeSelector` later, as from Kueue.
    AwaitingSelector(WorkloadKind),
    Custom {
        spec_path: &'a str,
        changes: OperatorChanges,
    },
}

impl<'a> TemplateSource<'a> {
    pub fn of_built_in(kind: WorkloadKind, awaits_selector: bool) -> Self {
        if awaits_selector { Self::AwaitingSelector(kind) } else { Self::BuiltIn(kind) }
    }

    /// Where the pod's spec is in the workload, for messages.
    pub fn spec_path(self) -> &'a str {
        match self {
            Self::BuiltIn(kind) | Self::AwaitingSelector(kind) => kind.spec_path(),
            Self::Custom { spec_path, .. } => spec_path,
        }
    }

    /// `None` for a custom workload.
    pub fn built_in(self) -> Option<WorkloadKind> {
        if let Self::BuiltIn(kind) | Self::AwaitingSelector(kind) = self {
            Some(kind)
        } else {
            None
        }
    }

    /// `None` if its pods are just what the template says.
    pub fn operator_changes(self) -> Option<OperatorChanges> {
        match self {
            Self::BuiltIn(_) => None,
            Self::AwaitingSelector(_) => Some(OperatorChanges::Anything),
            Self::Custom { changes, .. } => Some(changes),
        }
    }

    pub fn is_daemon_set(self) -> bool {
        self == Self::BuiltIn(WorkloadKind::DaemonSet)
    }
}
