//! Clusters with the labels, taints and add-ons that each distribution is known for.

use serde_json::{Value, json};

use crate::support::command::{host, namespace, owned_by, running, within};
use crate::support::karpenter::{family, node_pool};
use crate::support::objects::{ONE_GPU, TOLERATE_ALL, named, pod, tolerate, workload};

const ROLE: &str = "node-role.kubernetes.io";
pub const NODE_SELECTOR: &str = "scheduler.alpha.kubernetes.io/node-selector";
pub const DEFAULT_TOLERATIONS: &str = "scheduler.alpha.kubernetes.io/defaultTolerations";

/// A workload from `"KIND NAMESPACE/NAME"`, under a service account of its own name.
pub fn app(description: &str, fields: &[&str]) -> Value {
    let (kind, (namespace, name)) = description
        .split_once(' ')
        .map(|(kind, rest)| (kind, rest.split_once('/').unwrap()))
        .unwrap();
    let mut pod = pod(fields);
    pod["spec"]["serviceAccountName"] = name.into();
    within(namespace, named(name, workload(kind, &pod)))
}

/// The workload with a pod on each of the nodes, as a snapshot has them.
pub fn app_on(description: &str, fields: &[&str], nodes: &[&str]) -> Vec<Value> {
    let app = app(description, fields);
    let [kind, namespace, name] =
        [&app["kind"], &app["metadata"]["namespace"], &app["metadata"]["name"]]
            .map(|own| own.as_str().unwrap());
    let replica = |node| {
        let mut pod = running(&format!("{namespace}/{name}-{node} {node}"), fields);
        pod["spec"]["serviceAccountName"] = name.into();
        if kind != "Deployment" {
            return owned_by(kind, name, pod);
        }
        pod["metadata"]["labels"]["pod-template-hash"] = "5d9c".into();
        owned_by("ReplicaSet", &format!("{name}-5d9c"), pod)
    };
    nodes.iter().map(replica).chain([app.clone()]).collect()
}

/// A bare pod as [`running`] describes it, with one label and under this service account.
pub fn spawned(place: &str, label: &str, account: &str, fields: &[&str]) -> Value {
    let (mut pod, (key, value)) = (running(place, fields), label.split_once('=').unwrap());
    pod["metadata"]["labels"] = json!({key: value});
    pod["spec"]["serviceAccountName"] = account.into();
    pod
}

pub fn finished(mut pod: Value) -> Value {
    pod["status"] = json!({"phase": "Succeeded"});
    pod
}

pub fn annotated(name: &str, annotations: &[(&str, &str)]) -> Value {
    let mut namespace = namespace(name, json!({}));
    for (key, value) in annotations {
        namespace["metadata"]["annotations"][*key] = (*value).into();
    }
    namespace
}

fn cluster(nodes: &[&str], apps: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let usual = [
        app("DaemonSet kube-system/kube-proxy", &[TOLERATE_ALL]),
        app(
            "DaemonSet monitoring/node-exporter",
            &["tolerations: [{operator: Exists, effect: NoSchedule}]"],
        ),
        app("Deployment shop/web", &[]),
    ];
    nodes
        .iter()
        .map(|node| host(&format!("{node} kubernetes.io/os=linux")))
        .chain(usual)
        .chain(apps)
        .collect()
}

pub fn kubeadm() -> Vec<Value> {
    cluster(
        &[
            &format!("cp-1 {ROLE}/control-plane {ROLE}/control-plane:NoSchedule"),
            "worker-1 rack=a",
            "gpu-1 rack=a gpu=true nvidia.com/gpu.present=true nvidia.com/gpu=present:NoSchedule +nvidia.com/gpu=8",
            "gpu-2 rack=b gpu=true nvidia.com/gpu.present=true nvidia.com/gpu=present:NoSchedule +nvidia.com/mig-1g.10gb=7",
            "db-1 rack=b node-type=database dedicated=database:NoExecute node.kubernetes.io/disk-pressure:NoSchedule",
        ],
        [
            app("DaemonSet calico-system/calico-node", &[TOLERATE_ALL, "hostNetwork: true"]),
            app("Deployment tigera-operator/tigera-operator", &[TOLERATE_ALL]),
            app("DaemonSet metallb-system/speaker", &[&tolerate(&format!("{ROLE}/control-plane"))]),
            app("DaemonSet gpu-operator/device-plugin", &[&tolerate("nvidia.com/gpu")]),
            app("StatefulSet bank/postgres", &[&tolerate("dedicated")]),
            app("Job ml/train", &[ONE_GPU]),
        ],
    )
}

pub fn k3s() -> Vec<Value> {
    cluster(&[&format!("server {ROLE}/control-plane=true {ROLE}/master=true"), "agent"], [])
}

pub fn rke2() -> Vec<Value> {
    cluster(
        &[
            &format!(
                "server {ROLE}/control-plane=true {ROLE}/etcd=true CriticalAddonsOnly=true:NoExecute"
            ),
            "agent",
        ],
        [
            app("DaemonSet kube-system/rke2-canal", &[TOLERATE_ALL, "hostNetwork: true"]),
            app(
                "Deployment cattle-system/cattle-cluster-agent",
                &[&tolerate("CriticalAddonsOnly")],
            ),
        ],
    )
}

