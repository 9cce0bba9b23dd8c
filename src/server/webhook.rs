//! `POST /mutate` and `POST /validate`. This file decides nothing.

use std::collections::BTreeMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use futures::FutureExt;

use super::body;
use super::review::{self, Refusal, Review};
use crate::admission::{self, Facts, Request, Verdict};
use crate::cluster::Cluster;
use crate::policy::Policy;

/// What a verdict is made from.
pub struct Webhook {
    pub policy: Arc<Policy>,
    pub cluster: Option<Arc<Cluster>>,
}

type Judge = fn(&Policy, &Facts<'_>, &Request<'_>) -> Verdict;

pub fn router(webhook: Arc<Webhook>) -> Router {
    Router::new()
        .route("/mutate", post(|State(webhook), body| respond(webhook, admission::mutate, body)))
        .route(
            "/validate",
            post(|State(webhook), body| respond(webhook, admission::validate, body)),
        )
        .with_state(webhook)
}

/// Every request ends here, in a verdict or a refusal. A panic is a refusal too.
async fn respond(webhook: Arc<Webhook>, judge: Judge, body: Body) -> Response {
    let mut bytes = Vec::new();
    let outcome = match body::read(body, &mut bytes).await {
        Ok(()) => AssertUnwindSafe(decide(&webhook, judge, &bytes))
            .catch_unwind()
            .await
            .unwrap_or(Err(Refusal::Bug)),
        Err(refusal) => Err(refusal),
    };
    outcome.unwrap_or_else(|refusal| {
        let uid = review::uid_of(&bytes);
        tracing::warn!(
            uid = uid.as_ref().map(tracing::field::display),
            cause = refusal.message(),
            "review refused"
        );
        review::refuse(uid.as_deref(), &refusal)
    })
}

async fn decide(webhook: &Webhook, judge: Judge, body: &[u8]) -> Result<Response, Refusal> {
    let review = Review::parse(body)?;
    let ask = |facts: &Facts<'_>| judge(&webhook.policy, facts, &review.request);
    let verdict = match &webhook.cluster {
        Some(cluster) => cluster.consult(ask).await,
        None => ask(&Facts::default()),
    };
    log(&review, &verdict);
    review::answer(&review.uid, &verdict)
}

fn log(review: &Review<'_>, verdict: &Verdict) {
    let summary: BTreeMap<_, _> = verdict.summary().collect();
    if !summary.is_empty() {
        tracing::info!(
            uid = %review.uid,
            kind = %review.kind,
            namespace = %review.request.namespace,
            name = %review.name,
            routed = summary.get("routed"),
            fenced = summary.get("fenced"),
            denied = summary.get("denied"),
            warned = summary.get("warned"),
            audited = summary.get("audited"),
            "decision"
        );
    }
}
