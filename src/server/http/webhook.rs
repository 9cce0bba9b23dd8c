//! The endpoints that the API server calls. This file decides nothing.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Instant;

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use futures::FutureExt;

use super::body::Received;
use crate::admission::{self, Facts, Outcome, Request, Verdict};
use crate::cache::Knowledge;
use crate::metrics::{Decision, METRICS};
use crate::policy::Policy;
use crate::server::policy_edit;
use crate::server::review::{self, Identity, Refusal, Review};

#[derive(Clone, Copy)]
enum Endpoint {
    Mutate,
    Validate,
    ValidatePolicy,
}

impl Endpoint {
    fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::Validate => "validate",
            Self::ValidatePolicy => "validate-policy",
        }
    }
}

pub fn router(knowledge: Arc<Knowledge>) -> Router {
    let add = |router: Router<Arc<Knowledge>>, endpoint: Endpoint| {
        router.route(
            &format!("/{}", endpoint.name()),
            post(move |State(knowledge), body| respond(knowledge, endpoint, body)),
        )
    };
    [Endpoint::Mutate, Endpoint::Validate, Endpoint::ValidatePolicy]
        .into_iter()
        .fold(Router::new(), add)
        .with_state(knowledge)
}

/// Every request ends here, in a verdict or a refusal. A panic is a refusal too.
async fn respond(knowledge: Arc<Knowledge>, endpoint: Endpoint, body: Body) -> Response {
    let mut received = Received::default();
    let arrival = received.read(body).await;
    let start = Instant::now();
    let decided = async {
        arrival?;
        let (identity, verdict) = decide(&knowledge, endpoint, received.bytes()).await?;
        record(endpoint, &identity, &verdict);
        review::answer(&identity.uid, &verdict)
    };
    let response =
        AssertUnwindSafe(decided).catch_unwind().await.unwrap_or(Err(Refusal::Bug)).unwrap_or_else(
            |refusal| {
                let uid = review::uid_of(received.bytes());
                count(endpoint, "refused", None);
                tracing::warn!(
                    uid = uid.as_ref().map(tracing::field::display),
                    cause = refusal.message(),
                    "review refused"
                );
                review::refuse(uid.as_deref(), &refusal)
            },
        );
    METRICS
        .review_duration
        .get_or_create(&[("webhook", endpoint.name())])
        .observe(start.elapsed().as_secs_f64());
    response
}

async fn decide<'b>(
    knowledge: &Knowledge,
    endpoint: Endpoint,
    body: &'b [u8],
) -> serde_json::Result<(Identity<'b>, Verdict)> {
    let judge: fn(&Policy, &Facts<'_>, &Request<'_>) -> Verdict = match endpoint {
        Endpoint::Mutate => admission::mutate,
        Endpoint::Validate => admission::validate,
        Endpoint::ValidatePolicy => return policy_edit::judge(body),
    };
    // The rare review that waits for a look-up is parsed anew, so that waiting holds only its bytes.
    let ask = |policy: &Policy, facts: &Facts<'_>| {
        Review::parse(body).map(|review| (review.identity, judge(policy, facts, &review.request)))
    };
    knowledge.consult(ask).await
}

fn record(endpoint: Endpoint, identity: &Identity<'_>, verdict: &Verdict) {
    if verdict.outcomes().next().is_none() {
        return count(endpoint, "passed", None);
    }
    verdict.outcomes().for_each(|(outcome, pool)| count(endpoint, outcome.name(), pool));
    tracing::info!(
        uid = %identity.uid,
        kind = %identity.kind,
        namespace = %identity.namespace,
        name = %identity.name,
        routed = verdict.summary(Outcome::Routed),
        fenced = verdict.summary(Outcome::Fenced),
        denied = verdict.summary(Outcome::Denied),
        warned = verdict.summary(Outcome::Warned),
        audited = verdict.summary(Outcome::Audited),
        "decision"
    );
}

fn count(endpoint: Endpoint, outcome: &'static str, pool: Option<&str>) {
    let labels =
        Decision { webhook: endpoint.name(), outcome, pool: pool.unwrap_or_default().to_owned() };
    METRICS.decisions.get_or_create(&labels).inc();
}