pub fn eks() -> Vec<Value> {
    let gpu = "karpenter.sh/nodepool=gpu karpenter.sh/capacity-type=on-demand +nvidia.com/gpu=1";
    cluster(
        &[
            "ip-1 eks.amazonaws.com/nodegroup=system CriticalAddonsOnly=true:NoSchedule",
            "ip-2 karpenter.sh/nodepool=default karpenter.sh/capacity-type=on-demand karpenter.sh/disrupted:NoSchedule",
            &format!(
                "ip-3 {gpu} karpenter.k8s.aws/instance-gpu-name=a10g nvidia.com/gpu=true:NoSchedule"
            ),
            &format!("ip-4 {gpu} karpenter.k8s.aws/instance-gpu-name=t4 nvidia.com/gpu:NoSchedule"),
            "ip-5 karpenter.sh/nodepool=inferentia aws.amazon.com/neuron=true:NoSchedule +aws.amazon.com/neuroncore=2",
        ],
        [
            app("Deployment karpenter/karpenter", &[&tolerate("CriticalAddonsOnly")]),
            app("Deployment ml/serve", &[ONE_GPU]),
        ],
    )
}

pub fn gke() -> Vec<Value> {
    let (pool, gpu) = (
        "cloud.google.com/gke-nodepool",
        "nvidia.com/gpu=present:NoSchedule +nvidia.com/gpu=2 cloud.google.com/gke-accelerator",
    );
    let spot = "cloud.google.com/gke-spot=true cloud.google.com/gke-spot=true:NoSchedule";
    cluster(
        &[
            &format!("gke-1 {pool}=default"),
            &format!("gke-2 {pool}=l4 {gpu}=nvidia-l4"),
            &format!("gke-3 {pool}=t4-spot {gpu}=nvidia-tesla-t4 {spot}"),
            &format!("gke-4 {pool}=spot {spot}"),
        ],
        [
            app("DaemonSet gmp-system/collector", &[TOLERATE_ALL]),
            app("CronJob ml/nightly", &[ONE_GPU, &tolerate("cloud.google.com/gke-spot")]),
        ],
    )
}

pub fn aks() -> Vec<Value> {
    let (pool, spot) =
        ("kubernetes.azure.com/agentpool", "kubernetes.azure.com/scalesetpriority=spot");
    cluster(
        &[
            &format!(
                "aks-1 {pool}=system kubernetes.azure.com/mode=system CriticalAddonsOnly=true:NoSchedule"
            ),
            &format!("aks-2 {pool}=user"),
            &format!(
                "aks-3 {pool}=gpunp kubernetes.azure.com/accelerator=nvidia sku=gpu:NoSchedule +nvidia.com/gpu=1"
            ),
            &format!("aks-4 {pool}=cheap {spot} {spot}:NoSchedule"),
        ],
        [
            app("Deployment gatekeeper-system/gatekeeper", &[&tolerate("CriticalAddonsOnly")]),
            app("DaemonSet gpu-resources/nvidia-device-plugin", &[&tolerate("sku")]),
        ],
    )
}

/// An ML company on EKS: Karpenter with one GPU NodePool at zero, Fargate, and a payments team with its own nodes.
pub fn ml_company() -> Vec<Value> {
    let (pool, gpu, agent) = (
        "karpenter.sh/nodepool",
        "nvidia.com/gpu=true:NoSchedule",
        "agent.example.com/starting-up",
    );
    let (spot, machine) = ("karpenter.sh/capacity-type=spot", "karpenter.k8s.aws/instance-family");
    let startup = format!("startupTaints: [{{key: {agent}, effect: NoSchedule}}]");
    let on_payments = [&*tolerate("dedicated"), "nodeSelector: {team: payments}"].join(", ");
    cluster(
        &[
            "system-1 eks.amazonaws.com/nodegroup=system CriticalAddonsOnly=true:NoSchedule",
            &format!("general-1 {pool}=general kubernetes.io/arch=amd64"),
            &format!("general-2 {pool}=general kubernetes.io/arch=amd64 {spot}"),
            &format!("arm-1 {pool}=arm kubernetes.io/arch=arm64 arch=arm64:NoSchedule"),
            &format!("l4-1 {pool}=l4 {machine}=g6 {gpu} +nvidia.com/gpu=2"),
            &format!("l4-2 {pool}=l4 {machine}=g6 {gpu} {agent}:NoSchedule"),
            &format!("a100-1 {pool}=a100 {machine}=p4d {gpu} +nvidia.com/gpu=8"),
            "payments-1 eks.amazonaws.com/nodegroup=payments team=payments dedicated=payments:NoSchedule",
            "payments-gpu-1 eks.amazonaws.com/nodegroup=payments-gpu team=payments dedicated=payments:NoSchedule +nvidia.com/gpu=2",
            "fargate-1 eks.amazonaws.com/compute-type=fargate eks.amazonaws.com/compute-type=fargate:NoSchedule",
        ],
        [
            node_pool("general", &startup),
            node_pool(
                "arm arch=arm64:NoSchedule",
                "requirements: [{key: kubernetes.io/arch, operator: In, values: [arm64]}]",
            ),
            node_pool(&format!("l4 {gpu}"), &format!("{}, {startup}", family("g6"))),
            node_pool(&format!("a100 {gpu}"), &family("p4d")),
            node_pool(&format!("h100 {gpu}"), &format!("{}, {startup}", family("p5"))),
            app(
                "Deployment karpenter/karpenter",
                &[
                    &tolerate("CriticalAddonsOnly"),
                    "nodeSelector: {eks.amazonaws.com/nodegroup: system}",
                ],
            ),
            app("DaemonSet gpu-operator/device-plugin", &[&tolerate("nvidia.com/gpu")]),
            app("DaemonSet logging/fluent-bit", &[TOLERATE_ALL]),
            app("Deployment keda/keda-operator", &["schedulerName: fargate-scheduler"]),
            app("Deployment serving/llm", &[ONE_GPU, &format!("nodeSelector: {{{pool}: l4}}")]),
            app("Job research/train", &[ONE_GPU, &format!("nodeSelector: {{{pool}: a100}}")]),
            app("Deployment payments/api", &[&on_payments]),
            app("Deployment payments/fraud-model", &[ONE_GPU, &on_payments]),
            app(
                "Deployment shop/images",
                &[&tolerate("arch"), "nodeSelector: {kubernetes.io/arch: arm64}"],
            ),
            app(
                "Deployment shop/careless",
                &[TOLERATE_ALL, "nodeSelector: {kubernetes.io/os: linux}"],
            ),
        ],
    )
}

