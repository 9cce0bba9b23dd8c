//! Each command on inputs of three sizes, beside only reading the same input.

use std::fs::{self, File};
use std::io::BufWriter;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use itertools::Itertools;
use poolguard::snapshot::ClusterSnapshot;
use poolguard::snapshot::files::{self, ManifestEntry};
use serde_json::Value;

use crate::process::mebibytes;
use crate::support::command::WorkDir;
use crate::support::process::poolguard;
use crate::{inputs, median, print_table_header};

const RUNS: usize = 3;

/// The baseline: the commands' own reader, and nothing after it.
pub fn read_only_baseline(file: &str) {
    let mut snapshot = ClusterSnapshot::new("default");
    let mut on_entry = |_, entry: ManifestEntry<'_>| match entry {
        ManifestEntry::Object(object) => snapshot.add(object).unwrap(),
        ManifestEntry::Other(object) => snapshot.add_other(object).unwrap(),
        ManifestEntry::Broken(cause) => panic!("{cause}"),
    };
    files::read(File::open(file).unwrap(), &mut on_entry).unwrap();
    std::process::exit(0);
}

pub fn run() {
    let dir = WorkDir::new().with("policy.yaml", inputs::policy(2));
    dir.write("opened.yaml", inputs::policy(2).replace("[team-1]", "[team-1, 'space-1*']"));
    let mut oversized = inputs::deployment(16);
    oversized["spec"]["replicas"] = 10_000.into();
    dir.write("surplus.json", oversized.to_string());
    let folder = dir.0.path();
    print_table_header(&[
        "Command",
        "Small, ms",
        "Medium, ms",
        "Large, ms",
        "Large to medium",
        "Large to reading it",
        "Peak, MiB",
    ]);

    let write_manifests = |name: &str, object: fn(usize) -> Value| {
        [10, 1_000, 10_000].map(|count| {
            let documents = (0..count).map(|n| serde_saphyr::to_string(&object(n)).unwrap());
            dir.write(&format!("{name}-{count}.yaml"), { documents }.join("---\n"));
            format!("{name}-{count}.yaml")
        })
    };
    let manifests = write_manifests("deployments", inputs::deployment);
    print_row(folder, "check --policy policy.yaml", "", &manifests);
    let custom = write_manifests("custom", inputs::custom_workload);
    print_row(folder, "check --policy policy.yaml", ", custom workloads", &custom);

    let snapshots = [10, 500, 5_000].map(|nodes| {
        let name = format!("{nodes}.json");
        inputs::write_list(
            inputs::cluster(nodes).chain(inputs::storage(nodes)),
            BufWriter::new(File::create(folder.join(&name)).unwrap()),
        );
        name
    });
    for command in [
        "init",
        "audit --policy policy.yaml",
        "diff policy.yaml opened.yaml",
        "pools --policy policy.yaml -o html",
        "explain -n space-1 deploy/app-16",
        "explain -f surplus.json",
        "explain statefulset/db",
        "preview taint node-5 t:NoExecute",
        "preview taint -l topology.kubernetes.io/zone=zone-0 t:NoExecute",
    ] {
        print_row(folder, &format!("{command} --snapshot"), "", &snapshots);
    }
    let megabytes = |file: &String| fs::metadata(folder.join(file)).unwrap().len() / 1_000_000;
    println!(
        "\nThe large inputs are {} MB of YAML and {} MB of JSON.",
        megabytes(&manifests[2]),
        megabytes(&snapshots[2])
    );
}

fn print_row(folder: &Path, command: &str, remark: &str, files: &[String; 3]) {
    let mut baseline = Command::new(std::env::current_exe().unwrap());
    baseline.current_dir(folder).args(["--read", &files[2]]);
    let round = |_| {
        let [small, medium, large] = files
            .each_ref()
            .map(|file| measure(poolguard(folder).args(command.split(' ')).arg(file)));
        [
            small.milliseconds,
            medium.milliseconds,
            large.milliseconds,
            measure(&mut baseline).milliseconds,
            large.peak_mebibytes,
        ]
    };
    let rounds = (0..RUNS).map(round).collect_vec();
    let [small, medium, large, reading, peak] =
        [0, 1, 2, 3, 4].map(|index| median(rounds.iter().map(|round| round[index]).collect()));
    let name = command.trim_end_matches(" --snapshot");
    println!(
        "| `{name}`{remark} | {small:.0} | {medium:.0} | {large:.0} | {:.1} | {:.2} | {peak:.0} |",
        large / medium,
        large / reading
    );
}

struct Measurement {
    milliseconds: f64,
    peak_mebibytes: f64,
}

fn measure(command: &mut Command) -> Measurement {
    let (start, mut peak) = (Instant::now(), 0.0);
    let mut process = command.stdout(Stdio::null()).spawn().unwrap();
    while let Some(so_far) = mebibytes(&process, "VmHWM") {
        peak = so_far;
        std::thread::sleep(Duration::from_micros(500));
    }
    assert!(matches!(process.wait().unwrap().code(), Some(0 | 1)), "{command:?}");
    Measurement { milliseconds: start.elapsed().as_secs_f64() * 1e3, peak_mebibytes: peak }
}
