//! The time that a real scheduler takes to bind waiting pods, with the `scheduler-bindings` entry
//! and without it. Each round starts a scheduler of its own, once all the pods exist, and is timed
//! from its first binding to its last.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::inputs::{self, GPU, PLAIN};
use crate::install::{GUARDED, install_poolguard};
use crate::support::api::Api;
use crate::support::command::within;
use crate::support::local_cluster::LocalCluster;
use crate::support::objects::{named, required_terms};
use crate::support::process::Server;
use crate::support::until;
use crate::{median, print_table_header};

/// A debug build only shows that the section works.
const PODS: usize = if cfg!(debug_assertions) { 10 } else { 2_000 };
/// Of each kind, ordinary and GPU.
const NODES: usize = 25;
const SCHEDULER_NAME: &str = "measured";
const CONFIGURATION: &str = "validatingwebhookconfiguration poolguard";
const ENTRY: &str = "scheduler-bindings.poolguard.dev";
const REVIEWS: &str = r#"review_duration_seconds_count{webhook="validate-scheduler-binding"}"#;
/// For the API server to follow a change to the webhook configuration.
const SETTLING_TIME: Duration = Duration::from_secs(1);

/// A limit on the scheduler's requests to the API server.
struct RateLimit {
    qps: u32,
    burst: u32,
    rounds: usize,
}

/// kube-scheduler's default, which leaves little to vary, and that of `tests/control-plane`.
const RATE_LIMITS: [RateLimit; 2] = [
    RateLimit { qps: 50, burst: 100, rounds: 1 },
    RateLimit { qps: 1_000, burst: 1_000, rounds: 5 },
];

struct Bench {
    poolguard: Server,
    api: Api,
    /// All of the configuration's `webhooks`, as poolguard filled them in.
    entries: Vec<Value>,
    cluster: LocalCluster,
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}

pub fn run() {
    let bench = Bench::start();
    println!("{PODS} pods, {} nodes\n", 2 * NODES);
    print_table_header(&[
        "Scheduler's qps",
        "Pods",
        "Without the entry, s",
        "With it, s",
        "Slower by",
        "Fewest bindings judged",
    ]);
    for limit in &RATE_LIMITS {
        for (name, review) in [("Plain", PLAIN), ("GPU", GPU)] {
            let (mut without, mut with, mut fewest_judged) = (Vec::new(), Vec::new(), f64::MAX);
            // Each goes first in turn, so that a drift favours neither.
            for has_entry in [false, true, true, false].into_iter().cycle().take(2 * limit.rounds) {
                bench.set_entry(has_entry);
                let before = bench.poolguard.metric(REVIEWS);
                let seconds = bench.seconds_to_bind(review, limit);
                // The entry fails open, so a fast round may be one that judged little.
                let judged = bench.poolguard.metric(REVIEWS) - before;
                assert_eq!(judged > 0.0, has_entry, "{judged} bindings were judged");
                if has_entry {
                    with.push(seconds);
                    fewest_judged = fewest_judged.min(judged);
                } else {
                    without.push(seconds);
                }
            }
            let [without, with] = [without, with].map(median);
            let slower = (with / without - 1.0) * 100.0;
            println!(
                "| {} | {name} | {without:.2} | {with:.2} | {slower:.1}% | {fewest_judged} |",
                limit.qps
            );
        }
    }
}

impl Bench {
    fn start() -> Self {
        let cluster = LocalCluster::start();
        for n in 0..NODES {
            let gpu_node = format!("gpu-{n} gpu=true nvidia.com/gpu=present:NoSchedule");
            cluster.add_nodes(&[&format!("worker-{n}"), &gpu_node]);
        }
        cluster.tenant(GUARDED, json!({}));
        let (poolguard, api) = (install_poolguard(&cluster), Api::of(&cluster, "admin"));
        let gpu_pod = within(GUARDED, inputs::pod_in(GPU));
        until("routing", || required_terms(&api.dry_run(&gpu_pod).body).is_array());
        let entries = cluster.admin().get(CONFIGURATION)["webhooks"].as_array().unwrap().clone();
        Self { poolguard, api, entries, cluster }
    }

    fn set_entry(&self, is_present: bool) {
        let entries = Vec::from_iter(
            self.entries.iter().filter(|entry| is_present || entry["name"] != ENTRY),
        );
        // poolguard puts a removed entry back only into its own release's configuration.
        let change = json!([
            {"op": "replace", "path": "/metadata/labels/app.kubernetes.io~1version", "value": "other"},
            {"op": "replace", "path": "/webhooks", "value": entries},
        ]);
        self.cluster.admin().patch(CONFIGURATION, change).ok();
        std::thread::sleep(SETTLING_TIME);
    }

    fn seconds_to_bind(&self, review: &str, limit: &RateLimit) -> f64 {
        let pods = format!("/api/v1/namespaces/{GUARDED}/pods");
        let (mut pod, mut last_created) = (inputs::pod_in(review), Value::Null);
        pod["spec"]["schedulerName"] = SCHEDULER_NAME.into();
        for n in 0..PODS {
            last_created = self.api.must("POST", &pods, &named(&format!("app-{n}"), pod.clone()));
        }
        let version = last_created["metadata"]["resourceVersion"].as_str().unwrap();
        let mut watch = self.watch(&format!(
            "{pods}?watch=true&resourceVersion={version}&fieldSelector=spec.nodeName!%3D&timeoutSeconds=300"
        ));
        let scheduler = self.start_scheduler(limit);
        let bound_at: Vec<_> = BufReader::new(watch.0.stdout.take().unwrap())
            .lines()
            .map(Result::unwrap)
            .filter(|event| event.starts_with(r#"{"type":"ADDED""#))
            .take(PODS)
            .map(|_| Instant::now())
            .collect();
        assert_eq!(bound_at.len(), PODS, "the watch ended before every pod was bound");
        drop((scheduler, watch));
        self.api.must("DELETE", &pods, &json!({"gracePeriodSeconds": 0}));
        (bound_at[PODS - 1] - bound_at[0]).as_secs_f64()
    }

    /// Prints one event to a line.
    fn watch(&self, path: &str) -> KillOnDrop {
        let mut kubectl = Command::new("kubectl");
        kubectl.env("KUBECONFIG", &self.cluster.kubeconfig).args(["get", "--raw", path]);
        KillOnDrop(kubectl.stdout(Stdio::piped()).spawn().unwrap())
    }

    /// It runs as `system:kube-scheduler`, with the kubeconfig of the control plane's own.
    fn start_scheduler(&self, limit: &RateLimit) -> KillOnDrop {
        let [kubeconfig, path] =
            ["scheduler", "measured.json"].map(|name| self.cluster.kubeconfig.with_file_name(name));
        let configuration = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": kubeconfig, "qps": limit.qps, "burst": limit.burst},
            "leaderElection": {"leaderElect": false},
            "profiles": [{"schedulerName": SCHEDULER_NAME}],
        });
        fs::write(&path, configuration.to_string()).unwrap();
        let mut scheduler = Command::new("kube-scheduler");
        scheduler.args(["--secure-port", "0", "--config"]).arg(path);
        KillOnDrop(scheduler.stderr(Stdio::null()).spawn().unwrap())
    }
}
