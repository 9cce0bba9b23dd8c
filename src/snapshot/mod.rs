//! A whole cluster in memory, for the commands and the controller. It is listed from the API server, watched or read from
//! files, and only what bears on placement is kept.

mod cluster_snapshot;
mod controller_settings;
mod custom_workload;
pub mod files;
mod interned_pod;
mod listing;
mod metadata;
mod namespace_annotations;
mod optional_kinds;
mod optional_listing;
mod ownership;
mod parse;
mod parsed_workload;
mod records;
mod updates;

use crate::api::ObjectKind;
use parse::{parse, parse_with};

pub use cluster_snapshot::{ClusterSnapshot, Manifest};
pub use controller_settings::ControllerSettings;
pub use interned_pod::InternedPod;
pub use listing::{UNFINISHED_PODS, Unlisted, answer_to, list};
pub use namespace_annotations::{NamespaceAnnotations, NamespaceDefaults};
pub use optional_kinds::OptionalKind;
pub use optional_listing::{list_custom, list_optional};
pub use parse::ParseError;
pub use records::{CustomRecord, Finished, Owner, PodRecord, Reference, WorkloadRecord};
pub use updates::SnapshotKind;

/// One object's JSON, yet to be parsed, with the kind that it or its list states.
#[derive(Clone, Copy, Debug)]
pub struct RawObject<'a> {
    pub kind: ObjectKind,
    pub json: &'a str,
}

/// The same for an object of any other kind, which may be a custom workload.
#[derive(Clone, Copy, Debug)]
pub struct OtherObject<'a> {
    pub group: &'a str,
    pub kind: &'a str,
    pub json: &'a str,
}
