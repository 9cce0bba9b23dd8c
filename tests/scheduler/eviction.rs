//! On generated pods and taints, `preview taint` says what the eviction controller then does.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::generate::Generator;
use super::{case_count, force_delete_all, list_items};
use crate::support::api::Api;
use crate::support::command::{WorkDir, host, running};
use crate::support::local_cluster::LocalCluster;
use crate::support::{eventually, until};

const PODS: &str = "/api/v1/namespaces/default/pods";
const NODES: usize = 10;
const PODS_PER_ROUND: usize = 100;
/// The `tolerationSeconds` that the test waits for. Pods with 3600 must still be there at its end.
const SHORT_TOLERATION_SECONDS: u64 = 6;

fn tolerations(generator: &mut Generator) -> Value {
    let count = generator.0.usize(..5);
    let toleration = |_| {
        let mut toleration = generator.toleration();
        if generator.one_in(2) {
            toleration["effect"] = "NoExecute".into();
            toleration["tolerationSeconds"] = generator.pick(&[-1, 0, 6, 6, 6, 3600]).into();
        }
        toleration
    };
    (0..count).map(toleration).collect()
}

fn evicted(api: &Api) -> Vec<String> {
    let terminating = list_items(api, PODS)
        .into_iter()
        .filter(|pod| pod["metadata"]["deletionTimestamp"].is_string());
    terminating.map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).sorted().collect()
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn preview_agrees_with_the_eviction_controller() {
    let (cluster, dir) = (LocalCluster::start(), WorkDir::new());
    let (api, mut pods_by_delay) =
        (Api::of(&cluster, "admin"), BTreeMap::<Option<u64>, usize>::new());
    for seed in 0..case_count(300).div_ceil(PODS_PER_ROUND) {
        let mut generator = Generator(Rng::with_seed(seed as u64));
        force_delete_all(&api, PODS);
        force_delete_all(&api, "/api/v1/nodes");
        for node in 0..NODES {
            api.must("POST", "/api/v1/nodes", &host(&format!("r{seed}-n{node}")));
        }
        for number in 0..PODS_PER_ROUND {
            let mut pod =
                running(&format!("default/r{seed}-p{number} r{seed}-n{}", number % NODES), &[]);
            pod["spec"]["tolerations"] = tolerations(&mut generator);
            api.must("POST", PODS, &pod);
        }

        let (mut predicted, mut patches) = (Vec::new(), Vec::new());
        for node in (0..NODES).map(|node| format!("r{seed}-n{node}")) {
            let mut taints = ["t1", "t2"].map(|key| generator.taint(key));
            taints[generator.0.usize(..2)]["effect"] = "NoExecute".into();
            let taint_arguments = taints
                .iter()
                .map(|taint| {
                    format!("{}={}:{}", taint["key"], taint["value"], taint["effect"])
                        .replace('"', "")
                })
                .join(" ");
            let report = dir
                .ask(&cluster, &format!("preview taint {node} {taint_arguments} -o json"), "")
                .report();
            let evictions = report["evicted"].as_array().unwrap().iter();
            predicted.extend(evictions.map(|pod| {
                (pod["name"].as_str().unwrap().to_owned(), pod["afterSeconds"].as_u64().unwrap())
            }));
            *pods_by_delay.entry(None).or_default() += report["staying"].as_array().unwrap().len();
            patches.push((node, json!({"spec": {"taints": taints}})));
        }
        predicted
            .iter()
            .for_each(|(_, seconds)| *pods_by_delay.entry(Some(*seconds)).or_default() += 1);
        let predicted_within = |seconds| {
            predicted
                .iter()
                .filter(|(_, after_seconds)| *after_seconds <= seconds)
                .map(|(name, _)| name.clone())
                .sorted()
                .collect_vec()
        };

        let start = Instant::now();
        patches.iter().for_each(|(node, patch)| {
            drop(api.must("PATCH", &format!("/api/v1/nodes/{node}"), patch))
        });
        let evicted_at_once = eventually("the first evictions", || {
            Some(evicted(&api))
                .filter(|names| predicted_within(0).iter().all(|pod| names.contains(pod)))
        });
        // On a slow machine the timers may have run out already, and then this shows nothing.
        assert!(
            evicted_at_once == predicted_within(0)
                || start.elapsed() >= Duration::from_secs(SHORT_TOLERATION_SECONDS),
            "seed {seed}: {evicted_at_once:?}"
        );
        until("the timed evictions", || {
            evicted(&api).len() >= predicted_within(SHORT_TOLERATION_SECONDS).len()
                && start.elapsed().as_secs() > SHORT_TOLERATION_SECONDS
        });
        assert_eq!(evicted(&api), predicted_within(SHORT_TOLERATION_SECONDS), "seed {seed}");
    }
    println!("pods by seconds until eviction: {pods_by_delay:?}");
    assert_eq!(
        pods_by_delay.keys().copied().collect_vec(),
        [None, Some(0), Some(SHORT_TOLERATION_SECONDS), Some(3600)]
    );
}
