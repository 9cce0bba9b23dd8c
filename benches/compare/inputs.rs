//! Reviews, policies and clusters to measure with. The reviews start from recorded ones.

use serde::Serialize;
use serde_json::{Value, json};

use crate::support::command::{host, owned_by, within};
use crate::support::objects::{CONTROL_PLANE, REQUIRED, named, pin, pod, workload};
use crate::support::policy_text;
use crate::support::volumes::bound_in_zone;

pub const PLAIN: &str = include_str!("../../tests/data/plain-9k.json");
pub const GPU: &str = include_str!("../../tests/data/gpu-9k.json");
pub const LARGE: &str = include_str!("../../tests/data/gpu-135k.json");

pub const ALLOWED: &str = r#""allowed":true"#;
pub const PATCHED: &str = r#""patch":"#;
pub const DENIED: &str = r#""allowed":false"#;

/// A GPU pool, and teams' pools with each kind of route.
pub fn policy(pools: usize) -> String {
    let team = |n| {
        let route = match n % 3 {
            0 => format!("namespaces: ['team-{n}-*']"),
            1 => format!("namespaces: [team-{n}]"),
            _ => format!("namespaces: ['*'], podSelector: {{matchLabels: {{team: t{n}}}}}"),
        };
        format!(
            "- {{name: t{n}, nodes: {{matchLabels: {{team: t{n}}}}}, taints: ['dedicated=t{n}:NoExecute'], route: [{{{route}}}], allow: [{{namespaces: [monitoring]}}]}}\n"
        )
    };
    let gpu = "- {name: gpu, nodes: {matchLabels: {gpu: 'true'}}, taints: ['nvidia.com/gpu:NoSchedule'], route: [{resources: [nvidia.com/gpu]}], allow: [{namespaces: [monitoring]}]}\n";
    policy_text(&format!(
        "controlPlane: {{allow: [{{namespaces: [monitoring]}}]}}\npools:\n{}{gpu}",
        (1..pools).map(team).collect::<String>()
    ))
}

/// The review with its request changed.
pub fn edited(review: &str, change: impl FnOnce(&mut Value)) -> String {
    let mut review: Value = serde_json::from_str(review).unwrap();
    change(&mut review["request"]);
    // The API server writes the objects last, and a map would sort them to the front.
    let mut request = review["request"].take();
    let [new, old] =
        ["object", "oldObject"].map(|key| request.as_object_mut().unwrap().remove(key).unwrap());
    let head = request.to_string();
    let head = head.strip_suffix('}').unwrap();
    format!(
        r#"{{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","request":{head},"object":{new},"oldObject":{old}}}}}"#
    )
}

pub fn tolerating_the_control_plane(review: &str) -> String {
    edited(review, |request| {
        request["object"]["spec"]["tolerations"]
            .as_array_mut()
            .unwrap()
            .push(json!({"key": CONTROL_PLANE, "operator": "Exists"}));
    })
}

/// A GPU pod as the validating webhook gets it.
pub fn routed(review: &str) -> String {
    edited(review, |request| {
        let spec = &mut request["object"]["spec"];
        spec["tolerations"]
            .as_array_mut()
            .unwrap()
            .push(json!({"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"}));
        spec["affinity"]["nodeAffinity"][REQUIRED] = json!({"nodeSelectorTerms": [{"matchExpressions": [{"key": "gpu", "operator": "In", "values": ["true"]}]}]});
    })
}

/// An UPDATE that adds a label to the pod.
pub fn relabelled(review: &str) -> String {
    edited(review, |request| {
        request["operation"] = "UPDATE".into();
        request["oldObject"] = request["object"].clone();
        request["object"]["metadata"]["labels"]["canary"] = "true".into();
    })
}

/// A review of a Deployment with the pod as its template.
pub fn as_deployment(review: &str) -> String {
    edited(review, |request| {
        let managed = request["object"]["metadata"]["managedFields"].take();
        request["kind"] = json!({"group": "apps", "version": "v1", "kind": "Deployment"});
        request["object"] = workload("Deployment", &request["object"]);
        request["object"]["metadata"]["managedFields"] = managed;
    })
}

