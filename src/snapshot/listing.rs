//! Lists every object of a kind once, a page at a time.

use std::fmt::Display;

use anyhow::{Context, Result, anyhow};
use kube::api::ListParams;
use kube::core::{ApiResource, DynamicObject, ListMeta, Request};
use kube::{Client, Resource};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Duration, timeout};

use crate::api::ObjectKind;
use crate::cache::discovery;
use crate::snapshot::{ClusterSnapshot, RawObject};

/// The same as kubectl's. A page is held in memory while it is read.
const PAGE_SIZE: u32 = 500;
/// The API server's own default timeout for a request.
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
const NO_ANSWER: &str = "the API server did not answer within a minute";
pub const UNFINISHED_PODS: &str = "status.phase!=Succeeded,status.phase!=Failed";

/// A resource that could not be listed.
#[derive(Debug)]
pub struct Unlisted {
    pub resource: String,
    pub cause: String,
    /// If it is a kind of workload, its pods stand in for it.
    pub is_workload: bool,
}

impl Unlisted {
    pub(super) fn workloads(resource: String, cause: &impl Display) -> Self {
        Self { resource, cause: cause.to_string(), is_workload: true }
    }

    pub(super) fn other(resource: &str, cause: &impl Display) -> Self {
        Self { is_workload: false, ..Self::workloads(resource.to_owned(), cause) }
    }
}

#[derive(Deserialize)]
#[serde(expecting = "struct Page")]
struct ListPage<'a> {
    metadata: ListMeta,
    #[serde(borrow)]
    items: Option<Vec<&'a RawValue>>,
}

/// Adds every object of the kind to the snapshot, and tells `progress` how many each page held.
pub async fn list(
    client: &Client,
    kind: ObjectKind,
    snapshot: &mut ClusterSnapshot,
    progress: impl Fn(usize),
) -> Result<()> {
    let Some(resource) = answer_to(discovery::resource_of(client, kind)).await? else {
        return Ok(());
    };
    let field_selector = (kind == ObjectKind::Pod && snapshot.finished.is_none())
        .then(|| UNFINISHED_PODS.to_owned());
    let parameters = ListParams { field_selector, ..ListParams::default() };
    let add = |json: &str| Ok(snapshot.add(RawObject { kind, json })?);
    let listed = list_pages(client, &resource, parameters, add, progress).await;
    listed.or_else(|error| match error.downcast()? {
        // Few roles may read these, and few clusters have one that names a resource.
        kube::Error::Api(status) if status.code == 403 && kind == ObjectKind::DeviceClass => {
            snapshot.unlisted.push(Unlisted::other(kind.plural(), &status.message));
            Ok(())
        }
        error => Err(cause_of(error)),
    })
}

/// Calls `add` with the JSON of each object of the resource. A failed request is a [`kube::Error`].
pub(super) async fn list_pages(
    client: &Client,
    resource: &ApiResource,
    parameters: ListParams,
    mut add: impl FnMut(&str) -> Result<()>,
    progress: impl Fn(usize),
) -> Result<()> {
    let (request, mut parameters) =
        (Request::new(DynamicObject::url_path(resource, None)), parameters.limit(PAGE_SIZE));
    loop {
        let reply = timeout(PAGE_TIMEOUT, client.request_text(request.list(&parameters)?)).await;
        let json = reply.context(NO_ANSWER)??;
        let ListPage { metadata, items } =
            serde_json::from_str(&json).context("the answer is not a Kubernetes list")?;
        let items = items.unwrap_or_default();
        items.iter().try_for_each(|item| add(item.get()))?;
        progress(items.len());
        parameters.continue_token = metadata.continue_.filter(|token| !token.is_empty());
        if parameters.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// The answer to one request, or a one-line cause.
pub async fn answer_to<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T> {
    timeout(PAGE_TIMEOUT, request).await.context(NO_ANSWER)?.map_err(cause_of)
}

/// Cuts an error down to one line: the API server's message, or else the innermost cause.
pub(super) fn cause_of(error: kube::Error) -> anyhow::Error {
    match error {
        kube::Error::Api(status) if status.code == 401 => {
            anyhow!("it does not accept your credentials. Log in again")
        }
        kube::Error::Api(status) => {
            anyhow!("{}", status.message.lines().next().unwrap_or_default())
        }
        other => anyhow!("{}", anyhow!(other).root_cause()),
    }
}
