//! On generated clusters, `explain` finds kube-scheduler's feasible nodes, or its message.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use super::extender::RecordingExtender;
use super::generate::{Generator, NAMESPACES};
use super::{case_count, force_delete_all, list_items, storage, unschedulable_message};
use crate::support::api::Api;
use crate::support::command::{WorkDir, column};
use crate::support::local_cluster::LocalCluster;
use crate::support::{eventually, yaml};

const PODS_PER_CLUSTER: usize = 25;

/// For each kind of failure: words in `explain`'s reason, and text in the JSON of a pod that
/// could fail that way. The test checks that the generated pods both pass and fail each one.
const FILTERS: [(&str, &str); 21] = [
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
    ("is not bound", "claimName"),
    ("does not exist", "claimName"),
    ("is bound to volume zonal, which wants", "zonal"),
    ("which is in", "labelled"),
    ("has StorageClass", "limited"),
    ("no free volume", "small"),
    ("is ReadWriteOncePod", "claimName"),
];

/// The feasible nodes, sorted, or the scheduler's message if there are none.
type SchedulingResult = Result<Vec<String>, String>;

struct Fixture {
    api: Api,
    extender: RecordingExtender,
    dir: WorkDir,
}

impl Fixture {
    /// Replaces the nodes and pods with generated ones, and saves them as `cluster.json`.
    fn build_cluster(&self, generator: &mut Generator) {
        for (namespace, _) in NAMESPACES {
            force_delete_all(&self.api, &format!("/api/v1/namespaces/{namespace}/pods"));
        }
        force_delete_all(&self.api, "/api/v1/nodes");
        let (nodes, is_permissive) = (generator.0.usize(2..8), generator.one_in(2));
        for index in 0..nodes {
            self.api.must("POST", "/api/v1/nodes", &generator.node(index, is_permissive));
        }
        for _ in 0..generator.0.usize(..if is_permissive { 6 } else { 3 } * nodes) {
            let created = self.create(&generator.assigned_pod(nodes));
            if generator.one_in(8) {
                self.api.must("DELETE", &path_of(&created), &json!({}));
            }
        }
        let collections = [
            "api/v1/nodes",
            "api/v1/namespaces",
            "api/v1/pods",
            "api/v1/persistentvolumeclaims",
            "api/v1/persistentvolumes",
            "apis/node.k8s.io/v1/runtimeclasses",
            "apis/storage.k8s.io/v1/storageclasses",
        ];
        let lists = collections.map(|collection| {
            self.api.must("GET", &format!("/{collection}"), &json!({})).to_string()
        });
        self.dir.write("cluster.json", lists.concat());
    }

    fn create(&self, pod: &Value) -> Value {
        self.api.must(
            "POST",
            &format!("/api/v1/namespaces/{}/pods", pod["metadata"]["namespace"].as_str().unwrap()),
            pod,
        )
    }

    fn actual_results(&self, pods: &[Value]) -> Vec<SchedulingResult> {
        let created = pods.iter().map(|pod| self.create(pod)).collect_vec();
        eventually("the scheduler", || {
            let stored = list_items(&self.api, "/api/v1/pods?fieldSelector=spec.nodeName=");
            let message_of = |pod: &Value| {
                stored
                    .iter()
                    .find(|stored_pod| stored_pod["metadata"]["uid"] == pod["metadata"]["uid"])
                    .and_then(unschedulable_message)
            };
            let messages: Vec<_> = created.iter().map(message_of).collect::<Option<_>>()?;
            let result = |(pod, message)| {
                Some(self.extender.take_feasible_nodes(pod))
                    .filter(|nodes| !nodes.is_empty())
                    .ok_or(message)
            };
            Some(created.iter().zip(messages).map(result).collect())
        })
    }
}

fn path_of(pod: &Value) -> String {
    let [namespace, name] =
        ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
    format!("/api/v1/namespaces/{namespace}/pods/{name}")
}

fn predicted_result(report: &Value) -> SchedulingResult {
    match report["summary"].as_str() {
        Some(message) => Err(message.to_owned()),
        None => {
            Ok(column(&report["feasible"], "").into_iter().map(String::from).sorted().collect())
        }
    }
}

#[test]
#[ignore = "needs a control plane; use tests/run"]
fn explain_agrees_with_the_scheduler() {
    let extender = RecordingExtender::start();
    let cluster = LocalCluster::with(&[], &extender.configuration);
    let runtime_class = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: heavy}, handler: vm, overhead: {podFixed: {cpu: 900m, memory: 1Gi}}, scheduling: {tolerations: [{key: t2, operator: Exists}]}}";
    cluster.admin().create(&yaml(runtime_class)).ok();
    for (name, tier) in NAMESPACES {
        cluster.tenant(name, json!({"tier": tier}));
    }
    let fixture = Fixture { api: Api::of(&cluster, "admin"), extender, dir: WorkDir::new() };
    storage::create(&cluster, &fixture.api);
    let (mut passed, mut failed, mut unschedulable, mut asked_again) =
        (BTreeMap::new(), BTreeMap::new(), 0, 0);
    let clusters = case_count(600).div_ceil(PODS_PER_CLUSTER);
    for seed in 0..clusters {
        let mut generator = Generator(Rng::with_seed(seed as u64));
        fixture.build_cluster(&mut generator);
        let pods = (0..PODS_PER_CLUSTER).map(|_| generator.pod(4)).collect_vec();
        let reports = pods
            .iter()
            .map(|pod| {
                fixture.dir.feed("explain --snapshot cluster.json -o json -f -", pod).report()
            })
            .collect_vec();
        for ((pod, report), mut actual) in
            pods.iter().zip(&reports).zip(fixture.actual_results(&pods))
        {
            // The scheduler's cache may have been stale, so ask again. A real mismatch persists.
            if actual != predicted_result(report) {
                actual = fixture.actual_results(std::slice::from_ref(pod)).remove(0);
                asked_again += 1;
            }
            assert_eq!(predicted_result(report), actual, "seed {seed}: {pod}\n{report:#}");
            unschedulable += usize::from(actual.is_err());
            let (pod_json, reasons) = (pod.to_string(), column(&report["rejected"], "/reason"));
            for (reason, field) in FILTERS {
                *passed.entry(reason).or_insert(0) +=
                    usize::from(actual.is_ok() && pod_json.contains(field));
                *failed.entry(reason).or_insert(0) +=
                    usize::from(reasons.iter().any(|given| given.contains(reason)));
            }
        }
    }
    println!(
        "{} cases, {unschedulable} with no node, {asked_again} asked again\npassed: {passed:?}\nfailed: {failed:?}",
        clusters * PODS_PER_CLUSTER
    );
    assert!(
        passed.values().chain(failed.values()).chain([&unschedulable]).all(|count| *count >= 3),
        "{passed:?} {failed:?}"
    );
}