/// A review of a GPU pod, grown to about this size with environment variables.
pub fn grown_to(bytes: usize) -> String {
    edited(GPU, |request| {
        let variable = |n| json!({"name": format!("SETTING_{n:08}"), "value": "some-value"});
        request["object"]["spec"]["containers"][0]["env"] = (0..bytes / 49).map(variable).collect();
    })
}

/// The review's pod, ready to be created.
pub fn pod_in(review: &str) -> Value {
    let mut pod = serde_json::from_str::<Value>(review).unwrap()["request"]["object"].take();
    pod["metadata"] = json!({"name": "app", "labels": pod["metadata"]["labels"]});
    pod
}

/// The `n`th node: about 9 KB, with 25 labels. The first three are the control plane, a tenth have
/// GPUs, and a tenth are a team's.
pub fn node(n: usize) -> Value {
    let role = match n {
        0..3 => format!("{CONTROL_PLANE} {CONTROL_PLANE}:NoSchedule"),
        _ if n % 10 == 3 => "gpu=true nvidia.com/gpu=present:NoSchedule +nvidia.com/gpu=8".into(),
        _ if n % 10 == 4 => "team=t1 dedicated=t1:NoExecute".into(),
        _ => String::new(),
    };
    let common_labels = itertools::join(
        (0..22).map(|label| format!("node.example.com/property-{label}=value-{}", n % (label + 1))),
        " ",
    );
    let mut node = host(&format!(
        "node-{n} topology.kubernetes.io/zone=zone-{} +cpu=64 +memory=256Gi {role} {common_labels}",
        n % 3
    ));
    let image = |number| json!({"names": [format!("example.com/image-{number}@sha256:{number:064}"), format!("example.com/image-{number}:1.0")], "sizeBytes": 123_456_789});
    node["status"]["images"] = (0..45).map(image).collect();
    node
}

/// The `n`th Deployment. Every tenth asks for a GPU, every fifth has a topology spread constraint,
/// and every seventh has pod anti-affinity.
pub fn deployment(n: usize) -> Value {
    let (name, mut pod) = (format!("app-{n}"), pod(&[]));
    let selector = json!({"matchLabels": {"app": name}});
    let mut main = json!({"name": "main", "image": format!("example.com/{name}:1.0"), "ports": [{"containerPort": 8080}], "resources": {"requests": {"cpu": format!("{}m", 100 + n % 400), "memory": "256Mi"}}});
    main["env"] = (0..12)
        .map(|variable| json!({"name": format!("SETTING_{variable}"), "value": "some-value"}))
        .collect();
    if n.is_multiple_of(10) {
        main["resources"]["limits"] = json!({"nvidia.com/gpu": "1"});
    }
    if n % 5 == 1 {
        pod["spec"]["topologySpreadConstraints"] = json!([{"maxSkew": 1, "topologyKey": "topology.kubernetes.io/zone", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector}]);
    }
    if n % 7 == 2 {
        pod["spec"]["affinity"]["podAntiAffinity"][REQUIRED] =
            json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": selector}]);
    }
    pod["spec"]["containers"] = json!([main]);
    let mut deployment = workload("Deployment", &pod);
    let change = json!({"metadata": {"name": name, "namespace": format!("space-{}", n / 15)}, "spec": {"replicas": 10, "selector": selector, "template": {"metadata": {"labels": {"app": name}}}}});
    json_patch::merge(&mut deployment, &change);
    deployment
}

/// The `n`th of RayClusters, JobSets and PyTorchJobs in turn, each with the templates of two Deployments.
pub fn custom_workload(n: usize) -> Value {
    let [first, second] = [n + 1, n].map(|n| deployment(n)["spec"]["template"].take());
    let [leader, workers] = [(1, first), (4, second)]
        .map(|(replicas, template)| json!({"replicas": replicas, "template": template}));
    let (api_version, kind, spec) = match n % 3 {
        0 => (
            "ray.io/v1",
            "RayCluster",
            json!({"headGroupSpec": leader, "workerGroupSpecs": [workers]}),
        ),
        1 => {
            let job = |spec: Value| json!({"template": {"spec": {"template": spec["template"]}}});
            (
                "jobset.x-k8s.io/v1alpha2",
                "JobSet",
                json!({"replicatedJobs": [job(leader), job(workers)]}),
            )
        }
        _ => (
            "kubeflow.org/v1",
            "PyTorchJob",
            json!({"pytorchReplicaSpecs": {"Master": leader, "Worker": workers}}),
        ),
    };
    json!({"apiVersion": api_version, "kind": kind, "metadata": deployment(n)["metadata"], "spec": spec})
}

