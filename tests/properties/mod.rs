//! The guarantees, over generated policies, pods and nodes.

pub mod generate;
mod model;

use std::cell::Cell;

use poolguard::policy::Policy;
use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use crate::support::in_process::{AdmissionResult, InProcessWebhook};
use crate::support::objects::{pin, pod, workload};
use model::{World, fits, routes, selects, welcomes};

struct Trial<'a> {
    world: World<'a>,
    /// Every possible node, whether or not poolguard has been shown it.
    nodes: Vec<Value>,
    webhook: InProcessWebhook,
    namespace: &'a str,
    pod: Value,
    spare_toleration: Value,
}

impl Trial<'_> {
    fn create(&self) -> AdmissionResult {
        self.webhook.create(self.namespace, &self.pod)
    }

    fn nodes_fitting(&self, pod: &Value) -> Vec<&Value> {
        self.nodes.iter().filter(|node| fits(pod, node)).collect()
    }

    fn assert_entitled(&self, pod: &Value) {
        for node in self.nodes_fitting(pod) {
            assert_eq!(
                self.world.forbidding(self.namespace, pod, node),
                [""; 0],
                "{pod} fits {node}"
            );
        }
    }
}

/// Runs a property that says whether it had anything to check, and demands that it often did.
/// `PROPTEST_CASES` asks for a longer run.
fn check(property: impl Fn(&Trial) -> bool) {
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let cluster = option::weighted(0.7, vec(any::<Index>(), 1..6));
    let pinning = option::weighted(0.2, any::<bool>());
    let inputs = (
        generate::policy(),
        generate::pod(),
        select(generate::NAMESPACES),
        cluster,
        pinning,
        generate::toleration(),
    );
    let (exercised, cases) = (Cell::new(0), config.cases);
    let admission = TestRunner::new(config).run(
        &inputs,
        |(policy, mut written, namespace, cluster, pinning, spare_toleration)| {
            let nodes = World(&policy).nodes();
            let mut webhook = InProcessWebhook::of(
                Policy::parse("generated", policy.to_string().as_bytes()).unwrap(),
            );
            if let Some(picks) = cluster {
                let real: Vec<_> = picks.iter().map(|pick| pick.get(&nodes).clone()).collect();
                webhook = webhook.with_node_objects(&real);
                let name = real[0]["metadata"]["name"].as_str().unwrap();
                match pinning {
                    Some(true) => written["spec"]["nodeName"] = name.into(),
                    Some(false) => {
                        written["spec"]["affinity"] = pod(&[&pin(name)])["spec"]["affinity"].take()
                    }
                    None => {}
                }
            }
            let trial = Trial {
                world: World(&policy),
                nodes,
                webhook,
                namespace,
                pod: written,
                spare_toleration,
            };
            exercised.set(exercised.get() + u32::from(property(&trial)));
            Ok(())
        },
    );
    admission.unwrap_or_else(|failure| panic!("{failure}"));
    assert!(
        exercised.get() * 10 >= cases,
        "only {} of {cases} cases had anything to check",
        exercised.get()
    );
}

#[test]
fn an_admitted_pod_fits_no_node_that_it_is_not_entitled_to() {
    check(|trial| {
        let admissions = [trial.create(), trial.webhook.validate(trial.namespace, &trial.pod)];
        let admitted = admissions.iter().filter(|admission| admission.is_admitted());
        admitted.inspect(|admission| trial.assert_entitled(&admission.object)).count() > 0
    });
}

#[test]
fn nor_does_it_after_an_admitted_update() {
    check(|trial| {
        let created = trial.create();
        let mut changed = created.object.clone();
        changed["spec"]["tolerations"].as_array_mut().unwrap().push(trial.spare_toleration.clone());
        let is_stored = created.is_admitted()
            && trial.webhook.update(trial.namespace, &created.object, &changed).is_admitted();
        is_stored.then(|| trial.assert_entitled(&changed)).is_some()
    });
}

