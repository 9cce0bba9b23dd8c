//! What a RuntimeClass adds to the pods that name it.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

use super::{Labels, ResourceList, Toleration, nullable, shared_labels};

#[derive(Clone, Debug, Default)]
pub struct RuntimeClass {
    pub node_selector: Labels<'static>,
    pub tolerations: Vec<Toleration<'static>>,
    /// Only the commands read this. Admission does not count resources.
    pub overhead: ResourceList<'static>,
}

/// A RuntimeClass's `scheduling`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RuntimeClassScheduling {
    node_selector: BTreeMap<String, String>,
    #[serde(deserialize_with = "owned_tolerations")]
    tolerations: Vec<Toleration<'static>>,
}

impl From<RuntimeClassScheduling> for RuntimeClass {
    fn from(RuntimeClassScheduling { node_selector, tolerations }: RuntimeClassScheduling) -> Self {
        Self {
            node_selector: shared_labels::to_owned(node_selector),
            tolerations,
            ..Self::default()
        }
    }
}

fn owned_tolerations<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<Toleration<'static>>, D::Error> {
    let borrowed: Vec<Toleration<'de>> = nullable(deserializer)?;
    Ok(borrowed.into_iter().map(Toleration::into_owned).collect())
}
