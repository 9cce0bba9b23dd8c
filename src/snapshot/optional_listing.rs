//! Lists the kinds that a cluster may lack or a role may not read. Nothing fails: a kind that the cluster
//! lacks has no objects, and one that cannot be listed is noted in [`ClusterSnapshot::unlisted`].

use anyhow::Result;
use kube::Client;
use kube::api::ListParams;

use super::listing::{answer_to, cause_of, list_pages};
use super::{ClusterSnapshot, OptionalKind, OtherObject, Unlisted};
use crate::api::CustomKind;
use crate::cache::discovery;

/// Adds the objects of the snapshot's custom kinds.
pub async fn list_custom(
    client: &Client,
    snapshot: &mut ClusterSnapshot,
    progress: impl Fn(usize),
) {
    let kinds = snapshot.custom_kinds.clone();
    if kinds.iter().next().is_none() {
        return;
    }
    let groups = match answer_to(client.list_api_groups()).await {
        Ok(list) => list.groups,
        Err(error) => {
            return snapshot.unlisted.push(Unlisted::workloads("custom workloads".into(), &error));
        }
    };
    let is_served = |kind: &&CustomKind| groups.iter().any(|group| group.name == kind.group);
    for CustomKind { group, kind, plural, .. } in kinds.iter().filter(is_served) {
        let add = |json: &str| {
            snapshot.add_custom(OtherObject { group, kind, json });
            Ok(())
        };
        if let Err(error) = list_kind(client, (group, kind, plural), add, &progress).await {
            snapshot.unlisted.push(Unlisted::workloads(format!("{plural}.{group}"), &error));
        }
    }
}

/// Adds the objects of one optional kind.
pub async fn list_optional(
    client: &Client,
    kind: OptionalKind,
    snapshot: &mut ClusterSnapshot,
    progress: impl Fn(usize),
) {
    snapshot.set_listed(kind, true);
    let names @ (.., plural) = kind.names();
    if let Err(error) =
        list_kind(client, names, |json| Ok(snapshot.add_optional(kind, json)?), progress).await
    {
        snapshot.set_listed(kind, false);
        snapshot.unlisted.push(Unlisted::other(plural, &error));
    }
}

async fn list_kind(
    client: &Client,
    (group, kind, plural): (&str, &str, &str),
    add: impl FnMut(&str) -> Result<()>,
    progress: impl Fn(usize),
) -> Result<()> {
    let resource = answer_to(discovery::resource_named(client, group, kind, plural)).await?;
    let Some(resource) = resource else { return Ok(()) };
    let listed = list_pages(client, &resource, ListParams::default(), add, progress).await;
    listed.map_err(|error| error.downcast().map_or_else(|other| other, cause_of))
}
