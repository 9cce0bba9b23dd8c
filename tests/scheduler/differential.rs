//! On generated clusters, `explain` finds the nodes and the sentence that kube-scheduler does.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::generate::{Dice, NAMESPACES};
use super::oracle::Oracle;
use super::{cases, items, remove_all, sentence};
use crate::support::api::Api;
use crate::support::command::{WorkDir, column};
use crate::support::local_cluster::LocalCluster;
use crate::support::{eventually, yaml};

const PODS_PER_CLUSTER: usize = 25;

/// Each filter: the start of its reason, and a field that gives it something to check.
const FILTERS: [(&str, &str); 14] = [
    ("cordoned", "node.kubernetes.io/unschedulable"),
    ("untolerated taint", "\"t1\""),
    ("not among the nodes", "matchFields"),
    ("nodeSelector wants", "\"nodeSelector\":{"),
    ("node affinity wants", "nodeSelectorTerms"),
    ("host port", "hostPort"),
    ("no room for another pod", ""),
    ("not enough cpu", "cpu"),
    ("not enough example.com/device", "example.com/device"),
    ("no label", "DoNotSchedule"),
    ("spread by", "DoNotSchedule"),
    ("pod affinity", "\"podAffinity\":{"),
    ("pod anti-affinity", "\"podAntiAffinity\":{"),
    ("another pod's anti-affinity", ""),
];

/// The sorted nodes that fit, or the sentence.
type Answer = Result<Vec<String>, String>;

struct Bench {
    api: Api,
    oracle: Oracle,
    dir: WorkDir,
}

impl Bench {
    fn build_cluster(&self, dice: &mut Dice) {
        for (namespace, _) in NAMESPACES {
            remove_all(&self.api, &format!("/api/v1/namespaces/{namespace}/pods"));
        }
        remove_all(&self.api, "/api/v1/nodes");
        let (nodes, is_calm) = (dice.0.usize(2..8), dice.one_in(2));
        for index in 0..nodes {
            self.api.must("POST", "/api/v1/nodes", &dice.node(index, is_calm));
        }
        for _ in 0..dice.0.usize(..if is_calm { 6 } else { 3 } * nodes) {
            let created = self.create(&dice.resident(nodes));
            if dice.one_in(8) {
                self.api.must("DELETE", &path_of(&created), &json!({}));
            }
        }
        let kinds = [
            "api/v1/nodes",
            "api/v1/namespaces",
            "api/v1/pods",
            "apis/node.k8s.io/v1/runtimeclasses",
        ];
        let lists =
            kinds.map(|kind| self.api.must("GET", &format!("/{kind}"), &json!({})).to_string());
        self.dir.write("cluster.json", lists.concat());
    }

    fn create(&self, pod: &Value) -> Value {
        self.api.must(
            "POST",
            &format!("/api/v1/namespaces/{}/pods", pod["metadata"]["namespace"].as_str().unwrap()),
            pod,
        )
    }

    fn ask_the_scheduler(&self, pods: &[Value]) -> Vec<Answer> {
        let created = pods.iter().map(|pod| self.create(pod)).collect_vec();
        eventually("the scheduler", || {
            let stored = items(&self.api, "/api/v1/pods?fieldSelector=spec.nodeName=");
            let said = |pod: &Value| {
                stored
                    .iter()
                    .find(|one| one["metadata"]["uid"] == pod["metadata"]["uid"])
                    .and_then(sentence)
            };
            let sentences: Vec<_> = created.iter().map(said).collect::<Option<_>>()?;
            let answer = |(pod, sentence)| {
                Some(self.oracle.feasible(pod)).filter(|nodes| !nodes.is_empty()).ok_or(sentence)
            };
            Some(created.iter().zip(sentences).map(answer).collect())
        })
    }
}

fn path_of(pod: &Value) -> String {
    let [namespace, name] =
        ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

fn answer_in(report: &Value) -> Answer {
    match report["summary"].as_str() {
        Some(sentence) => Err(sentence.to_owned()),
        None => {
            Ok(column(&report["feasible"], "").into_iter().map(String::from).sorted().collect())
        }
    }
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn explain_agrees_with_the_scheduler() {
    let oracle = Oracle::start();
    let cluster = LocalCluster::with(&[], &oracle.configuration);
    let class = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: heavy}, handler: vm, overhead: {podFixed: {cpu: 900m, memory: 1Gi}}, scheduling: {tolerations: [{key: t2, operator: Exists}]}}";
    cluster.admin().create(&yaml(class)).ok();
    for (name, tier) in NAMESPACES {
        cluster.tenant(name, json!({"tier": tier}));
    }
    let bench = Bench { api: Api::of(&cluster, "admin"), oracle, dir: WorkDir::new() };
    let (mut passed, mut failed, mut stuck, mut asked_again) =
        (BTreeMap::new(), BTreeMap::new(), 0, 0);
    let clusters = cases(400).div_ceil(PODS_PER_CLUSTER);
    for seed in 0..clusters {
        let mut dice = Dice(Rng::with_seed(seed as u64));
        bench.build_cluster(&mut dice);
        let pods = (0..PODS_PER_CLUSTER).map(|_| dice.pod(4)).collect_vec();
        let reports = pods
            .iter()
            .map(|pod| bench.dir.feed("explain --snapshot cluster.json -o json -f -", pod).report())
            .collect_vec();
        for ((pod, report), mut real) in
            pods.iter().zip(&reports).zip(bench.ask_the_scheduler(&pods))
        {
            // The scheduler's caches may have been behind. A wrong answer of ours stays wrong.
            if real != answer_in(report) {
                real = bench.ask_the_scheduler(std::slice::from_ref(pod)).remove(0);
                asked_again += 1;
            }
            assert_eq!(answer_in(report), real, "seed {seed}: {pod}\n{report:#}");
            stuck += usize::from(real.is_err());
            let (text, reasons) = (pod.to_string(), column(&report["rejected"], "/reason"));
            for (reason, field) in FILTERS {
                *passed.entry(reason).or_insert(0) +=
                    usize::from(real.is_ok() && text.contains(field));
                *failed.entry(reason).or_insert(0) +=
                    usize::from(reasons.iter().any(|own| own.starts_with(reason)));
            }
        }
    }
    println!(
        "{} cases, {stuck} with no node, {asked_again} asked again\npassed: {passed:?}\nfailed: {failed:?}",
        clusters * PODS_PER_CLUSTER
    );
    assert!(
        passed.values().chain(failed.values()).chain([&stuck]).all(|count| *count >= 3),
        "{passed:?} {failed:?}"
    );
}
