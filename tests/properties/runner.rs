//! Runs a property over generated cases, and shrinks the first that fails.

use std::cell::Cell;
use std::str::FromStr;
use std::{env, fmt};

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestError, TestRunner};
use serde_json::json;

use super::case::Case;
use super::generate::{self, PodUpdate};
use super::model::{Cluster, PodRequest, Policy};
use super::webhook::Webhook;

const DEFAULT_SEED: u64 = 1;
/// Few enough for all the properties to take seconds in a debug build.
const DEFAULT_CASES: u32 = 128;
/// With fewer pods, a seed may leave a property little to check by chance alone.
const MIN_PODS_FOR_ANY_SEED: u64 = 2_000;
/// Parsing a policy costs more than judging a pod, so several pods share one.
const MAX_PODS_IN_A_CASE: usize = 7;

/// `Ok(true)` if the property held, and `Ok(false)` if the pod gave it nothing to check.
pub type Exercised = Result<bool, TestCaseError>;

/// One generated case.
struct Inputs<T> {
    policy: Policy,
    cluster: Cluster,
    pods: Vec<(PodRequest, PodUpdate)>,
    /// What only some properties need.
    extra: T,
}

/// Prints what can be pasted into a test of its own.
impl<T: fmt::Debug> fmt::Debug for Inputs<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "policy: {}\ncluster: {}", self.policy.text(), json!(self.cluster))?;
        self.pods.iter().try_for_each(|(PodRequest { namespace, user, pod }, update)| {
            writeln!(f, "in {namespace}, from {}: {}\n{update:?}", json!(user), pod.to_json())
        })?;
        writeln!(f, "{:?}", self.extra)
    }
}

/// A source of cases that depends only on `POOLGUARD_TEST_SEED`.
pub fn seeded_runner() -> TestRunner {
    TestRunner::new(Config {
        cases: cases(),
        rng_seed: RngSeed::Fixed(seed()),
        rng_algorithm: RngAlgorithm::XorShift,
        failure_persistence: None,
        max_shrink_iters: 5_000,
        ..Config::default()
    })
}

fn seed() -> u64 {
    number_from_env("POOLGUARD_TEST_SEED").unwrap_or(DEFAULT_SEED)
}

fn cases() -> u32 {
    number_from_env("PROPTEST_CASES").unwrap_or(DEFAULT_CASES)
}

fn number_from_env<N: FromStr>(variable: &str) -> Option<N> {
    let text = env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} is {text:?}, not a whole number")))
}

/// Checks a property, and demands that at least `min_percent` of the pods exercised it.
pub fn check(min_percent: u64, property: impl Fn(&Case) -> Exercised) {
    check_under(generate::any_policy(), min_percent, property);
}

/// The same, under policies of the caller's choice.
pub fn check_under(
    policies: impl Strategy<Value = Policy>,
    min_percent: u64,
    property: impl Fn(&Case) -> Exercised,
) {
    check_with(policies, Just(()), min_percent, |case, ()| property(case));
}

/// The same, with one more generated input, which the pods of a case share.
pub fn check_with<T: fmt::Debug>(
    policies: impl Strategy<Value = Policy>,
    extra: impl Strategy<Value = T>,
    min_percent: u64,
    property: impl Fn(&Case, &T) -> Exercised,
) {
    let pods = vec((generate::pod_request(), generate::pod_update()), 1..=MAX_PODS_IN_A_CASE);
    let inputs = (pods, policies, option::weighted(0.9, generate::cluster_plan()), extra).prop_map(
        |(pods, policy, plan, extra)| Inputs {
            cluster: plan.map(|plan| plan.under(&policy)).unwrap_or_default(),
            extra,
            policy,
            pods,
        },
    );
    let (exercised, total) = (Cell::new(0), Cell::new(0));
    let result = seeded_runner().run(&inputs, |Inputs { policy, cluster, pods, extra }| {
        let webhook = Webhook::new(&policy, &cluster);
        for (request, update) in &pods {
            let case =
                Case { policy: &policy, cluster: &cluster, webhook: &webhook, request, update };
            exercised.set(exercised.get() + u64::from(property(&case, &extra)?));
            total.set(total.get() + 1);
        }
        Ok(())
    });
    match result {
        Ok(()) => {}
        Err(TestError::Fail(why, inputs)) => panic!("with seed {}: {why}\n{inputs:?}", seed()),
        Err(aborted) => panic!("{aborted}"),
    }
    let summary = format!("{} of {} pods had something to check", exercised.get(), total.get());
    println!("{summary}");
    if (seed(), cases()) == (DEFAULT_SEED, DEFAULT_CASES) || total.get() >= MIN_PODS_FOR_ANY_SEED {
        assert!(exercised.get() * 100 >= total.get() * min_percent, "only {summary}");
    }
}
