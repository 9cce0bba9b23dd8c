//! PersistentVolumes, their claims and StorageClasses.

use serde_json::{Value, json};

use super::yaml;

pub const ZONE: &str = "topology.kubernetes.io/zone";

fn with_fields(mut object: Value, fields: &str) -> Value {
    json_patch::merge(&mut object, &yaml(&format!("{{{fields}}}")));
    object
}

/// A class that provisions once a pod has a node. `fields` are merged into it.
pub fn storage_class(name: &str, fields: &str) -> Value {
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name},
        "provisioner": "disks.example.com", "volumeBindingMode": "WaitForFirstConsumer",
    });
    with_fields(class, fields)
}

pub fn volume_claim(name: &str, class: &str, fields: &str) -> Value {
    let claim = json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name, "namespace": "default"},
        "spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}},
    });
    with_fields(claim, fields)
}

pub fn volume(name: &str, class: &str, fields: &str) -> Value {
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name},
        "spec": {"storageClassName": class, "accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}, "csi": {"driver": "disks.example.com", "volumeHandle": name}},
    });
    with_fields(volume, fields)
}

/// A claim and its volume `pv-NAME`, as they are once bound, in one zone.
pub fn bound_in_zone(name: &str, zone: &str) -> [Value; 2] {
    let terms =
        format!("[{{matchExpressions: [{{key: {ZONE}, operator: In, values: [{zone}]}}]}}]");
    [
        volume_claim(
            name,
            "",
            &format!("spec: {{volumeName: pv-{name}}}, status: {{phase: Bound}}"),
        ),
        volume(
            &format!("pv-{name}"),
            "",
            &format!(
                "spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: {terms}}}}}}}, status: {{phase: Bound}}"
            ),
        ),
    ]
}

/// The field of a pod's spec that uses the claim.
pub fn mount(claim: &str) -> String {
    format!("volumes: [{{name: data, persistentVolumeClaim: {{claimName: {claim}}}}}]")
}
