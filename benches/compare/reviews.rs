//! Server CPU per review, beside OPA and the floor. Servers get one core, and the client another.

use std::path::Path;
use std::process::Child;
use std::time::{Duration, Instant};

use crate::inputs::{self, ALLOWED, DENIED, GPU, LARGE, PATCHED, PLAIN};
use crate::process::{Peer, WebhookKind, cpu_microseconds, on_cores};
use crate::support::process::Server;
use crate::{load, median, print_table_header};

const ROUNDS: usize = 3;
const ROUND_TIME: Duration = Duration::from_millis(600);

pub fn run() {
    let (small, large) =
        on_cores("0", || [2, 500].map(|pools| Server::start(Some(&inputs::policy(pools)), &[])))
            .into();
    let (folder, ca_file) = (small.folder.path(), small.certificate_file("ca.crt"));
    let (floor, opa) =
        on_cores("0", || (Peer::floor(folder), Peer::opa(folder, WebhookKind::Mutating)));
    let denied = inputs::tolerating_the_control_plane(PLAIN);
    let cases = [
        ("9 KB pod, pass", "/mutate", PLAIN.to_owned(), ALLOWED),
        ("9 KB pod, pass", "/validate", PLAIN.to_owned(), ALLOWED),
        ("9 KB GPU pod, patch", "/mutate", GPU.to_owned(), PATCHED),
        ("9 KB GPU pod, pass", "/validate", inputs::routed(GPU), ALLOWED),
        ("9 KB pod, denial", "/validate", denied, DENIED),
        ("135 KB GPU pod, patch", "/mutate", LARGE.to_owned(), PATCHED),
        ("135 KB GPU pod, pass", "/validate", inputs::routed(LARGE), ALLOWED),
        ("UPDATE of a 9 KB pod", "/validate", inputs::relabelled(PLAIN), ALLOWED),
        ("9 KB Deployment", "/validate", inputs::as_deployment(GPU), ALLOWED),
        ("1 MB pod", "/mutate", inputs::grown_to(1_000_000), PATCHED),
        ("8 MB pod", "/mutate", inputs::grown_to(8_000_000), PATCHED),
    ];
    print_table_header(&[
        "Review",
        "Path",
        "poolguard, µs",
        "Floor, µs",
        "OPA, µs",
        "To the floor",
        "To OPA",
        "500 pools to 2",
    ]);
    for (name, path, body, expected) in cases {
        let cost = |process: &Child, address: &str, ca_file, path, expected| {
            cpu_per_review(process, address, ca_file, path, &body, expected)
        };
        let large_ca_file = large.certificate_file("ca.crt");
        // OPA would hold gigabytes for sixteen of the largest at once.
        let has_peers = body.len() < 500_000;
        let round = |_| {
            let peer_cost = |peer: &Peer| {
                if has_peers {
                    cost(&peer.process, &peer.address, &ca_file, "/", "allowed")
                } else {
                    f64::NAN
                }
            };
            let poolguard_cost = cost(&small.process, &small.address, &ca_file, path, expected);
            [
                poolguard_cost,
                peer_cost(&floor),
                peer_cost(&opa),
                cost(&large.process, &large.address, &large_ca_file, path, expected),
            ]
        };
        let rounds: Vec<_> = on_cores("1", || (0..ROUNDS).map(round).collect());
        let [poolguard_cost, floor_cost, opa_cost, large_policy_cost] =
            [0, 1, 2, 3].map(|index| median(rounds.iter().map(|round| round[index]).collect()));
        let peer_columns = if has_peers {
            format!(
                "{floor_cost:.1} | {opa_cost:.0} | {:.2} | 1/{:.0}",
                poolguard_cost / floor_cost,
                opa_cost / poolguard_cost
            )
        } else {
            " | | |".into()
        };
        println!(
            "| {name} | `{path}` | {poolguard_cost:.1} | {peer_columns} | {:.2} |",
            large_policy_cost / poolguard_cost
        );
    }
}

/// In microseconds, over one round.
pub fn cpu_per_review(
    process: &Child,
    address: &str,
    ca_file: &Path,
    path: &str,
    body: &str,
    expected: &str,
) -> f64 {
    let (request, before, start) =
        (load::request(path, body), cpu_microseconds(process), Instant::now());
    let answered =
        load::flood(address, ca_file, &request, expected, |_| start.elapsed() < ROUND_TIME);
    (cpu_microseconds(process) - before) / answered as f64
}
