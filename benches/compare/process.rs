//! Starting peers, and reading what the kernel has counted for a process.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::support::until;

/// Which kind of webhook OPA serves as. A validating one may return no patch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WebhookKind {
    Mutating,
    Validating,
}

/// A server to compare with, which uses the development certificate in `folder`. Dropping it
/// kills the process.
pub struct Peer {
    pub process: Child,
    pub address: String,
}

impl Peer {
    pub fn floor(folder: &Path) -> Self {
        Self::start(Command::new(std::env::current_exe().unwrap()).arg("--floor"), folder)
    }

    pub fn opa(folder: &Path, kind: WebhookKind) -> Self {
        let rules = include_str!("../peers/opa.rego")
            .lines()
            .filter(|line| kind == WebhookKind::Mutating || !line.contains("patchType"));
        let file = format!("{kind:?}.rego");
        fs::write(folder.join(&file), itertools::join(rules, "\n")).unwrap();
        let flags = "run --server --skip-version-check --log-level error --tls-cert-file certs/tls.crt --tls-private-key-file certs/tls.key";
        Self::start(Command::new("opa").args(flags.split(' ')).args([&file, "--addr"]), folder)
    }

    fn start(command: &mut Command, folder: &Path) -> Self {
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
        let process =
            command.arg(&address).current_dir(folder).stderr(Stdio::null()).spawn().unwrap();
        let peer = Self { process, address };
        until("a peer", || TcpStream::connect(&peer.address).is_ok());
        peer
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
    }
}

/// Keeps this thread, and whatever it starts meanwhile, to these cores.
pub fn on_cores<T>(cores: &str, work: impl FnOnce() -> T) -> T {
    let pin = |cores: &str| {
        let mut taskset = Command::new("taskset");
        taskset.args(["--pid", "--cpu-list", cores, &std::process::id().to_string()]);
        assert!(taskset.output().unwrap().status.success());
    };
    let before = status(std::process::id(), "Cpus_allowed_list").unwrap();
    pin(cores);
    let outcome = work();
    pin(&before);
    outcome
}

/// The CPU time that the process has used, in user and kernel mode, over all its threads.
pub fn cpu_microseconds(process: &Child) -> f64 {
    let of_thread = |thread: fs::DirEntry| {
        fs::read_to_string(thread.path().join("schedstat"))
            .ok()?
            .split(' ')
            .next()?
            .parse::<f64>()
            .ok()
    };
    fs::read_dir(format!("/proc/{}/task", process.id()))
        .unwrap()
        .flatten()
        .filter_map(of_thread)
        .sum::<f64>()
        / 1e3
}

/// `VmRSS` is the resident memory now, and `VmHWM` its peak. `None` once the process has ended.
pub fn mebibytes(process: &Child, field: &str) -> Option<f64> {
    Some(status(process.id(), field)?.trim_end_matches(" kB").parse::<f64>().ok()? / 1024.0)
}

fn status(id: u32, field: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{id}/status")).ok()?;
    text.lines()
        .find_map(|line| Some(line.strip_prefix(field)?.strip_prefix(':')?.trim().to_owned()))
}
