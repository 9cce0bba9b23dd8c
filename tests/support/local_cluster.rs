//! A real control plane, driven with kubectl.

use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::objects::node;
use crate::support::{assert_mentions, eventually, until};

/// It runs until this value, or the whole test process, is gone.
pub struct LocalCluster {
    process: Child,
    pub kubeconfig: PathBuf,
}

/// Someone at a terminal, in one namespace.
pub struct Kubectl<'l> {
    cluster: &'l LocalCluster,
    context: &'static str,
    pub namespace: String,
}

/// What a command printed.
pub struct CommandOutput {
    pub succeeded: bool,
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl LocalCluster {
    pub fn start() -> Self {
        Self::with(&[], "")
    }

    /// With more flags for the API server, and more fields in the scheduler's configuration.
    pub fn with(flags: &[&str], configuration: &str) -> Self {
        let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/control-plane");
        Self::from_script(
            Command::new(script).args(flags).env("SCHEDULER_CONFIGURATION", configuration),
        )
    }

    /// The script prints the path of a kubeconfig, and runs until its standard input closes.
    pub fn from_script(script: &mut Command) -> Self {
        let mut process = script.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let ready = BufReader::new(process.stdout.take().unwrap()).lines().next();
        Self {
            kubeconfig: ready
                .expect("the cluster did not start; see its script's error, and use tests/run")
                .unwrap()
                .into(),
            process,
        }
    }

    pub fn admin(&self) -> Kubectl<'_> {
        Kubectl { cluster: self, context: "admin", namespace: "default".into() }
    }

    /// An admin in another namespace.
    pub fn admin_in(&self, namespace: &str) -> Kubectl<'_> {
        Kubectl { namespace: namespace.into(), ..self.admin() }
    }

    /// A user with the `edit` role in a new namespace.
    pub fn tenant(&self, namespace: &str, labels: Value) -> Kubectl<'_> {
        let admin = self.admin_in(namespace);
        admin.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace, "labels": labels}})).ok();
        admin.run("create rolebinding tenant --clusterrole edit --user tenant").ok();
        let tenant = Kubectl { context: "tenant", ..admin };
        // Controllers fill in both the role and the service account.
        eventually("the namespace", || {
            tenant.run("get serviceaccount default").succeeded.then_some(())
        });
        until("the role", || tenant.run("auth can-i create pods").succeeded);
        tenant
    }

    /// Nodes with room for everything. Those whose name holds "gpu" have GPUs.
    pub fn add_nodes(&self, descriptions: &[&str]) {
        let ready = |description: &&str| {
            let mut node = node(description);
            let mut room = json!({"cpu": "64", "memory": "256Gi", "pods": "5000"});
            if node["metadata"]["name"].as_str().unwrap().contains("gpu") {
                json_patch::merge(
                    &mut room,
                    &json!({"nvidia.com/gpu": "5000", "nvidia.com/mig-1g.10gb": "5000"}),
                );
            }
            node["status"] = json!({"capacity": room, "allocatable": room});
            node
        };
        self.admin().create(&json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(descriptions.iter().map(ready))})).ok();
    }
}

impl Drop for LocalCluster {
    fn drop(&mut self) {
        // Waiting closes its standard input, which is its cue to stop.
        self.process.wait().ok();
    }
}

impl Kubectl<'_> {
    /// An admin in the same namespace.
    pub fn as_admin(&self) -> Self {
        Kubectl { cluster: self.cluster, context: "admin", namespace: self.namespace.clone() }
    }

    pub fn run(&self, arguments: &str) -> CommandOutput {
        self.feed(arguments, "")
    }

    pub fn feed(&self, arguments: &str, input: impl ToString) -> CommandOutput {
        let mut kubectl = Command::new("kubectl");
        kubectl
            .env("KUBECONFIG", &self.cluster.kubeconfig)
            .env("KUBECACHEDIR", self.cluster.kubeconfig.with_file_name("cache"));
        kubectl.args(["--context", self.context]).args(arguments.split_whitespace());
        if self.namespace != "default" {
            kubectl.args(["--namespace", &self.namespace]);
        }
        CommandOutput::of(&mut kubectl, &input.to_string())
    }

    pub fn create(&self, object: &Value) -> CommandOutput {
        self.feed("create --validate=false -o json -f -", object)
    }

    pub fn dry_run(&self, object: &Value) -> CommandOutput {
        self.feed("create --validate=false --dry-run=server -o json -f -", object)
    }

    pub fn get(&self, what: &str) -> Value {
        self.run(&format!("get {what} -o json")).json()
    }

    pub fn patch(&self, what: &str, operations: Value) -> CommandOutput {
        self.feed(&format!("patch {what} --type json --patch-file /dev/stdin"), operations)
    }

    /// Creates the pod, and says where the scheduler leaves it.
    #[track_caller]
    pub fn schedule(&self, pod: &Value) -> String {
        let mut pod = pod.clone();
        pod["metadata"] = json!({"generateName": "pod-", "labels": pod["metadata"]["labels"]});
        let created = self.create(&pod).json();
        self.place_of(created["metadata"]["name"].as_str().unwrap())
    }

    /// The pod's node, or "Pending" once the scheduler has found it none.
    pub fn place_of(&self, pod: &str) -> String {
        eventually("the scheduler", || place(&self.get(&format!("pod {pod}"))))
    }

    /// The sorted places of a workload's pods, once it has this many.
    pub fn places_of(&self, app: &str, count: usize) -> Vec<String> {
        eventually("a workload's pods", || {
            let pods = self.get(&format!("pods --selector app={app}"));
            let mut places: Vec<_> =
                pods["items"].as_array()?.iter().map(place).collect::<Option<_>>()?;
            places.sort();
            (places.len() >= count).then_some(places)
        })
    }
}

pub fn place(pod: &Value) -> Option<String> {
    let is_stuck = pod["status"]["conditions"][0]["reason"] == "Unschedulable";
    pod["spec"]["nodeName"].as_str().or(is_stuck.then_some("Pending")).map(String::from)
}

impl CommandOutput {
    pub fn of(command: &mut Command, input: &str) -> Self {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        // A command may end without reading it.
        child.stdin.take().unwrap().write_all(input.as_bytes()).ok();
        let output = child.wait_with_output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            succeeded: output.status.success(),
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// The output of a command that worked.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.succeeded, "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    /// The output of a command that ended with this code.
    #[track_caller]
    pub fn exits(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// The JSON of a command that ran, whatever it found.
    #[track_caller]
    pub fn report(self) -> Value {
        assert!(matches!(self.code, Some(0 | 1)), "{}", self.stderr);
        serde_json::from_str(&self.stdout).unwrap()
    }

    /// It could not run, and said why in one line.
    #[track_caller]
    pub fn failed(self, reason: &[&str]) {
        assert_eq!(
            (self.code, &*self.stdout, self.stderr.lines().count()),
            (Some(2), "", 1),
            "{}",
            self.stderr
        );
        assert_mentions(&self.stderr, reason);
    }

    #[track_caller]
    pub fn denied(self, reason: &[&str]) {
        assert!(!self.succeeded, "admitted: {}", self.stdout);
        assert_mentions(&self.stderr, &["poolguard.dev\" denied the request"]);
        assert_mentions(&self.stderr, reason);
    }

    #[track_caller]
    pub fn warned(self, reason: &[&str]) -> String {
        assert_mentions(&self.stderr, &["Warning: "]);
        assert_mentions(&self.stderr, reason);
        self.ok()
    }
}
