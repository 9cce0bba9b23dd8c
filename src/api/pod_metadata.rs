//! The labels and annotations of a pod that admission reads. A Binding has them too, and the API
//! server copies its onto the pod.

use serde::Deserialize;

use super::deserialize::capped_map;
use super::{Labels, Text};

/// The annotation that says whose `users` or `groups` rule let a pod in.
pub const ADMITTED_FOR_ANNOTATION: &str = "poolguard.dev/admitted-for";

/// `metadata`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct PodMetadata<'a> {
    #[serde(borrow, deserialize_with = "capped_map")]
    pub labels: Labels<'a>,
    /// `None` if the map is missing, which a patch must know.
    #[serde(borrow)]
    pub annotations: Option<PodAnnotations<'a>>,
}

/// `metadata.annotations`.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct PodAnnotations<'a> {
    #[serde(borrow, rename = "kubernetes.io/config.mirror")]
    pub mirror: Option<Text<'a>>,
    #[serde(borrow, rename = "poolguard.dev/admitted-for")]
    pub admitted_for: Option<Text<'a>>,
}

impl PodMetadata<'_> {
    /// The value of [`ADMITTED_FOR_ANNOTATION`].
    pub fn admitted_for(&self) -> Option<&str> {
        self.annotations.as_ref()?.admitted_for.as_deref()
    }
}