/// OpenShift, with infra nodes and a project that its annotation keeps on some of the workers.
pub fn openshift() -> Vec<Value> {
    let (os, infra) = ("node.openshift.io/os_id=rhcos", format!("{ROLE}/infra"));
    let on_masters = format!("nodeSelector: {{{ROLE}/master: ''}}");
    cluster(
        &[
            &format!("master-0 {os} {ROLE}/master {ROLE}/control-plane {ROLE}/master:NoSchedule"),
            &format!("infra-0 {os} {infra} {infra}=reserved:NoSchedule"),
            &format!("worker-0 {os} {ROLE}/worker region=east"),
            &format!("worker-1 {os} {ROLE}/worker region=west"),
        ],
        [
            annotated("openshift-etcd", &[("openshift.io/node-selector", "")]),
            annotated("east-only", &[("openshift.io/node-selector", "region=east")]),
            app("Deployment east-only/ledger", &["nodeSelector: {region: east}"]),
            app(
                "Deployment openshift-ingress/router",
                &[&tolerate(&infra), &format!("nodeSelector: {{{infra}: ''}}")],
            ),
            app(
                "Deployment openshift-apiserver/apiserver",
                &[&tolerate(&format!("{ROLE}/master")), &on_masters],
            ),
            finished(running(
                "openshift-kube-apiserver/installer-7-master-0 master-0",
                &[TOLERATE_ALL],
            )),
            running("openshift-etcd/etcd-guard-master-0 master-0", &[TOLERATE_ALL]),
        ],
    )
}

/// A university's cluster, which PodNodeSelector and PodTolerationRestriction divide, and where JupyterHub,
/// CI runners and Airflow spawn bare pods.
pub fn university() -> Vec<Value> {
    let physics = r#"[{"key": "department", "operator": "Equal", "value": "physics", "effect": "NoSchedule"}]"#;
    let on = |key: &str, label: &str| format!("{}, nodeSelector: {{{label}}}", tolerate(key));
    cluster(
        &[
            &format!("cp-1 {ROLE}/control-plane {ROLE}/control-plane:NoSchedule"),
            "worker-1 room=a",
            "worker-2 room=b",
            "physics-1 department=physics department=physics:NoSchedule",
            "user-1 hub.jupyter.org/node-purpose=user hub.jupyter.org/dedicated=user:NoSchedule",
            "batch-1 purpose=batch batch=true:NoSchedule",
        ],
        [
            annotated(
                "physics",
                &[(NODE_SELECTOR, "department=physics"), (DEFAULT_TOLERATIONS, physics)],
            ),
            annotated("library", &[(NODE_SELECTOR, "room=b")]),
            app("Deployment physics/simulation", &[]),
            app("StatefulSet library/catalogue", &[]),
            app("Deployment jupyter/hub", &[]),
            app("Deployment airflow/scheduler", &[]),
            app("Deployment ci/manager", &[]),
            spawned(
                "jupyter/jupyter-user-1",
                "component=singleuser-server",
                "default",
                &[&on("hub.jupyter.org/dedicated", "hub.jupyter.org/node-purpose: user")],
            ),
            finished(spawned(
                "ci/runner-1",
                "actions-ephemeral-runner=True",
                "runner",
                &[&on("batch", "purpose: batch")],
            )),
            finished(spawned(
                "airflow/task-1",
                "dag_id=nightly",
                "worker",
                &[&on("batch", "purpose: batch")],
            )),
            running("shop/debugger cp-1", &[TOLERATE_ALL]),
        ],
    )
}
