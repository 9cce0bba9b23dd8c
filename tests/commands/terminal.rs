//! Pipes, colours, and the escaping of names that hold control characters or shell syntax.

use std::os::unix::fs::symlink;
use std::process::{Command, Stdio};

use super::CONTROL_PLANE_NODE;
use crate::support::assert_mentions;
use crate::support::command::{WorkDir, host, owned_by, running};
use crate::support::local_cluster::CommandOutput;
use crate::support::objects::{TOLERATE_ALL, named, pod};
use crate::support::process::poolguard;

#[test]
fn colour_is_for_terminals_and_yields_to_no_color() {
    let dir = WorkDir::new();
    let is_coloured = |variables: &[&str]| {
        let mut command = poolguard(dir.0.path());
        command.args(["check", "-"]).envs(variables.iter().map(|name| (name, "1")));
        CommandOutput::of(&mut command, &pod(&[]).to_string()).ok().contains('\x1b')
    };
    assert_eq!(
        [&[][..], &["CLICOLOR_FORCE"], &["CLICOLOR_FORCE", "NO_COLOR"]].map(is_coloured),
        [false, true, false]
    );
}

#[test]
fn a_closed_pipe_is_no_error_and_keeps_the_exit_code() {
    let dir = WorkDir::new().with("app.json", pod(&[TOLERATE_ALL]).to_string());
    for (arguments, code) in
        [(&["check", "app.json"][..], 1), (&["completions", "bash"], 0), (&["schema"], 0)]
    {
        let (_, closed) = std::io::pipe().unwrap();
        let output = poolguard(dir.0.path())
            .args(arguments)
            .stdout(closed)
            .stderr(Stdio::piped())
            .output()
            .unwrap();
        assert_eq!(
            (output.status.code(), &*output.stderr),
            (Some(code), &b""[..]),
            "{arguments:?}"
        );
    }
}

#[test]
fn names_cannot_act_on_the_terminal_or_the_shell() {
    let shown = WorkDir::new().feed("check -", named("a\x1b[2J\nb\u{202e}", pod(&[]))).ok();
    assert_mentions(&shown, &[r"a\u{1b}[2J\nb\u{202e}"]);
    let replica = owned_by("ReplicaSet", "web", running("shop/$(reboot) cp", &[]));
    let dir = WorkDir::new().with_snapshot(&[host(CONTROL_PLANE_NODE), host("worker"), replica]);
    assert_mentions(
        &dir.run("audit --snapshot cluster.json").exits(1),
        &["kubectl delete pod --namespace shop '$(reboot)'"],
    );
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert_mentions(
            &WorkDir::new().run(&format!("completions {shell}")).ok(),
            &["audit", "snapshot"],
        );
    }
}

#[test]
fn a_cluster_that_cannot_be_found_or_reached_takes_one_line() {
    let config = "{current-context: a, contexts: [{name: a, context: {cluster: a}}], clusters: [{name: a, cluster: {server: 'http://127.0.0.1:1'}}]}";
    let dir = WorkDir::new().with("config", config);
    dir.run("audit --kubeconfig config")
        .failed(&["cannot list nodes in the cluster at 127.0.0.1:1", "refused"]);
    dir.run("init --kubeconfig config --context b")
        .failed(&["cannot use the kubeconfig config", "b"]);
    CommandOutput::of(poolguard(dir.0.path()).arg("audit").env("HOME", dir.0.path()), "")
        .failed(&["found no cluster", "--snapshot"]);
}

#[test]
#[ignore = "needs kubectl; use tests/run"]
fn kubectl_runs_it_as_a_plugin() {
    let dir = WorkDir::new();
    symlink(env!("CARGO_BIN_EXE_poolguard"), dir.0.path().join("kubectl-poolguard")).unwrap();
    let path = format!("{}:{}", dir.0.path().display(), std::env::var("PATH").unwrap());
    let kubectl = |arguments: &[&str], input: &str| {
        CommandOutput::of(
            Command::new("kubectl").env("PATH", &path).arg("poolguard").args(arguments),
            input,
        )
    };
    assert_mentions(&kubectl(&["--help"], "").ok(), &["Usage: kubectl poolguard"]);
    assert_mentions(
        &kubectl(&["check", "-"], &pod(&[TOLERATE_ALL]).to_string()).exits(1),
        &["onto control-plane nodes"],
    );
}
