//! The shipped manifests on a real control plane. The replicas are local processes, run with the
//! Deployment's arguments and the service account's rights.

mod certificates;
mod chart;
mod chart_values;
mod claims;
mod condition_limits;
mod continuous_audit;
mod controller;
mod custom_workloads;
mod devices;
mod drafts;
mod first_install;
mod installed_policy;
mod later_webhook;
mod match_conditions;
mod policy_changes;
mod policy_fields;
mod relay;
mod stale;
mod waiting_pods;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use crate::support::api::Api;
use crate::support::local_cluster::{CommandOutput, Kubectl, LocalCluster};
use crate::support::objects::{TOLERATE_ALL, pod};
use crate::support::process::Server;
use crate::support::{policy_text, until};
use relay::Relay;

/// What the manual's off switch deletes.
const CONFIGURATIONS: &str =
    "mutatingwebhookconfiguration,validatingwebhookconfiguration poolguard";
const ROUTING_CONFIGURATION: &str = "mutatingwebhookconfiguration/zzzz-poolguard";
const ALL_CONFIGURATIONS: &str = "mutatingwebhookconfiguration/zzzz-poolguard mutatingwebhookconfiguration/poolguard \
                                  validatingwebhookconfiguration/poolguard";
const NODES: [&str; 5] = [
    "cp node-role.kubernetes.io/control-plane node-role.kubernetes.io/control-plane:NoSchedule",
    "worker-1 kubernetes.io/os=linux",
    "worker-2 kubernetes.io/os=linux",
    "gpu-1 gpu=true nvidia.com/gpu=present:NoSchedule",
    "payments-1 team=payments dedicated=true:NoExecute",
];
const POOLS: &str = "
exempt: [kube-flannel]
controlPlane: {allow: &add-ons [{namespaces: [monitoring]}]}
pools:
- name: gpu
  nodes: {matchLabels: {gpu: 'true'}}
  taints: ['nvidia.com/gpu=present:NoSchedule']
  route: [{resources: [nvidia.com/gpu]}]
  allow: *add-ons
- name: payments
  nodes: {matchLabels: {team: payments}}
  taints: ['dedicated=true:NoExecute']
  route: [{namespaceSelector: {matchLabels: {team: payments}}}]
  allow: *add-ons
";

/// A local cluster for poolguard to be installed in.
struct Installation {
    cluster: LocalCluster,
    /// Stands in for poolguard's Service.
    service: Relay,
    /// The replicas reach the API server through this, so that a test can cut them off.
    api_server_relay: Relay,
}

impl Installation {
    /// A cluster with nothing installed yet.
    fn prepare() -> Self {
        Self::prepare_in(LocalCluster::start())
    }

    fn prepare_in(cluster: LocalCluster) -> Self {
        cluster.add_nodes(&NODES);
        Self::around(cluster)
    }

    /// With only the nodes that the cluster has.
    fn around(cluster: LocalCluster) -> Self {
        let install = Self { cluster, service: Relay::start(), api_server_relay: Relay::start() };
        install.connect_api_server();
        install
    }

    /// With `install.yaml` applied, this policy in place of its own, and no replica running.
    fn with_policy(body: &str) -> Self {
        Self::prepare().install(body)
    }

    fn install(self, policy: &str) -> Self {
        assert_eq!(self.cluster.admin().feed("apply -f -", self.manifests()).stderr, "");
        self.connect_service();
        self.set_policy(policy).ok();
        self
    }

    fn manifests(&self) -> String {
        include_str!("../../manifests/install.yaml").replace("8443", &self.service.port.to_string())
    }

    /// With no kubelet or kube-proxy, an ExternalName is what leads to a local port.
    fn connect_service(&self) {
        let spec = json!({"spec": {"type": "ExternalName", "externalName": "localhost"}});
        self.admin()
            .feed("patch service poolguard --type merge --patch-file /dev/stdin", spec)
            .ok();
    }

    fn connect_api_server(&self) {
        self.api_server_relay.send_to([&Api::of(&self.cluster, "admin").address]);
    }

