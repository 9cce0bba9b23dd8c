//! Lists the custom workloads of whichever kinds the cluster serves.

use anyhow::Result;
use kube::Client;
use kube::api::ListParams;

use super::listing::{answer_to, cause_of, list_pages};
use super::{ClusterSnapshot, OtherObject};
use crate::api::CustomKind;
use crate::cache::discovery;

/// Adds the objects of the snapshot's custom kinds. Nothing fails: a kind that the cluster lacks has no
/// objects, and one that cannot be listed is noted in [`ClusterSnapshot::unlisted`].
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
            return snapshot.unlisted.push(("custom workloads".into(), error.to_string()));
        }
    };
    for kind in kinds.iter().filter(|kind| groups.iter().any(|group| group.name == kind.group)) {
        if let Err(error) = list_kind(client, kind, snapshot, &progress).await {
            snapshot.unlisted.push((format!("{}.{}", kind.plural, kind.group), error.to_string()));
        }
    }
}

async fn list_kind(
    client: &Client,
    CustomKind { group, kind, .. }: &CustomKind,
    snapshot: &mut ClusterSnapshot,
    progress: impl Fn(usize),
) -> Result<()> {
    let Some(resource) = answer_to(discovery::served_resource(client, group, kind)).await? else {
        return Ok(());
    };
    let add = |json: &str| {
        snapshot.add_custom(OtherObject { group, kind, json });
        Ok(())
    };
    let listed = list_pages(client, &resource, ListParams::default(), add, progress).await;
    listed.map_err(|error| error.downcast().map_or_else(|other| other, cause_of))
}
