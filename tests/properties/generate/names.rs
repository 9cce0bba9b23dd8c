//! The names that objects have, each beside the names and globs that rules look for.

use crate::properties::model::{Effect, User};

pub const NAMESPACES: &[&str] = &["red", "blue", "green", "grey"];
pub const NAMESPACE_GLOBS: &[&str] =
    &["red", "blue", "green", "grey", "gre*", "*d", "b*u*", "red*"];

pub const SERVICE_ACCOUNTS: &[&str] = &["default", "robot"];
pub const SERVICE_ACCOUNT_GLOBS: &[&str] = &["default", "robot", "rob*"];

pub fn users() -> Vec<User> {
    vec![
        User::new("tenant", &["tenants"]),
        User::new("admin", &["tenants", "system:masters"]),
        User::new("ada", &[]),
    ]
}
pub const USER_GLOBS: &[&str] = &["admin", "ad*", "tenant"];
pub const GROUP_GLOBS: &[&str] = &["tenants", "system:mas*"];

/// A resource, and also a taint's key, as with `nvidia.com/gpu`.
pub const GPU: &str = "example.com/gpu";
pub const RESOURCES: &[&str] =
    &[GPU, GPU, "example.com/mig-1g", "deviceclass.resource.kubernetes.io/gpu.example.com"];
/// The resources that a DeviceClass may stand behind.
pub const EXTENDED_RESOURCES: &[&str] = &[GPU, RESOURCES[2]];
pub const RESOURCE_GLOBS: &[&str] = &[GPU, GPU, "example.com/mig-*", "example.com/*", "*/gpu"];

pub const CLAIMS: &[&str] = &["first", "second"];
pub const DEVICE_CLASSES: &[&str] = &["gpu.example.com", "nic.example.com"];
pub const DEVICE_CLASS_GLOBS: &[&str] = &["gpu.example.com", "nic.example.com", "gpu.*"];

/// A cluster has the first few of these.
pub const NODES: &[&str] = &["node-0", "node-1", "node-2", "node-3", "node-4", "node-5"];

/// Two label keys, and the values that selectors list for them.
#[derive(Clone, Copy)]
pub struct LabelNames {
    pub keys: &'static [&'static str],
    pub values: &'static [&'static str],
}

pub const NODE_LABELS: LabelNames = LabelNames { keys: &["a", "b"], values: &["1", "2"] };
pub const NAMESPACE_LABELS: LabelNames =
    LabelNames { keys: &["tier", "stage"], values: &["gold", "tin"] };
pub const POD_LABELS: LabelNames =
    LabelNames { keys: &["example.com/job", "role"], values: &["batch", "web"] };

pub const POOL_TAINT_KEYS: &[&str] = &[GPU, "team", "spot"];
/// The key that `controlPlane.taints` may list.
pub const CONTROL_PLANE_TAINT_KEY: &str = "CriticalAddonsOnly";
/// A key that no policy lists.
pub const UNLISTED_TAINT_KEY: &str = "other";
pub const EFFECTS: &[Effect] = &[
    Effect::NoSchedule,
    Effect::NoSchedule,
    Effect::NoSchedule,
    Effect::NoExecute,
    Effect::PreferNoSchedule,
];
