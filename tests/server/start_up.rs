//! What the server does at start-up with its flags and files, good and bad.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use poolguard::server::tls::development_pair;
use tempfile::TempDir;

use super::message;
use crate::support::objects::*;
use crate::support::process::{Server, poolguard};
use crate::support::{assert_mentions, policy_text};

/// Runs `serve`, which must exit with status 2, and returns what it wrote to stderr.
fn start_up_error(folder: &Path, flags: &[&str]) -> String {
    let output = poolguard(folder).arg("serve").args(flags).output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(2), &[][..]));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_bad_policy_stops_start_up_with_file_line_cause_and_fix() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("mine.yaml"), policy_text("controlPlane:\n  taints: [a=b]\n"))
        .unwrap();
    assert_mentions(
        &start_up_error(folder.path(), &["--policy", "mine.yaml"]),
        &["mine.yaml:4:12:", "has no effect", "Write it as"],
    );
    assert_mentions(
        &start_up_error(folder.path(), &["--policy", "absent.yaml"]),
        &["absent.yaml", "No such file"],
    );
}

#[test]
fn a_bad_certificate_kubeconfig_or_address_is_named() {
    let folder = TempDir::new().unwrap();
    for name in ["a", "b"] {
        development_pair(&folder.path().join(name)).unwrap();
    }
    let taken = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    for (flags, cause) in [
        (
            &["--tls-cert", "a/tls.key", "--tls-key", "a/tls.key"][..],
            "a/tls.key: there is no PEM certificate",
        ),
        (
            &["--tls-cert", "a/tls.crt", "--tls-key", "b/tls.key"],
            "cannot serve a/tls.crt with b/tls.key",
        ),
        (&["--kubeconfig", "absent"], "cannot use the kubeconfig absent"),
        (
            &["--listen", &taken.local_addr().unwrap().to_string()],
            "choose another address with --listen",
        ),
    ] {
        assert_mentions(&start_up_error(folder.path(), flags), &[cause]);
    }
}

#[test]
fn the_development_key_is_private_and_never_replaced() {
    let folder = TempDir::new().unwrap();
    let files = development_pair(folder.path()).unwrap();
    let key = fs::read(&files.key).unwrap();
    assert_eq!(fs::metadata(&files.key).unwrap().permissions().mode() & 0o777, 0o600);
    fs::remove_file(&files.certificate).unwrap();
    development_pair(folder.path()).unwrap();
    assert_eq!(fs::read(&files.key).unwrap(), key);
}

#[test]
fn poolguards_own_namespace_is_exempt() {
    let server = Server::start(None, &["--namespace", "guard"]);
    let allowed_in = |namespace| {
        server.post("/validate", review(namespace, &pod(&[TOLERATE_ALL]), None).to_string()).1["allowed"].take()
    };
    assert_eq!([allowed_in("guard"), allowed_in("default")], [true, false]);
}

#[test]
fn with_its_cluster_out_of_reach_it_is_not_ready_and_says_which_fact_it_lacks() {
    // A socket that takes connections and never answers.
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let kubeconfig = tempfile::NamedTempFile::new().unwrap();
    let text = format!(
        "{{current-context: a, contexts: [{{name: a, context: {{cluster: a}}}}], clusters: [{{name: a, cluster: {{server: 'http://{}'}}}}]}}",
        silent.local_addr().unwrap()
    );
    fs::write(&kubeconfig, text).unwrap();
    let server = Server::start(None, &["--kubeconfig", kubeconfig.path().to_str().unwrap()]);
    assert_eq!((server.probe("/healthz").0, server.probe("/readyz").0), (200, 503));

    let answer =
        |fields| server.post("/validate", review("shop", &pod(fields), None).to_string()).1;
    assert_eq!(answer(&[])["allowed"], true);
    assert_mentions(
        message(&answer(&["nodeName: worker"])),
        &["node \"worker\", which could not be read"],
    );
}
