//! A running server: reloads, draining, floods, metrics and logs.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::{fs, thread};

use poolguard::server::tls::development_pair;
use tempfile::TempDir;

use super::bad_input::padded_to;
use super::{RawClient, message};
use crate::support::objects::*;
use crate::support::process::{Server, agent, tls_trusting};
use crate::support::{assert_mentions, policy_text, until, yaml};

/// A review of a pod that tolerates the control plane's taint, which the built-in policy denies.
fn trespassing_review() -> String {
    review("shop", &pod(&[TOLERATE_ALL, "containers: [{name: main, image: private-image}]"]), None)
        .to_string()
}

#[test]
fn a_policy_file_is_reloaded_and_a_bad_one_changes_nothing() {
    let server = Server::start(Some(&policy_text("")), &[]);
    let file = server.folder.path().join("policy.yaml");
    fs::write(&file, policy_text("mode: Lenient")).unwrap();
    assert_mentions(&server.log_line("policy refused"), &["policy.yaml:3:7"]);
    assert_eq!((server.metric("policy_valid"), server.metric("policy_errors_total")), (0.0, 1.0));
    assert_mentions(
        message(&server.post("/validate", trespassing_review()).1),
        &["control-plane nodes"],
    );

    fs::write(&file, policy_text("mode: Warn")).unwrap();
    until("the reload", || server.post("/validate", trespassing_review()).1["allowed"] == true);
    assert_eq!(server.metric("policy_valid"), 1.0);
}

#[test]
fn a_renewed_certificate_is_served_and_a_torn_one_is_not() {
    let folder = TempDir::new().unwrap();
    let path = |name: &str| folder.path().join(name);
    // How the kubelet updates a mounted Secret.
    let swap_to = |version| {
        symlink(version, path("next")).unwrap();
        fs::rename(path("next"), path("..data")).unwrap();
    };
    let [old, ..] = ["old", "new", "torn"].map(|version| development_pair(&path(version)).unwrap());
    fs::copy(old.key, path("torn/tls.key")).unwrap();
    swap_to("old");
    let server = Server::start(
        None,
        &[
            &format!("--tls-cert={}", path("..data/tls.crt").display()),
            &format!("--tls-key={}", path("..data/tls.key").display()),
        ],
    );
    let serves = |version: &str| {
        server
            .post_with(
                &agent(tls_trusting(&[&path(version).join("ca.crt")]).build()),
                "/validate",
                trespassing_review(),
            )
            .is_ok()
    };

    swap_to("torn");
    assert_mentions(&server.log_line("keeping the last good one"), &["the key does not fit"]);
    assert!(serves("old") && server.metric("certificate_errors_total") == 1.0);
    swap_to("new");
    until("the new certificate", || serves("new"));
}

#[test]
fn sigterm_keeps_it_answering_and_tells_each_client_to_leave() {
    let mut server = Server::start(None, &["--drain-seconds=3"]);
    let (mut kept_alive, mut unfinished) = (server.connect(), server.connect());
    assert!(!kept_alive.validate(&trespassing_review()).contains("connection: close"));
    let body = trespassing_review();
    write!(
        unfinished,
        "POST /validate HTTP/1.1\r\ncontent-length: {}\r\n\r\n{}",
        body.len(),
        &body[..9]
    )
    .unwrap();

    server.terminate();
    until("the drain", || server.probe("/readyz").0 == 503);
    for answer in [kept_alive.validate(&body), server.connect().validate(&body)] {
        assert_mentions(&answer, &["200 OK", "connection: close"]);
    }
    until("the port to close", || TcpStream::connect(&server.address).is_err());
    unfinished.write_all(&body.as_bytes()[9..]).unwrap();
    assert_mentions(&unfinished.read_response(), &["control-plane nodes"]);
    assert!(server.process.wait().unwrap().success());
}

#[test]
fn a_flood_of_connections_cuts_neither_a_working_one_nor_a_new_one() {
    let server = Server::start(None, &[]);
    let mut working = server.connect();
    assert_mentions(&working.validate(&trespassing_review()), &["200 OK"]);
    let mut flood: Vec<_> =
        (0..850).map(|_| TcpStream::connect(&server.address).unwrap()).collect();
    until("the shedding", || server.metric("connections_shed_total") > 0.0);
    assert_eq!(flood[0].read(&mut [0]).unwrap_or_default(), 0, "the oldest is closed");
    assert_mentions(&working.validate(&trespassing_review()), &["200 OK"]);
    assert_mentions(&server.connect().validate(&trespassing_review()), &["200 OK"]);
}

#[test]
fn memory_stays_under_the_charts_limit_when_200_clients_send_8_mebibytes() {
    let server = Server::start(None, &[]);
    let blank = padded_to(8 << 20);
    // Resource names are what takes the most memory for each byte sent.
    let names = itertools::join((0..25_000).map(|number| format!("\"{number:x}\":0")), ",");
    let containers = vec![format!("{{\"resources\":{{\"limits\":{{{names}}}}}}}"); 36].join(",");
    let dense = padded_to(300)
        .replace("\"spec\":{}", &format!("\"spec\":{{\"containers\":[{containers}]}}"));
    thread::scope(|scope| {
        for body in [&dense; 4].into_iter().chain([&blank; 196]) {
            let mut client = server.connect();
            // On a slow machine, the last in the queue are told to try again.
            scope.spawn(move || {
                client.try_validate(body).inspect(|answer| {
                    assert!(
                        answer.contains("\"allowed\":true") || answer.contains("no room"),
                        "{answer}"
                    )
                })
            });
        }
        assert_mentions(
            message(&server.post("/validate", trespassing_review()).1),
            &["control-plane nodes"],
        );
    });
    let status = fs::read_to_string(format!("/proc/{}/status", server.process.id())).unwrap();
    let peak: u64 =
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    let limit =
        yaml(include_str!("../../manifests/chart/values.yaml"))["resources"]["limits"]["memory"]
            .take();
    assert!(
        peak < limit.as_str().unwrap().trim_end_matches("Mi").parse::<u64>().unwrap() << 10,
        "{peak} KiB"
    );
    assert!(
        server.metric("decisions_total{webhook=\"validate\",outcome=\"passed\",pool=\"\"}") >= 20.0
    );
}

#[test]
fn each_decision_is_counted_annotated_and_logged_without_the_pod() {
    let server = Server::start(None, &[]);
    let (_, denial) = server.post("/validate", trespassing_review());
    server.post("/mutate", review("shop", &pod(&[ONE_GPU]), None).to_string());
    server.post("/mutate", "junk");
    for labels in [
        r#"webhook="validate",outcome="denied",pool="controlPlane""#,
        r#"webhook="mutate",outcome="routed",pool="nvidia-gpu""#,
        r#"webhook="mutate",outcome="refused",pool="""#,
    ] {
        assert_eq!(server.metric(&format!("decisions_total{{{labels}}}")), 1.0, "{labels}");
    }
    assert_eq!(server.metric("review_duration_seconds_count{webhook=\"mutate\"}"), 2.0);
    assert_mentions(
        denial["auditAnnotations"]["denied"].as_str().unwrap(),
        &["control-plane nodes"],
    );
    server.log_line("review refused");
    assert_eq!(server.log().matches(" decision ").count(), 2);
    assert!(
        !server.log().contains("private-image") && !server.probe("/metrics").1.contains("shop")
    );
}
