//! Server CPU per review, beside OPA and the floor. Servers get one core, and the client another.

use std::process::Child;
use std::time::{Duration, Instant};

use crate::inputs::{self, ALLOWED, DENIED, GPU, LARGE, PATCHED, PLAIN};
use crate::process::{Peer, cpu_microseconds, on_cores};
use crate::support::process::Server;
use crate::{heading, load, median};

const ROUNDS: usize = 3;
const ROUND_TIME: Duration = Duration::from_millis(600);

pub fn run() {
    let (small, large) =
        on_cores("0", || [2, 500].map(|pools| Server::start(Some(&inputs::policy(pools)), &[])))
            .into();
    let (folder, authority) = (small.folder.path(), small.certificate_file("ca.crt"));
    let (floor, opa) = on_cores("0", || (Peer::floor(folder), Peer::opa(folder, true)));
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
    heading(&[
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
        let cost = |process: &Child, address: &str, authority, path, expected| {
            let (request, before, start) =
                (load::request(path, &body), cpu_microseconds(process), Instant::now());
            let answered = load::flood(address, authority, &request, expected, |_| {
                start.elapsed() < ROUND_TIME
            });
            (cpu_microseconds(process) - before) / answered as f64
        };
        let large_authority = large.certificate_file("ca.crt");
        // OPA would hold gigabytes for sixteen of the largest at once.
        let has_peers = body.len() < 500_000;
        let round = |_| {
            let of_peer = |peer: &Peer| {
                if has_peers {
                    cost(&peer.process, &peer.address, &authority, "/", "allowed")
                } else {
                    f64::NAN
                }
            };
            let ours = cost(&small.process, &small.address, &authority, path, expected);
            [
                ours,
                of_peer(&floor),
                of_peer(&opa),
                cost(&large.process, &large.address, &large_authority, path, expected),
            ]
        };
        let rounds: Vec<_> = on_cores("1", || (0..ROUNDS).map(round).collect());
        let [ours, least, theirs, many] =
            [0, 1, 2, 3].map(|index| median(rounds.iter().map(|round| round[index]).collect()));
        let beside = if has_peers {
            format!("{least:.1} | {theirs:.0} | {:.2} | 1/{:.0}", ours / least, theirs / ours)
        } else {
            " | | |".into()
        };
        println!("| {name} | `{path}` | {ours:.1} | {beside} | {:.2} |", many / ours);
    }
}
