//! Reads one object from the API server, for a review that has got ahead of the watches.

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::Resource;
use kube::api::GetParams;
use kube::core::Request;

use super::Cluster;
use super::kinds::{ClaimSpec, Kind, NamespaceSpec, NodeSpec, Scheduling, Slim, TemplateSpec};
use crate::admission::{Fact, ObjectName, Snapshot};
use crate::placement::names;

/// Stores what was found. It stores nothing if the object does not exist.
pub type Found = Box<dyn FnOnce(&mut Snapshot) + Send>;

pub async fn fetch(cluster: &Cluster, fact: &Fact) -> Result<Found> {
    match fact {
        Fact::AllNodes => {
            cluster.synced.wait().await;
            Ok(Box::new(|_| ()))
        }
        Fact::Node(name) => slim::<NodeSpec>(cluster, name).await,
        Fact::Namespace(name) => slim::<NamespaceSpec>(cluster, name).await,
        Fact::RuntimeClass(name) => slim::<Scheduling>(cluster, name).await,
        Fact::Claim(name) => slim::<ClaimSpec>(cluster, name).await,
        Fact::ClaimTemplate(name) => slim::<TemplateSpec>(cluster, name).await,
        Fact::Pod(name) => {
            let entry = json::<Pod>(cluster, name).await?.map(|json| (name.clone(), json));
            Ok(Box::new(|snapshot| snapshot.pods.extend(entry)))
        }
    }
}

async fn slim<K: Kind>(cluster: &Cluster, name: &ObjectName) -> Result<Found> {
    let json = json::<K::Full>(cluster, name).await?;
    let object: Option<Slim<K>> = json.as_deref().map(serde_json::from_str).transpose()?;
    Ok(Box::new(|snapshot| object.into_iter().for_each(|object| object.store(snapshot))))
}

async fn json<R: Resource<DynamicType = ()>>(
    cluster: &Cluster,
    object: &ObjectName,
) -> Result<Option<String>> {
    // A mutator sees names before the API server has checked them, and these go into a URL.
    if !object.namespace.iter().chain([&object.name]).all(|name| names::is_dns_subdomain(name)) {
        return Ok(None);
    }
    let request = Request::new(R::url_path(&(), object.namespace.as_deref()))
        .get(&object.name, &GetParams::default())?;
    let _turn = cluster.lookups.acquire().await?;
    match cluster.client.request_text(request).await {
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        reply => Ok(Some(reply?)),
    }
}
