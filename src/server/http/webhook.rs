//! The endpoints that the API server calls. Each reads a review, has `admission` decide it, and
//! records the verdict in the log and the metrics.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::Body;
use axum::extract::State;
use axum::response::Response;
use axum::routing::post;
use futures::FutureExt;

use super::body::BodyBuffer;
use crate::admission::{self, ClusterView, Finding, Outcome, Request, Severity, Verdict};
use crate::api::ADMITTED_FOR_ANNOTATION;
use crate::cache::{ClusterCache, slow_reviews};
use crate::metrics::{DecisionLabels, METRICS};
use crate::policy::Policy;
use crate::server::policy_edit;
use crate::server::review::{self, Review, ReviewError, ReviewIdentity};

#[derive(Clone, Copy)]
pub enum Endpoint {
    Mutate,
    MutateOrPass,
    RecordUser,
    Validate,
    ValidateDefaultPool,
    ValidateSchedulerBinding,
    ValidatePolicy,
}

impl Endpoint {
    pub const ALL: [Self; 7] = [
        Self::Mutate,
        Self::MutateOrPass,
        Self::ValidateDefaultPool,
        Self::RecordUser,
        Self::Validate,
        Self::ValidateSchedulerBinding,
        Self::ValidatePolicy,
    ];

    /// Its path, and its `webhook` label in metrics.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutate => "mutate",
            Self::MutateOrPass => "mutate-or-pass",
            Self::ValidateDefaultPool => "validate-default-pool",
            Self::RecordUser => "record-user",
            Self::Validate => "validate",
            Self::ValidateSchedulerBinding => "validate-scheduler-binding",
            Self::ValidatePolicy => "validate-policy",
        }
    }

    /// Whether it gets ordinary pods, which must pass if there is no verdict.
    fn fails_open(self) -> bool {
        matches!(self, Self::MutateOrPass | Self::ValidateDefaultPool)
    }

    /// For all the look-ups of one review, so that it is answered within the API server's timeout.
    fn lookup_time(self) -> Duration {
        match self {
            // That entry waits 2 s, and then admits the binding unjudged.
            Self::ValidateSchedulerBinding => Duration::from_millis(1_500),
            // Ordinary pods wait for these, and lose little if the answer is that it is not known.
            Self::MutateOrPass | Self::ValidateDefaultPool => Duration::from_millis(500),
            Self::Mutate | Self::RecordUser | Self::Validate | Self::ValidatePolicy => {
                Duration::from_secs(2)
            }
        }
    }
}

/// Serves each endpoint under its name.
pub fn router(cache: Arc<ClusterCache>) -> Router {
    let add_route = |router: Router<Arc<ClusterCache>>, endpoint: Endpoint| {
        router.route(
            &format!("/{}", endpoint.name()),
            post(move |State(cache), body| respond(cache, endpoint, body)),
        )
    };
    Endpoint::ALL.into_iter().fold(Router::new(), add_route).with_state(cache)
}

/// Answers with a verdict, or with a refusal if the review cannot be read or deciding it panics.
async fn respond(cache: Arc<ClusterCache>, endpoint: Endpoint, body: Body) -> Response {
    let mut buffer = BodyBuffer::default();
    let read_result = buffer.read(body).await;
    let start = Instant::now();
    let decided = async {
        read_result?;
        let (identity, verdict) = decide(&cache, endpoint, buffer.bytes()).await?;
        record_verdict(&cache, endpoint, &identity, &verdict);
        Ok(review::answer(&identity.uid, &verdict))
    };
    let response = AssertUnwindSafe(decided)
        .catch_unwind()
        .await
        .unwrap_or(Err(ReviewError::Bug))
        .unwrap_or_else(|error| {
            let uid = review::uid_of(buffer.bytes());
            count_decision(endpoint, "refused", None);
            tracing::warn!(
                uid = uid.as_ref().map(tracing::field::display),
                cause = error.message(),
                "review refused"
            );
            let verdict =
                admission_without_verdict(&cache.policy(), endpoint, buffer.bytes(), &error)
                    .or_else(|| {
                        (endpoint.fails_open() || review::fails_open(buffer.bytes()))
                            .then(Verdict::default)
                    });
            let admitted =
                uid.as_deref().zip(verdict).map(|(uid, verdict)| review::answer(uid, &verdict));
            admitted.unwrap_or_else(|| review::refuse(uid.as_deref(), &error))
        });
    METRICS
        .review_duration
        .get_or_create(&[("webhook", endpoint.name())])
        .observe(start.elapsed().as_secs_f64());
    response
}