#[test]
fn a_pod_with_a_required_pool_fits_only_its_pools() {
    check(|trial| {
        let admission = trial.create();
        let is_required = |pool: &&Value| {
            pool["placement"] == "Required" && routes(pool, trial.namespace, &trial.pod)
        };
        let required: Vec<_> = trial.world.pools().iter().filter(is_required).collect();
        if required.is_empty() || !admission.is_admitted() {
            return false;
        }
        for node in trial.nodes_fitting(&admission.object) {
            assert!(
                required.iter().any(|pool| selects(pool, &node["metadata"]["labels"])),
                "{} fits {node}",
                admission.object
            );
        }
        true
    });
}

/// A pool that shares a taint with the pod's own, and allows the pod, counts as one of its pools.
#[test]
fn mutation_opens_no_node_outside_the_pods_pools() {
    check(|trial| {
        let admission = trial.create();
        let mut opened = trial.nodes_fitting(&admission.object);
        opened.retain(|node| admission.is_admitted() && !fits(&trial.pod, node));
        for node in &opened {
            let mut own = trial
                .world
                .pools()
                .iter()
                .chain([&trial.world.0["controlPlane"]])
                .filter(|pool| welcomes(pool, trial.namespace, &trial.pod));
            assert!(
                own.any(
                    |pool| pool["name"].is_string() && selects(pool, &node["metadata"]["labels"])
                ),
                "{} opens {node}",
                json!(admission.mutation.patch)
            );
        }
        !opened.is_empty()
    });
}

#[test]
fn each_patch_applies_and_a_second_pass_is_empty() {
    check(|trial| {
        let first = trial.create();
        let second = trial.webhook.create(trial.namespace, &first.object);
        assert_eq!(json!(second.mutation.patch), json!([]), "after {:?}", first.mutation.patch);
        !first.mutation.patch.is_empty()
    });
}

#[test]
fn a_denial_for_trespass_has_a_witness() {
    check(|trial| {
        let admission = trial.create();
        let mut unpinned = admission.object.clone();
        let pinned_to = trial
            .nodes
            .iter()
            .find(|node| trial.pod.to_string().contains(&node["metadata"]["name"].to_string()));
        if pinned_to.is_some() {
            unpinned["spec"]["affinity"].take();
        }
        let trespasses: Vec<_> = admission
            .validation
            .findings
            .iter()
            .filter(|one| !one.problem.contains("must run"))
            .collect();
        for trespass in &trespasses {
            let area = trespass.pool.as_deref().unwrap();
            if let Some(node) = pinned_to {
                assert!(
                    trial.world.forbidding(trial.namespace, &trial.pod, node).contains(&area),
                    "{trespass:?} for {node}"
                );
            }
            let is_bound = trial.pod["spec"]["nodeName"].is_string();
            assert!(
                is_bound || trial.world.witnesses(area).iter().any(|node| fits(&unpinned, node)),
                "{trespass:?} for {unpinned}"
            );
        }
        !trespasses.is_empty()
    });
}

#[test]
fn a_deployment_is_admitted_exactly_when_its_pod_is() {
    check(|trial| {
        let is_admitted = trial.create().is_admitted();
        assert_eq!(
            trial
                .webhook
                .create(trial.namespace, &workload("Deployment", &trial.pod))
                .is_admitted(),
            is_admitted
        );
        is_admitted
    });
}

#[test]
fn an_admitted_daemon_set_selects_no_node_that_it_is_not_entitled_to() {
    check(|trial| {
        let is_admitted =
            trial.webhook.create(trial.namespace, &workload("DaemonSet", &trial.pod)).is_admitted();
        for node in trial.nodes_fitting(&trial.pod).into_iter().filter(|_| is_admitted) {
            // It need exclude only the control-plane labels that real nodes carry.
            let forbidding = trial.world.forbidding(trial.namespace, &trial.pod, node);
            assert!(
                forbidding.iter().all(|area| *area == "controlPlane"),
                "{} fits {node}",
                trial.pod
            );
        }
        is_admitted
    });
}
