//! ResourceClaims and their templates, read only for the device classes that they ask for, and
//! those classes.

use serde::Deserialize;

use super::nullable;

/// A resource of this name stands for a claim on the device class that follows.
pub const DEVICE_CLASS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

/// The device classes that a claim asks for, alternatives included.
pub type DeviceClasses = Vec<String>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceClassSpec {
    /// A resource, such as `nvidia.com/gpu`, that a pod can ask for in place of a claim.
    pub extended_resource_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResourceClaimTemplateSpec {
    pub spec: ResourceClaimSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ResourceClaimSpec {
    devices: DeviceClaim,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct DeviceClaim {
    #[serde(default, deserialize_with = "nullable")]
    requests: Vec<DeviceRequest>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct DeviceRequest {
    /// Where `v1beta1` has it.
    device_class_name: Option<String>,
    exactly: Option<ClassRequest>,
    #[serde(default, deserialize_with = "nullable")]
    first_available: Vec<ClassRequest>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ClassRequest {
    device_class_name: String,
}

impl ResourceClaimSpec {
    pub fn device_classes(self) -> DeviceClasses {
        let classes = |request: DeviceRequest| {
            let choices = request.exactly.into_iter().chain(request.first_available);
            choices.map(|choice| choice.device_class_name).chain(request.device_class_name)
        };
        self.devices.requests.into_iter().flat_map(classes).collect()
    }
}
