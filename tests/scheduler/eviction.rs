//! On generated pods and taints, `preview taint` says what the eviction controller then does.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::generate::Dice;
use super::{cases, items, remove_all};
use crate::support::api::Api;
use crate::support::command::{WorkDir, host, running};
use crate::support::local_cluster::LocalCluster;
use crate::support::{eventually, until};

const PODS: &str = "/api/v1/namespaces/default/pods";
const NODES: usize = 10;
const PODS_PER_ROUND: usize = 100;
/// The one wait that the test sits out. The other, an hour, counts as staying.
const SHORT_WAIT: u64 = 6;

fn tolerations(dice: &mut Dice) -> Value {
    let count = dice.0.usize(..5);
    let one = |_| {
        let mut toleration = dice.toleration();
        if dice.one_in(2) {
            toleration["effect"] = "NoExecute".into();
            toleration["tolerationSeconds"] = dice.pick(&[-1, 0, 6, 6, 6, 3600]).into();
        }
        toleration
    };
    (0..count).map(one).collect()
}

fn evicted(api: &Api) -> Vec<String> {
    let going =
        items(api, PODS).into_iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string());
    going.map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).sorted().collect()
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn preview_agrees_with_the_eviction_controller() {
    let (cluster, dir) = (LocalCluster::start(), WorkDir::new());
    let (api, mut waits) = (Api::of(&cluster, "admin"), BTreeMap::<Option<u64>, usize>::new());
    for seed in 0..cases(300).div_ceil(PODS_PER_ROUND) {
        let mut dice = Dice(Rng::with_seed(seed as u64));
        remove_all(&api, PODS);
        remove_all(&api, "/api/v1/nodes");
        for node in 0..NODES {
            api.must("POST", "/api/v1/nodes", &host(&format!("r{seed}-n{node}")));
        }
        for number in 0..PODS_PER_ROUND {
            let mut pod =
                running(&format!("default/r{seed}-p{number} r{seed}-n{}", number % NODES), &[]);
            pod["spec"]["tolerations"] = tolerations(&mut dice);
            api.must("POST", PODS, &pod);
        }

        let (mut predicted, mut patches) = (Vec::new(), Vec::new());
        for node in (0..NODES).map(|node| format!("r{seed}-n{node}")) {
            let mut taints = ["t1", "t2"].map(|key| dice.taint(key));
            taints[dice.0.usize(..2)]["effect"] = "NoExecute".into();
            let words = taints
                .iter()
                .map(|one| {
                    format!("{}={}:{}", one["key"], one["value"], one["effect"]).replace('"', "")
                })
                .join(" ");
            let report =
                dir.ask(&cluster, &format!("preview taint {node} {words} -o json"), "").report();
            let going = report["evicted"].as_array().unwrap().iter();
            predicted.extend(going.map(|pod| {
                (pod["name"].as_str().unwrap().to_owned(), pod["afterSeconds"].as_u64().unwrap())
            }));
            *waits.entry(None).or_default() += report["staying"].as_array().unwrap().len();
            patches.push((node, json!({"spec": {"taints": taints}})));
        }
        predicted.iter().for_each(|(_, seconds)| *waits.entry(Some(*seconds)).or_default() += 1);
        let by = |seconds| {
            predicted
                .iter()
                .filter(|(_, own)| *own <= seconds)
                .map(|(name, _)| name.clone())
                .sorted()
                .collect_vec()
        };

        let start = Instant::now();
        patches.iter().for_each(|(node, patch)| {
            drop(api.must("PATCH", &format!("/api/v1/nodes/{node}"), patch))
        });
        let at_once = eventually("the first evictions", || {
            Some(evicted(&api)).filter(|gone| by(0).iter().all(|pod| gone.contains(pod)))
        });
        // On a slow machine the timers may have run out already, and then this shows nothing.
        assert!(
            at_once == by(0) || start.elapsed() >= Duration::from_secs(SHORT_WAIT),
            "seed {seed}: {at_once:?}"
        );
        until("the timed evictions", || {
            evicted(&api).len() >= by(SHORT_WAIT).len() && start.elapsed().as_secs() > SHORT_WAIT
        });
        assert_eq!(evicted(&api), by(SHORT_WAIT), "seed {seed}");
    }
    println!("pods by seconds until eviction: {waits:?}");
    assert_eq!(waits.keys().copied().collect_vec(), [None, Some(0), Some(SHORT_WAIT), Some(3600)]);
}
