//! poolguard beside its peers, in one run. `benches/run` starts it, and docs/performance.md has
//! the method and the figures.

mod commands;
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

const SECTIONS: [(&str, fn()); 8] = [
    ("reviews", reviews::run),
    ("delay", delay::run),
    ("placing", placing::run),
    ("memory", memory::run),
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
