//! Nothing that one client or reader does holds up the others.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use itertools::Itertools;
use rustls::{ClientConnection, StreamOwned};
use serde_json::json;

use super::bad_input::padded_to;
use super::{RawClient, message};
use crate::support::in_process::InProcessWebhook;
use crate::support::objects::*;
use crate::support::process::{Server, agent, poolguard, tls_trusting};
use crate::support::{assert_mentions, eventually, policy_text};

#[test]
fn stalled_uploads_give_up_their_memory_to_a_review_that_waits() {
    let server = Server::start(None, &[]);
    let body = padded_to(1 << 20);
    let stall = |_| {
        let mut connection = server.connect();
        write!(
            connection,
            "POST /validate HTTP/1.1\r\ncontent-length: {}\r\n\r\n{}",
            body.len(),
            &body[..70_000]
        )
        .unwrap();
        connection
    };
    let mut stalled: Vec<_> = (0..33).map(stall).collect();
    for size in [100_000, 1 << 20] {
        assert_eq!(server.post("/validate", padded_to(size)).1["allowed"], true);
    }
    // Once nobody waits, an upload may take its time.
    let mut last = stall(33);
    std::thread::sleep(std::time::Duration::from_millis(600));
    let answer_so_far = |connection: &mut StreamOwned<ClientConnection, TcpStream>| {
        connection.sock.set_nonblocking(true).unwrap();
        let mut answer = Vec::new();
        connection.read_to_end(&mut answer).ok();
        String::from_utf8(answer).unwrap()
    };
    assert_mentions(&stalled.iter_mut().map(answer_so_far).collect::<String>(), &["no room"]);
    drop(stalled);
    last.write_all(&body.as_bytes()[70_000..]).unwrap();
    assert_mentions(&last.read_response(), &[r#""allowed":true"#]);
}

#[test]
fn with_nobody_reading_its_log_it_drops_lines_and_still_stops_on_sigterm() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = poolguard(folder.path());
    command.args([
        "serve",
        "--listen=127.0.0.1:0",
        "--admin-listen=127.0.0.1:0",
        "--drain-seconds=0",
    ]);
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut log = BufReader::new(process.stderr.take().unwrap()).lines();
    let listening =
        log.find_map(|line| line.ok().filter(|line| line.contains("listening"))).unwrap();
    let (address, admin) = listening
        .split([' ', '='])
        .filter(|word| word.starts_with("127.0.0.1:"))
        .collect_tuple()
        .unwrap();

    let client = agent(tls_trusting(&[&folder.path().join("certs/ca.crt")]).build());
    let toleration = json!({"key": CONTROL_PLANE, "value": "v".repeat(300)});
    let mut denied = pod(&[]);
    denied["spec"]["tolerations"] = json!([toleration, toleration, toleration, toleration]);
    let body = review(&"n".repeat(300), &denied, None).to_string();
    let dropped_some = (0..100).any(|_| {
        for _ in 0..100 {
            let answer = client
                .post(format!("https://{address}/validate"))
                .send(&body)
                .unwrap()
                .into_body()
                .read_to_string();
            assert_mentions(&answer.unwrap(), &["control-plane nodes"]);
        }
        let metrics = client
            .get(format!("http://{admin}/metrics"))
            .call()
            .unwrap()
            .into_body()
            .read_to_string()
            .unwrap();
        metrics.contains("log_lines_dropped_total ")
            && !metrics.contains("log_lines_dropped_total 0\n")
    });
    drop(client);
    Command::new("sh").args(["-c", "kill $0", &process.id().to_string()]).status().unwrap();
    assert!(eventually("the exit", || process.try_wait().unwrap()).success());
    assert!(dropped_some);
}

#[test]
fn a_policy_that_enforces_nothing_admits_what_it_cannot_judge() {
    let malformed = padded_to(300).replace(r#""spec":{}"#, r#""spec":[]"#);
    for (mode, told) in [("Audit", "/auditAnnotations/audited"), ("Warn", "/warnings/0")] {
        let server = Server::start(Some(&policy_text(&format!("mode: {mode}"))), &[]);
        for (body, cause) in
            [(&padded_to(9 << 20), "limit of 8 MiB"), (&malformed, "expected an object")]
        {
            let (_, response) = server.post("/validate", body);
            assert_eq!(response["allowed"], true);
            assert_mentions(
                response.pointer(told).unwrap().as_str().unwrap(),
                &["Would be refused", cause],
            );
        }
    }
}

/// Each pool has a taint of its own, and the settings in `more`.
fn many_pools(count: usize, more: &str) -> String {
    let pool = |n| {
        format!(
            "- {{name: p{n}, nodes: {{matchLabels: {{p{n}: 'y'}}}}, taints: ['p{n}:NoSchedule'], {more}}}\n"
        )
    };
    policy_text(&format!("pools:\n{}", (0..count).map(pool).collect::<String>()))
}

#[test]
fn a_pod_that_takes_too_many_steps_is_denied_and_a_large_honest_one_is_not() {
    // One label key for all is the most work, since each fence must be compared with the others.
    let pool = |n| {
        format!(
            "- {{name: p{n}, nodes: {{matchLabels: {{p1: p{n}}}}}, taints: ['p{n}:NoSchedule'], onTrespass: Fence}}\n"
        )
    };
    let policy = format!(
        "controlPlane: {{enabled: false}}\npools:\n{}",
        (0..1_000).map(pool).collect::<String>()
    );
    InProcessWebhook::new(&policy).create("shop", &pod(&[TOLERATE_ALL])).admitted();

    let (server, tolerating) =
        (Server::start(Some(&policy_text(&policy)), &[]), pod(&[&tolerate("p1")]));
    let requirement = |n| json!({"key": "p1", "operator": "NotIn", "values": [format!("v{n}")]});
    let listed = json!({"key": "p1", "operator": "In", "values": Vec::from_iter((0..5_000).map(|n| format!("v{n}")))});
    let expressions: Vec<_> = [listed].into_iter().chain((0..5_000).map(requirement)).collect();
    let mut costly = tolerating;
    costly["spec"]["affinity"] = json!({"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}});
    let (_, response) = server.post("/validate", review("shop", &costly, None).to_string());
    assert_mentions(message(&response), &["over poolguard's limit", "comparisons"]);
}

#[test]
fn a_denial_and_its_warnings_stay_short_under_2000_pools() {
    let keyed = |n| json!({"key": format!("p{n}"), "operator": "Exists"});
    let mut many = pod(&[]);
    many["spec"]["tolerations"] = (0..200).map(keyed).collect();
    let answer =
        |server: &Server, pod| server.post("/validate", review("shop", pod, None).to_string()).1;

    let (server, tolerates_all) =
        (Server::start(Some(&many_pools(2_000, "")), &[]), pod(&[TOLERATE_ALL]));
    let response = answer(&server, &tolerates_all);
    assert_eq!(message(&response).lines().count(), 1);
    assert_mentions(message(&response), &["control-plane nodes", "\"p3\" and 1996 more"]);
    let response = answer(&server, &many);
    assert!(message(&response).len() < 4_000);
    assert_mentions(message(&response), &["spec.tolerations[0]", "Left out for length"]);

    let response = answer(&Server::start(Some(&many_pools(2_000, "mode: Warn")), &[]), &many);
    let lengths = response["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(|warning| warning.as_str().unwrap().len());
    assert!(lengths.clone().all(|length| length < 256) && lengths.sum::<usize>() < 4_096);
    assert_mentions(response["warnings"][0].as_str().unwrap(), &["Would be denied"]);
}
