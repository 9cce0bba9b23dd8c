//! The controller, on a real API server that holds 5,000 nodes and 150,000 pods.

use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::process::{cpu_microseconds, mebibytes};
use crate::support::api::Api;
use crate::support::command::{namespace, within};
use crate::support::local_cluster::LocalCluster;
use crate::support::objects::{named, pod};
use crate::support::process::Server;
use crate::{in_parallel, inputs, print_table_header};

const NODES: usize = 5_000;
const PENDING: usize = 500;
const PERIOD: Duration = Duration::from_secs(60);
const CHANGES_A_SECOND: u32 = 50;

pub fn run() {
    // With no controller manager, the pods keep the owners that they are given.
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/control-plane"));
    script
        .env("API_SERVER_ONLY", "1")
        .arg("--disable-admission-plugins=ServiceAccount,NamespaceLifecycle");
    let cluster = LocalCluster::from_script(&mut script);
    let (api, count) = (Api::of(&cluster, "admin"), fill(&cluster));

    let start = Instant::now();
    let arguments = ["controller", "--kubeconfig", cluster.kubeconfig.to_str().unwrap()];
    let controller = Server::run(Some(&inputs::policy(2)), &arguments, &[]);
    let await_metric = |series: &str, is_reached: &dyn Fn(f64) -> bool| {
        while !is_reached(controller.metric(series)) {
            assert!(start.elapsed() < 20 * PERIOD, "{}", controller.log());
            std::thread::sleep(Duration::from_millis(200));
        }
    };
    await_metric("pool_nodes{pool=\"gpu\"}", &|nodes| nodes > 0.0);
    println!(
        "{count} objects. The first audit came after {:.0} s.\n",
        start.elapsed().as_secs_f64()
    );
    await_metric("event_writes_total{outcome=\"done\"}", &|writes| writes >= PENDING as f64);

    print_table_header(&[
        "Cluster",
        "Requests a minute",
        "Of one core",
        "One audit, s",
        "Peak, MiB",
    ]);
    let measure = |name: &str, work: &dyn Fn() -> f64| {
        let (requests, cpu, start) =
            (requests_served(&cluster), cpu_microseconds(&controller.process), Instant::now());
        let own_requests = work();
        let seconds = start.elapsed().as_secs_f64();
        println!(
            "| {name} | {:.0} | {:.0}% | {:.1} | {:.0} |",
            (requests_served(&cluster) - requests - own_requests) * 60.0 / seconds,
            (cpu_microseconds(&controller.process) - cpu) / seconds / 1e4,
            controller.metric("audit_duration_seconds"),
            mebibytes(&controller.process, "VmHWM").unwrap()
        );
    };
    measure("At rest", &|| {
        std::thread::sleep(PERIOD);
        0.0
    });
    measure(&format!("{CHANGES_A_SECOND} pods change a second"), &|| {
        let (start, changes) = (Instant::now(), 2 * CHANGES_A_SECOND * 60);
        for n in 0..changes {
            let path = format!("/api/v1/namespaces/space-{}/pods/app-{n}-5d9c-0", n / 15);
            api.must("PATCH", &path, &json!({"metadata": {"labels": {"changed": "true"}}}));
            std::thread::sleep(
                (Duration::from_secs(1) * n / CHANGES_A_SECOND).saturating_sub(start.elapsed()),
            );
        }
        changes.into()
    });

    let series = "pool_misplaced_pods{pool=\"gpu\"}";
    let (before, changed) = (controller.metric(series), Instant::now());
    create(&api, &within("space-0", pod(&["nodeName: node-3"])));
    await_metric(series, &|misplaced| misplaced > before);
    println!("\nA misplaced pod showed after {:.0} s.", changed.elapsed().as_secs_f64());
}

/// Returns how many objects it made.
fn fill(cluster: &LocalCluster) -> usize {
    let namespaces =
        (0..NODES * 27 / 150).map(|n| format!("space-{n}")).chain(["monitoring".into()]);
    let objects =
        || namespaces.clone().map(|name| namespace(&name, json!({}))).chain(inputs::cluster(NODES));
    let (count, remaining) = (objects().count(), Mutex::new(objects()));
    in_parallel(cluster, count, |api, _| {
        let object = remaining.lock().unwrap().next().unwrap();
        create(api, &object);
    });
    in_parallel(cluster, PENDING, |api, n| {
        let (name, namespace) = (format!("pending-{n}"), format!("space-{}", n % 100));
        create(api, &within(&namespace, named(&name, pod(&["nodeSelector: {team: t1}"]))));
        let condition =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
        api.must(
            "PATCH",
            &format!("/api/v1/namespaces/{namespace}/pods/{name}/status"),
            &json!({"status": {"conditions": [condition]}}),
        );
    });
    count + PENDING
}

fn create(api: &Api, object: &Value) {
    let mut object = object.clone();
    if let Some(owner) = object.pointer_mut("/metadata/ownerReferences/0") {
        json_patch::merge(owner, &json!({"apiVersion": "apps/v1", "uid": "unknown"}));
    }
    let root = if object["apiVersion"] == "v1" { "/api/v1" } else { "/apis/apps/v1" };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}"));
    let plural = object["kind"].as_str().unwrap().to_lowercase() + "s";
    api.must("POST", &format!("{root}{}/{plural}", scope.unwrap_or_default()), &object);
}

/// By the API server's own count, which includes the few that it sends to itself.
fn requests_served(cluster: &LocalCluster) -> f64 {
    let metrics = cluster.admin().run("get --raw /metrics").ok();
    let counts = metrics.lines().filter(|line| line.starts_with("apiserver_request_total{"));
    counts.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
}