/// A policy that enforces nothing blocks nothing, even where there is no verdict. `None` for any other.
fn admission_without_verdict(
    policy: &Policy,
    endpoint: Endpoint,
    body: &[u8],
    error: &ReviewError,
) -> Option<Verdict> {
    let severity = Severity::from(*policy.modes().first()?);
    // Otherwise a pod could be made unreadable on purpose, to bring a record that a later policy trusts.
    let may_forge = String::from_utf8_lossy(body).contains(ADMITTED_FOR_ANNOTATION);
    if severity == Severity::Deny || may_forge || matches!(endpoint, Endpoint::ValidatePolicy) {
        return None;
    }
    let problem = format!("Would be refused: {}.", error.message());
    Some(Verdict {
        findings: vec![Finding::new(severity, problem, String::new())],
        ..Verdict::default()
    })
}

async fn decide<'b>(
    cache: &ClusterCache,
    endpoint: Endpoint,
    body: &'b [u8],
) -> serde_json::Result<(ReviewIdentity<'b>, Verdict)> {
    let admit: fn(&Policy, &ClusterView<'_>, &Request<'_>) -> Verdict = match endpoint {
        Endpoint::Mutate => admission::mutate,
        Endpoint::MutateOrPass => admission::mutate_or_pass,
        Endpoint::ValidateDefaultPool => admission::validate_default_pool,
        Endpoint::RecordUser => admission::record_user,
        Endpoint::Validate => admission::validate,
        Endpoint::ValidateSchedulerBinding => admission::validate_scheduler_binding,
        Endpoint::ValidatePolicy => return slow_reviews::run(|| policy_edit::validate(body)).await,
    };
    // Parsing is inside the closure, so a review that waits for a look-up holds only its bytes.
    // Such a review is rare, and is parsed again afterwards.
    let parse_and_admit = |policy: &Policy, cluster: &ClusterView<'_>| {
        Review::parse(body).map(|review| (review.identity, admit(policy, cluster, &review.request)))
    };
    cache
        .evaluate(
            endpoint.lookup_time(),
            body.len() > slow_reviews::QUICK_BODY_BYTES,
            parse_and_admit,
        )
        .await
}

fn record_verdict(
    cache: &ClusterCache,
    endpoint: Endpoint,
    identity: &ReviewIdentity<'_>,
    verdict: &Verdict,
) {
    if verdict.outcomes().next().is_none() {
        return count_decision(endpoint, "passed", None);
    }
    // All the pools of a `perNamespaceLabel` count under its entry, so that series do not grow with the teams.
    let policy = cache.policy();
    for (outcome, pool) in verdict.outcomes() {
        count_decision(endpoint, outcome.name(), pool.and_then(|pool| policy.entry_name(pool)));
    }
    tracing::info!(
        uid = %identity.uid,
        kind = %identity.kind,
        namespace = %identity.namespace,
        name = %identity.name,
        routed = verdict.summary(Outcome::Routed).as_deref(),
        fenced = verdict.summary(Outcome::Fenced).as_deref(),
        denied = verdict.summary(Outcome::Denied).as_deref(),
        warned = verdict.summary(Outcome::Warned).as_deref(),
        audited = verdict.summary(Outcome::Audited).as_deref(),
        "decision"
    );
}

fn count_decision(endpoint: Endpoint, outcome: &'static str, pool: Option<&str>) {
    let labels = DecisionLabels {
        webhook: endpoint.name(),
        outcome,
        pool: pool.unwrap_or_default().to_owned(),
    };
    METRICS.decisions.get_or_create(&labels).inc();
}
