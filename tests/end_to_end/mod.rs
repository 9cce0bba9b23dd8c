//! The chart on a cluster whose pods really run, which `tests/real-cluster` starts. Needs root.

mod load;
mod operation;
mod upgrade;

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::support::local_cluster::{CommandOutput, Kubectl, LocalCluster};
use crate::support::objects::{TOLERATE_ALL, pod, workload};
use crate::support::process::{agent, tls_trusting};
use crate::support::{eventually, policy_text, until};

const CHART: &str = "manifests/chart";
const VERSION: &str = env!("CARGO_PKG_VERSION");
const BINARY: &str = env!("CARGO_BIN_EXE_poolguard");
/// Not named after the resource, or the API server itself would add the toleration.
const GPU_TAINT: &str = "sku=gpu:NoSchedule";
const POOLS: &str = "
pools:
- name: gpu
  nodes: {matchLabels: {gpu: 'true'}}
  taints: ['sku=gpu:NoSchedule']
  route: [{resources: [nvidia.com/gpu]}]
";
const WORKERS: [&str; 2] = ["worker-1", "worker-2"];
const GPU_NODE: &str = "gpu-1";

/// Two workers and a node of the GPU pool.
struct RealCluster(LocalCluster);

impl RealCluster {
    /// Each of `images` is a tag of the image `poolguard`, and the binary in it.
    fn start(images: &[(&str, &str)]) -> Self {
        let mut script =
            Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/real-cluster"));
        script.args(WORKERS).arg(GPU_NODE);
        script.args(images.iter().map(|(tag, binary)| format!("{tag}={binary}")));
        let cluster = LocalCluster::from_script(&mut script);
        let admin = cluster.admin();
        admin.run(&format!("label node {GPU_NODE} gpu=true")).ok();
        admin.run(&format!("taint node {GPU_NODE} {GPU_TAINT}")).ok();
        // Every node has GPUs, so that only poolguard keeps a GPU pod to the pool.
        let gpus = json!({"nvidia.com/gpu": "8"});
        for node in WORKERS.into_iter().chain([GPU_NODE]) {
            let patch = format!(
                "patch node {node} --subresource status --type merge --patch-file /dev/stdin"
            );
            admin.feed(&patch, json!({"status": {"capacity": gpus, "allocatable": gpus}})).ok();
        }
        Self(cluster)
    }

