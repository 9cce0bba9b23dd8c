//! Against a live cluster, the commands use the installed policy unless they are given another.

use serde_json::json;

use super::{CONFIGURATIONS, Installation, POOLS};
use crate::support::assert_mentions;
use crate::support::command::{WorkDir, column, running};
use crate::support::objects::{ONE_GPU, pod, tolerate};

#[test]
#[ignore = "needs a control plane"]
fn commands_use_the_installed_policy() {
    let (install, dir) = (Installation::prepare(), WorkDir::with_policy(""));
    install
        .cluster
        .admin()
        .create(&running("default/squatter payments-1", &[&tolerate("dedicated")]))
        .ok();
    let audit =
        |cluster, flags: &str| dir.ask(cluster, &format!("audit -o json {flags}"), "").report();
    let is_found =
        |report: &serde_json::Value| column(&report["findings"], "/kind").contains(&"misplaced");
    let before = dir.ask(&install.cluster, "audit", "").stdout;
    assert_mentions(&before, &["Policy: the built-in one, since poolguard is not installed."]);

    let install = install.install(POOLS);
    let (cluster, _replicas) = (&install.cluster, install.start(1));
    let report = audit(cluster, "");
    assert!(is_found(&report), "{report:#}");
    assert_eq!(
        report["policy"],
        json!({"source": "installed", "namespace": "poolguard", "isSwitchedOff": false})
    );
    assert!(!is_found(&audit(cluster, "--policy policy.yaml")));
    let explained = dir.ask(cluster, "explain -f -", pod(&[ONE_GPU])).exits(0);
    assert_mentions(
        &explained,
        &["routed to gpu", "Fits 1 node: gpu-1", "ConfigMap poolguard/poolguard"],
    );
    let previewed = dir.ask(cluster, "preview taint worker-1 a:NoSchedule", "").stdout;
    assert_mentions(&previewed, &["Policy: the installed one"]);

    // The built-in policy must not give an all-clear to someone who cannot read the real one.
    cluster.admin().run("create clusterrole lister --verb list --resource nodes,namespaces,pods,deployments,replicasets,statefulsets,daemonsets,jobs,cronjobs,replicationcontrollers,runtimeclasses").ok();
    cluster.admin().run("create clusterrolebinding lister --clusterrole lister --user tenant").ok();
    dir.ask(cluster, "audit --context tenant", "").failed(&[
        "ConfigMap poolguard/poolguard",
        "forbidden",
        "--policy",
    ]);

    install.admin().run(&format!("delete {CONFIGURATIONS}")).ok();
    assert!(is_found(&audit(cluster, "")));
    let explained = dir.ask(cluster, "explain -f -", pod(&[&tolerate("dedicated")])).exits(0);
    assert_mentions(&explained, &["Policy: none, since poolguard is switched off."]);
}
