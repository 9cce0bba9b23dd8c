//! A million mixed reviews while the policy and the certificate keep changing.

use std::collections::HashSet;
use std::fs;

use poolguard::server::tls::development_pair;

use crate::inputs::{self, ALLOWED, DENIED, GPU, LARGE, PATCHED, PLAIN};
use crate::load::{self, CONNECTIONS, HttpsConnection};
use crate::process::mebibytes;
use crate::support::command::WorkDir;
use crate::support::process::Server;

const REVIEWS: usize = 1_000_000;
/// The server looks at its files every half second or so.
const REVIEWS_PER_CHANGE: usize = 20_000;
const UID: &str = "uid-00000000";

/// A request, and its correct answer under each of the two policies.
struct Exchange {
    request: String,
    answers: [String; 2],
}

pub fn run() {
    let policies = [inputs::policy(2), inputs::policy(50)];
    let exchanges = expected_exchanges(&policies);
    // Two certificates, each from its own CA, both of which the client trusts.
    let dir = WorkDir::new();
    let pairs = ["a", "b"].map(|name| development_pair(&dir.0.path().join(name)).unwrap());
    let ca_file = dir.0.path().join("ca.crt");
    fs::write(
        &ca_file,
        ["a", "b"].map(|name| fs::read(dir.0.path().join(name).join("ca.crt")).unwrap()).concat(),
    )
    .unwrap();
    let pem = dir.0.path().join("pair.pem");
    let replace = |path: &std::path::Path, contents: &[u8]| {
        fs::write(path.with_extension("new"), contents).unwrap();
        fs::rename(path.with_extension("new"), path).unwrap();
    };
    let use_pair = |which: usize| {
        replace(
            &pem,
            &[&pairs[which].certificate, &pairs[which].key]
                .map(|file| fs::read(file).unwrap())
                .concat(),
        )
    };
    use_pair(0);
    let server = Server::start(
        Some(&policies[0]),
        &["--tls-cert", pem.to_str().unwrap(), "--tls-key", pem.to_str().unwrap()],
    );

    let open = || HttpsConnection::open(&server.address, &ca_file);
    let (mut connections, mut rng) =
        (Vec::from_iter((0..CONNECTIONS).map(|_| open())), fastrand::Rng::with_seed(1));
    let (mut certificates, mut by_policy, mut memory) = (HashSet::new(), [0, 0], Vec::new());
    for sent in (0..REVIEWS).step_by(CONNECTIONS) {
        if sent % REVIEWS_PER_CHANGE == 0 {
            let which = sent / REVIEWS_PER_CHANGE % 2;
            replace(&server.folder.path().join("policy.yaml"), policies[which].as_bytes());
            use_pair(which);
            connections[rng.usize(..CONNECTIONS)] = open();
        }
        let round: Vec<_> = (sent..sent + CONNECTIONS)
            .map(|number| (format!("uid-{number:08}"), &exchanges[rng.usize(..exchanges.len())]))
            .collect();
        for (connection, (uid, exchange)) in connections.iter_mut().zip(&round) {
            connection.send(&exchange.request.replacen(UID, uid, 1));
        }
        for (connection, (uid, exchange)) in connections.iter_mut().zip(&round) {
            let answer = connection.receive();
            let which = exchange
                .answers
                .iter()
                .position(|expected| expected.replacen(UID, uid, 1) == answer);
            by_policy[which.unwrap_or_else(|| panic!("a wrong answer: {answer}"))] +=
                usize::from(exchange.answers[0] != exchange.answers[1]);
        }
        if (sent + CONNECTIONS).is_multiple_of(REVIEWS / 10) {
            certificates.extend(connections.iter().map(HttpsConnection::certificate));
            memory.push(format!("{:.1}", mebibytes(&server.process, "VmRSS").unwrap()));
        }
    }
    assert!(
        certificates.len() == 2 && by_policy.iter().all(|count| *count > 0),
        "nothing was reloaded"
    );
    let reloads = server.log().matches("policy loaded").count() - 1;
    println!(
        "{REVIEWS} reviews, {reloads} policy reloads, both certificates served: no wrong answer and no failed request."
    );
    println!("Resident MiB after each tenth: {}", memory.join(", "));
}

fn expected_exchanges(policies: &[String; 2]) -> Vec<Exchange> {
    let of_a_later_team = inputs::edited(PLAIN, |request| request["namespace"] = "team-40".into());
    let malformed = inputs::edited(PLAIN, |request| request["object"]["spec"] = 7.into());
    let usual = [
        ("/mutate", PLAIN.to_owned(), ALLOWED),
        ("/mutate", GPU.to_owned(), PATCHED),
        ("/mutate", of_a_later_team, ALLOWED),
        ("/validate", inputs::routed(GPU), ALLOWED),
        ("/validate", GPU.to_owned(), DENIED),
        ("/validate", inputs::tolerating_the_control_plane(PLAIN), DENIED),
        ("/validate", inputs::relabelled(PLAIN), ALLOWED),
        ("/validate", inputs::as_deployment(GPU), ALLOWED),
        ("/validate", malformed, DENIED),
    ];
    let servers = policies.each_ref().map(|policy| Server::start(Some(policy), &[]));
    let exchange = |(path, review, expected): (&str, String, &str)| {
        let request =
            load::request(path, &inputs::edited(&review, |request| request["uid"] = UID.into()));
        let answers = servers.each_ref().map(|server| {
            let mut connection =
                HttpsConnection::open(&server.address, &server.certificate_file("ca.crt"));
            connection.send(&request);
            connection.receive()
        });
        assert!(answers.iter().all(|answer| answer.contains(expected)), "{answers:?}");
        Exchange { request, answers }
    };
    std::iter::repeat_n(usual, 10)
        .flatten()
        .chain([("/mutate", LARGE.to_owned(), PATCHED)])
        .map(exchange)
        .collect()
}