/// A cluster with thirty pods to a node: three of DaemonSets, and the rest of Deployments. In one
/// Deployment in five each pod has a label of its own, as the pods of Jobs and StatefulSets do.
pub fn cluster(nodes: usize) -> impl Iterator<Item = Value> {
    let recorded = serde_json::from_str::<Value>(PLAIN).unwrap()["request"]["object"].take();
    let running_pod = move |namespace: &Value, name: String, node: usize, template: &Value| {
        let mut pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": recorded["spec"]});
        json_patch::merge(
            &mut pod,
            &json!({"metadata": {"namespace": namespace, "name": name}, "spec": template["spec"]}),
        );
        pod["spec"]["nodeName"] = format!("node-{node}").into();
        let conditions = ["Initialized", "Ready", "ContainersReady", "PodScheduled"].map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": "2027-01-01T00:00:00Z"}));
        pod["status"] = json!({"phase": "Running", "conditions": conditions});
        pod
    };
    let daemon_pod = running_pod.clone();
    let daemons = itertools::iproduct!(0..3, 0..nodes).map(move |(set, node)| {
        let template = pod(&["tolerations: [{operator: Exists}]", &pin(&format!("node-{node}"))]);
        owned_by(
            "DaemonSet",
            &format!("agent-{set}"),
            daemon_pod(&json!("monitoring"), format!("agent-{set}-{node}"), node, &template),
        )
    });
    let apps = (0..nodes * 27 / 10).flat_map(move |n| {
        let mut app = deployment(n);
        let replicas = (0..10).map(|replica| {
            let template = &mut app["spec"]["template"];
            template["metadata"]["labels"]["pod-template-hash"] = "5d9c".into();
            if n % 5 == 3 {
                template["metadata"]["labels"]["instance"] = format!("app-{n}-{replica}").into();
            }
            let node = (n + replica * 10) % (nodes / 10) * 10
                + if n.is_multiple_of(10) { 3 } else { 5 + (n / 7 + replica) % 5 };
            owned_by(
                "ReplicaSet",
                &format!("app-{n}-5d9c"),
                running_pod(
                    &app["metadata"]["namespace"],
                    format!("app-{n}-5d9c-{replica}"),
                    node,
                    &app["spec"]["template"],
                ),
            )
        });
        replicas.collect::<Vec<_>>().into_iter().chain([deployment(n)])
    });
    (0..nodes).map(node).chain(daemons).chain(apps)
}

/// Three bound volumes to a node, and the StatefulSet `default/db`, which has a hundredth of them and no pods yet.
pub fn storage(nodes: usize) -> impl Iterator<Item = Value> {
    let mut set = within("default", named("db", workload("StatefulSet", &pod(&[]))));
    json_patch::merge(
        &mut set,
        &json!({"spec": {"replicas": 1 + nodes * 3 / 100, "volumeClaimTemplates": [{"metadata": {"name": "data"}}]}}),
    );
    (0..nodes * 3)
        .flat_map(|n| bound_in_zone(&format!("data-db-{n}"), &format!("zone-{}", n % 3)))
        .chain([set])
}

/// As `kubectl get -o json` writes a List.
pub fn write_list(items: impl Iterator<Item = Value>, mut output: impl std::io::Write) {
    write!(output, "{{\n\"apiVersion\": \"v1\",\n\"items\": [").unwrap();
    for (index, item) in items.enumerate() {
        writeln!(output, "{}", if index == 0 { "" } else { "," }).unwrap();
        let indented = serde_json::ser::PrettyFormatter::with_indent(b"    ");
        item.serialize(&mut serde_json::Serializer::with_formatter(&mut output, indented)).unwrap();
    }
    writeln!(output, "\n],\n\"kind\": \"List\"\n}}").unwrap();
}
