//! A pool for each value of a label: CPU per review and memory with two teams, and with 5,000.

use serde_json::json;

use crate::inputs::{self, ALLOWED, DENIED, PATCHED, PLAIN};
use crate::process::{mebibytes, on_cores};
use crate::reviews::cpu_per_review;
use crate::support::api::Api;
use crate::support::command::{host, namespace};
use crate::support::local_cluster::LocalCluster;
use crate::support::objects::REQUIRED;
use crate::support::policy_text;
use crate::support::process::Server;
use crate::{in_parallel, median, print_table_header};

const TEAMS: usize = 5_000;
const ROUNDS: usize = 5;
const POLICY: &str = "pools: [{name: team, perNamespaceLabel: team, nodes: {matchLabels: {team: $(value)}}, taints: ['dedicated=$(value):NoSchedule']}]";

pub fn run() {
    let clusters = [2, TEAMS].map(|teams| {
        let cluster = LocalCluster::start();
        in_parallel(&cluster, teams, add_team);
        cluster
    });
    let servers = clusters.each_ref().map(|cluster| {
        let flags = ["--kubeconfig", cluster.kubeconfig.to_str().unwrap()];
        let server = on_cores("0", || Server::start(Some(&policy_text(POLICY)), &flags));
        server.wait_until_ready();
        server
    });
    let of_team = |toleration: Option<serde_json::Value>| {
        inputs::edited(PLAIN, |request| {
            request["namespace"] = "team-1".into();
            request["object"]["metadata"]["namespace"] = "team-1".into();
            let (spec, Some(toleration)) = (&mut request["object"]["spec"], toleration) else {
                return;
            };
            let own = json!({"key": "dedicated", "value": "t1", "effect": "NoSchedule"});
            spec["tolerations"].as_array_mut().unwrap().extend([own, toleration]);
            spec["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "team", "operator": "In", "values": ["t1"]}]}]});
        })
    };
    let outsider = inputs::edited(PLAIN, |request| {
        request["namespace"] = "default".into();
        request["object"]["metadata"]["namespace"] = "default".into();
        request["object"]["spec"]["tolerations"] =
            json!([{"key": "dedicated", "operator": "Exists"}]);
    });
    print_table_header(&["Review", "Path", "2 teams, µs", "5,000 teams, µs", "Ratio"]);
    for (name, path, body, expected) in [
        ("A team's pod, patch", "/mutate", of_team(None), PATCHED),
        ("A team's pod, pass", "/validate", of_team(Some(json!({"key": "other"}))), ALLOWED),
        ("An outsider that tolerates every team, denial", "/validate", outsider, DENIED),
    ] {
        let cost = |server: &Server| {
            let ca_file = server.certificate_file("ca.crt");
            cpu_per_review(&server.process, &server.address, &ca_file, path, &body, expected)
        };
        let rounds: Vec<_> =
            on_cores("1", || (0..ROUNDS).map(|_| servers.each_ref().map(cost)).collect());
        let [few, many] =
            [0, 1].map(|index| median(rounds.iter().map(|round| round[index]).collect()));
        println!("| {name} | `{path}` | {few:.1} | {many:.1} | {:.2} |", many / few);
    }
    let [few, many] = servers.map(|server| mebibytes(&server.process, "VmHWM").unwrap());
    println!("\nPeak memory is {few:.0} and {many:.0} MiB.");
}

fn add_team(api: &Api, n: usize) {
    let labels = json!({"team": format!("t{n}")});
    api.must("POST", "/api/v1/namespaces", &namespace(&format!("team-{n}"), labels));
    api.must(
        "POST",
        "/api/v1/nodes",
        &host(&format!("node-{n} team=t{n} dedicated=t{n}:NoSchedule")),
    );
}