    /// An admin in poolguard's namespace.
    fn admin(&self) -> Kubectl<'_> {
        self.0.admin_in("poolguard")
    }

    fn tenant(&self, namespace: &str) -> Kubectl<'_> {
        self.0.tenant(namespace, json!({}))
    }

    /// Runs a command line as the admin.
    fn shell(&self, line: &str, input: &str) -> CommandOutput {
        let mut shell = Command::new("sh");
        shell.args(["-ec", line]).env("KUBECONFIG", &self.0.kubeconfig);
        shell.env("KUBECACHEDIR", self.0.kubeconfig.with_file_name("cache"));
        CommandOutput::of(&mut shell, input)
    }

    /// Runs helm, and has it wait for the pods.
    #[track_caller]
    fn helm(&self, arguments: &str) {
        self.shell(&format!("helm {arguments} --wait --timeout 2m"), &policy_text(POOLS)).ok();
    }

    /// `helm install` or `helm upgrade`, with the tests' policy.
    #[track_caller]
    fn deploy(&self, verb: &str, chart: &str) {
        self.helm(&format!("{verb} poolguard '{chart}' --set-file policy=/dev/stdin"));
    }

    /// The pods of one of the chart's Deployments, those that are stopping included.
    fn pods_of(&self, deployment: &str) -> Vec<Value> {
        items(self.admin().get(&format!("pods --selector app.kubernetes.io/name={deployment}")))
    }

    /// Waits until the webhook's replicas are ready, and those that they replace are gone.
    fn await_rollout(&self) -> Vec<Value> {
        self.admin().run("rollout status deployment/poolguard --timeout 2m").ok();
        eventually("the old replicas to stop", || {
            Some(self.pods_of("poolguard")).filter(|pods| pods.len() == 2)
        })
    }

    /// The API server takes a moment to follow a change to the webhook configurations.
    fn await_enforcement(&self) {
        until("a denial", || {
            self.0.admin().dry_run(&pod(&[TOLERATE_ALL])).stderr.contains("denied the request")
        });
    }

    /// A page on one of the controller's ports, through `kubectl port-forward`.
    fn forwarded_from_controller(&self, port: u16, path: &str) -> String {
        let mut kubectl = Command::new("kubectl");
        kubectl
            .env("KUBECONFIG", &self.0.kubeconfig)
            .env("KUBECACHEDIR", self.0.kubeconfig.with_file_name("cache"));
        kubectl.args([
            "--namespace=poolguard",
            "port-forward",
            "deployment/poolguard-controller",
            &format!(":{port}"),
        ]);
        let mut forwarding = kubectl.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(forwarding.stdout.take().unwrap()).lines();
        let first = lines.next().expect("kubectl did not forward").unwrap();
        let address = first.split(' ').find(|word| word.starts_with("127.0.0.1:")).unwrap();
        let answer =
            agent(tls_trusting(&[]).build()).get(format!("http://{address}/{path}")).call();
        let page = answer.and_then(|mut response| response.body_mut().read_to_string());
        forwarding.kill().and_then(|()| forwarding.wait()).unwrap();
        page.unwrap()
    }

    /// Gives a worker the GPU pool's label and no taint, and undoes that once the controller has
    /// tainted it. Returns the message of the Event.
    fn have_controller_taint(&self, worker: &str) -> String {
        let admin = self.0.admin();
        admin.run(&format!("label node {worker} gpu=true")).ok();
        let wanted = json!([{"key": "sku", "value": "gpu", "effect": "NoSchedule"}]);
        until("the taint", || admin.get(&format!("node {worker}"))["spec"]["taints"] == wanted);
        let events =
            format!("events --field-selector involvedObject.name={worker},reason=TaintAdded");
        let message = eventually("the Event", || {
            admin.get(&events)["items"][0]["message"].as_str().map(String::from)
        });
        admin.run(&format!("label node {worker} gpu-")).ok();
        admin.run(&format!("taint node {worker} {GPU_TAINT}-")).ok();
        message
    }
}

fn items(mut list: Value) -> Vec<Value> {
    serde_json::from_value(list["items"].take()).unwrap()
}

/// A pod that can run on these nodes, with this many GPUs.
fn sleeping_pod(gpus: u32) -> Value {
    let mut pod = pod(&[
        "containers: [{name: main, image: sleep, imagePullPolicy: Never}]",
        "terminationGracePeriodSeconds: 0",
    ]);
    if gpus > 0 {
        pod["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": gpus}});
    }
    pod
}

/// Its name and the label `app` of its pods are both "deployment".
fn gpu_deployment(replicas: usize) -> Value {
    let mut deployment = workload("Deployment", &sleeping_pod(1));
    deployment["spec"]["replicas"] = replicas.into();
    deployment
}

fn is_ready(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod["status"]["containerStatuses"][0]["ready"] == true
}

/// The nodes of an app's pods, once this many are running.
#[track_caller]
fn await_running(tenant: &Kubectl<'_>, app: &str, count: usize) -> Vec<String> {
    eventually(&format!("{count} running pods of {app}"), || {
        let pods = items(tenant.get(&format!("pods --selector app={app}")));
        let node = |pod: &Value| pod["spec"]["nodeName"].as_str().unwrap().to_owned();
        (pods.len() == count && pods.iter().all(is_ready)).then(|| pods.iter().map(node).collect())
    })
}

#[track_caller]
fn assert_ordinary_pod_runs(tenant: &Kubectl<'_>) {
    tenant.create(&sleeping_pod(0)).ok();
    let node = await_running(tenant, "app", 1).remove(0);
    assert!(WORKERS.contains(&node.as_str()), "{node}");
}
