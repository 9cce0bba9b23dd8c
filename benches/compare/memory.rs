//! Peak resident memory: under load, and while it lists and watches a large cluster.

use serde_json::json;

use crate::inputs::{self, GPU, LARGE, PATCHED};
use crate::process::mebibytes;
use crate::support::command::namespace;
use crate::support::local_cluster::LocalCluster;
use crate::support::process::Server;
use crate::{in_parallel, load, print_table_header};

const NODES: usize = 5_000;
const NAMESPACES: usize = 10_000;

pub fn run() {
    print_table_header(&["Server", "Peak, MiB", "Not backed by a file, MiB"]);
    let report = |name: &str, server: &Server, review, count| {
        let request = load::request("/mutate", review);
        load::flood(
            &server.address,
            &server.certificate_file("ca.crt"),
            &request,
            PATCHED,
            |answered| answered < count,
        );
        let [peak, own] =
            ["VmHWM", "RssAnon"].map(|field| mebibytes(&server.process, field).unwrap());
        println!("| {name} | {peak:.1} | {own:.1} |");
    };
    let policy = inputs::policy(2);
    report("No cluster, 9 KB reviews", &Server::start(Some(&policy), &[]), GPU, 100_000);
    report("No cluster, 135 KB reviews", &Server::start(Some(&policy), &[]), LARGE, 10_000);

    let cluster = LocalCluster::start();
    in_parallel(&cluster, NODES, |api, n| {
        drop(api.must("POST", "/api/v1/nodes", &inputs::node(n)))
    });
    in_parallel(&cluster, NAMESPACES, |api, n| {
        let labels = json!({"team": format!("t{}", n % 300), "pod-security.kubernetes.io/enforce": "restricted"});
        api.must("POST", "/api/v1/namespaces", &namespace(&format!("space-{n}"), labels));
    });
    let server =
        Server::start(Some(&policy), &["--kubeconfig", cluster.kubeconfig.to_str().unwrap()]);
    server.wait_until_ready();
    report("Watching 5,000 nodes and 10,000 namespaces, 9 KB reviews", &server, GPU, 100_000);
}
