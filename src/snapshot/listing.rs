//! Lists every object of a kind once, a page at a time.

use anyhow::{Context, Result, anyhow};
use kube::api::ListParams;
use kube::core::{DynamicObject, ListMeta, Request};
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
const UNFINISHED_PODS: &str = "status.phase!=Succeeded,status.phase!=Failed";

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
    let served =
        timeout(PAGE_TIMEOUT, discovery::resource_of(client, kind)).await.context(NO_ANSWER)?;
    let Some(resource) = served.map_err(cause_of)? else { return Ok(()) };
    let request = Request::new(DynamicObject::url_path(&resource, None));
    let mut parameters = ListParams::default().limit(PAGE_SIZE);
    parameters.field_selector = (kind == ObjectKind::Pod).then(|| UNFINISHED_PODS.to_owned());
    loop {
        let reply = timeout(PAGE_TIMEOUT, client.request_text(request.list(&parameters)?)).await;
        let json = match reply.context(NO_ANSWER)? {
            // Few roles may read these, and few clusters have one that names a resource.
            Err(kube::Error::Api(status))
                if status.code == 403 && kind == ObjectKind::DeviceClass =>
            {
                return Ok(());
            }
            reply => reply.map_err(cause_of)?,
        };
        let ListPage { metadata, items } =
            serde_json::from_str(&json).context("the answer is not a Kubernetes list")?;
        let items = items.unwrap_or_default();
        items.iter().try_for_each(|item| snapshot.add(RawObject { kind, json: item.get() }))?;
        progress(items.len());
        parameters.continue_token = metadata.continue_.filter(|token| !token.is_empty());
        if parameters.continue_token.is_none() {
            return Ok(());
        }
    }
}

/// Cuts an error down to one line: the API server's message, or else the innermost cause.
fn cause_of(error: kube::Error) -> anyhow::Error {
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
