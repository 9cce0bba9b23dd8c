//! poolguard beside its peers, in one run. `benches/run` starts it, and docs/performance.md has
//! the method and the figures.

mod commands;
mod controller;
mod delay;
mod floor;
mod hostile;
mod inputs;
mod install;
mod load;
mod memory;
mod placing;
mod process;
mod reviews;
mod search;
mod stress;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/support/mod.rs"]
mod support;
mod teams;

use support::api::Api;
use support::local_cluster::LocalCluster;

const SECTIONS: [(&str, fn()); 10] = [
    ("reviews", reviews::run),
    ("teams", teams::run),
    ("delay", delay::run),
    ("placing", placing::run),
    ("memory", memory::run),
    ("controller", controller::run),
    ("commands", commands::run),
    ("stress", stress::run),
    ("hostile", hostile::run),
    ("search", search::run),
];

fn main() {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        // The sections start this program again as their baselines.
        ["--floor", address] => floor::serve(address).unwrap(),
        ["--read", file] => commands::read_only_baseline(file),
        chosen => {
            let is_known = |name: &&str| SECTIONS.iter().any(|(known, _)| known == name);
            assert!(
                chosen.iter().all(is_known),
                "the sections are {:?}",
                SECTIONS.map(|(name, _)| name)
            );
            for (name, run) in
                SECTIONS.into_iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(name))
            {
                println!("\n## {name}\n");
                run();
            }
        }
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

fn print_table_header(columns: &[&str]) {
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

/// Calls `write` with each number below `count`, over several connections.
fn in_parallel(cluster: &LocalCluster, count: usize, write: impl Fn(&Api, usize) + Sync) {
    const WRITERS: usize = 8;
    let share = |first| {
        let api = Api::of(cluster, "admin");
        (first..count).step_by(WRITERS).for_each(|n| write(&api, n));
    };
    std::thread::scope(|scope| {
        (0..WRITERS).for_each(|first| drop(scope.spawn(move || share(first))))
    });
}
