//! Finds the version in which a cluster serves a kind.

use kube::core::{ApiResource, GroupVersionKind};
use kube::error::DiscoveryError;
use kube::{Client, Error, discovery};

use crate::api::{ObjectKind, is_custom_group};

/// The most stable version that has the kind. `None` if the cluster serves none.
pub async fn served_resource(
    client: &Client,
    group: &str,
    kind: &str,
) -> kube::Result<Option<ApiResource>> {
    let group = match discovery::group(client, group).await {
        Err(Error::Discovery(DiscoveryError::MissingApiGroup(_))) => return Ok(None),
        group => group?,
    };
    let mut resources = group.resources_by_stability().into_iter().map(|(resource, _)| resource);
    Ok(resources.find(|resource| resource.kind == kind))
}

/// The same for a kind that poolguard knows. Only those of dynamic resource allocation differ
/// between supported releases, so no other costs a request.
pub async fn resource_of(client: &Client, kind: ObjectKind) -> kube::Result<Option<ApiResource>> {
    let names = kind.api_names();
    if matches!(kind, ObjectKind::Claim | ObjectKind::ClaimTemplate | ObjectKind::DeviceClass) {
        return served_resource(client, names.group, names.kind).await;
    }
    Ok(Some(built_in_resource(kind)))
}

/// The same for any other kind. Only a custom one costs a request.
pub async fn resource_named(
    client: &Client,
    group: &str,
    kind: &str,
    plural: &str,
) -> kube::Result<Option<ApiResource>> {
    if is_custom_group(group) && !group.ends_with(".k8s.io") {
        return served_resource(client, group, kind).await;
    }
    Ok(Some(ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", kind), plural)))
}

/// The kind in its current version.
pub fn built_in_resource(kind: ObjectKind) -> ApiResource {
    let names = kind.api_names();
    let group_version_kind = GroupVersionKind::gvk(names.group, names.version, names.kind);
    ApiResource::from_gvk_with_plural(&group_version_kind, names.plural)
}