    fn admin(&self) -> Kubectl<'_> {
        self.cluster.admin_in("poolguard")
    }

    fn set_policy(&self, body: &str) -> CommandOutput {
        self.edit_policy(json!({"data": {"policy.yaml": policy_text(body)}}))
    }

    fn edit_policy(&self, change: Value) -> CommandOutput {
        self.admin()
            .feed("patch configmap poolguard --type merge --patch-file /dev/stdin -o json", change)
    }

    /// The mutating one that routes, the one that owns it, and the validating one.
    fn configurations(&self) -> Vec<Value> {
        self.admin().get(ALL_CONFIGURATIONS)["items"].as_array().unwrap().clone()
    }

    /// Waits for every configuration to carry the ConfigMap's revision.
    fn await_policy(&self) {
        let revision =
            self.admin().get("configmap poolguard")["metadata"]["resourceVersion"].take();
        let is_current = |configuration: &Value| {
            configuration["metadata"]["annotations"]["poolguard.dev/policy-revision"] == revision
        };
        until("the policy's revision", || self.configurations().iter().all(is_current));
    }

    fn service_account_kubeconfig(&self, name: &str) -> PathBuf {
        let path = self.cluster.kubeconfig.with_file_name(name);
        if !path.exists() {
            let cluster = json!({"server": format!("https://127.0.0.1:{}", self.api_server_relay.port), "certificate-authority": "pki/apiserver.crt"});
            let config = json!({
                "current-context": "a",
                "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a"}}],
                "clusters": [{"name": "a", "cluster": cluster}],
                "users": [{"name": "a", "user": {"token": self.admin().run(&format!("create token {name}")).ok().trim()}}],
            });
            fs::write(&path, config.to_string()).unwrap();
        }
        path
    }

    /// Runs a Deployment's pod as a local process, with its arguments and its service account.
    fn launch_deployment(
        &self,
        name: &str,
        extra_flags: &[&str],
        environment: &[(&str, &str)],
    ) -> Server {
        let pod =
            self.admin().get(&format!("deployment {name}"))["spec"]["template"]["spec"].take();
        let kubeconfig =
            self.service_account_kubeconfig(pod["serviceAccountName"].as_str().unwrap());
        let shipped =
            pod["containers"][0]["args"].as_array().unwrap().iter().filter_map(Value::as_str);
        let added = ["--kubeconfig", kubeconfig.to_str().unwrap()]
            .into_iter()
            .chain(extra_flags.iter().copied());
        Server::run(None, &shipped.chain(added).collect::<Vec<_>>(), environment)
    }

    /// Starts this many replicas at once, and does not wait for them to be ready.
    fn launch(&self, count: usize, extra_flags: &[&str]) -> Vec<Server> {
        self.service_account_kubeconfig("poolguard");
        let flags = [&["--drain-seconds=3"], extra_flags].concat();
        std::thread::scope(|scope| {
            let starting: Vec<_> = (0..count)
                .map(|_| scope.spawn(|| self.launch_deployment("poolguard", &flags, &[])))
                .collect();
            starting.into_iter().map(|thread| thread.join().unwrap()).collect()
        })
    }

    /// Puts the replicas behind the Service once they are ready.
    fn serve_from(&self, replicas: &[Server]) {
        self.serve_from_as(replicas, &self.cluster.admin());
    }

    /// The same, where the policy lets the admin in and so `user` must be the one who is denied.
    fn serve_from_as(&self, replicas: &[Server], user: &Kubectl<'_>) {
        replicas.iter().for_each(Server::wait_until_ready);
        self.service.send_to(replicas.iter().map(|replica| &replica.address));
        until("the webhooks", || {
            user.dry_run(&pod(&[TOLERATE_ALL])).stderr.contains("denied the request")
        });
    }

    /// Starts this many replicas, and waits until the API server calls them.
    fn start(&self, count: usize) -> Vec<Server> {
        let replicas = self.launch(count, &[]);
        self.serve_from(&replicas);
        replicas
    }
}
