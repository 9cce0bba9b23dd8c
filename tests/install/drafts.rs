//! Under `init`'s draft, the next pod of everything that runs is admitted and can go where its siblings run,
//! unless the draft warns of that workload by name.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use serde_json::{Value, json};

use super::Installation;
use crate::support::api::Api;
use crate::support::command::{WorkDir, column, list, namespace};
use crate::support::custom_workloads::definition;
use crate::support::distributions::{self, DEFAULT_TOLERATIONS, NODE_SELECTOR};
use crate::support::local_cluster::{LocalCluster, place};
use crate::support::objects::{WORKLOAD_KINDS, binding};
use crate::support::{assert_mentions, eventually, policy_text};

/// The label by which a pod is traced to the object of the shape that it is from.
const SOURCE: &str = "source";
const FARGATE: (&str, &str) = ("fargate-scheduler", "fargate-1");

/// A workload or a bare pod.
struct Source {
    /// As a draft names it.
    name: String,
    namespace: String,
    object: Value,
}

impl Source {
    fn of(object: &Value, index: usize) -> Option<Self> {
        let kind = object["kind"]
            .as_str()
            .filter(|kind| *kind == "Pod" || WORKLOAD_KINDS.contains(kind))?;
        let [namespace, name] =
            ["namespace", "name"].map(|field| object["metadata"][field].as_str().unwrap());
        let mut source = Self {
            name: format!("{kind} {namespace}/{name}"),
            namespace: namespace.into(),
            object: object.clone(),
        };
        let pointer = source.template_pointer();
        source.object.pointer_mut(pointer)?["metadata"]["labels"][SOURCE] =
            index.to_string().into();
        Some(source)
    }

    fn template_pointer(&self) -> &'static str {
        match self.object["kind"].as_str() {
            Some("Pod") => "",
            Some("CronJob") => "/spec/jobTemplate/spec/template",
            _ => "/spec/template",
        }
    }

    fn next_pod(&self) -> Value {
        let template = self.object.pointer(self.template_pointer()).unwrap();
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "next-", "namespace": self.namespace}, "spec": template["spec"]})
    }

    fn pods_path(&self) -> String {
        let labels = &self.object.pointer(self.template_pointer()).unwrap()["metadata"]["labels"];
        format!(
            "/api/v1/namespaces/{}/pods?labelSelector={SOURCE}={}",
            self.namespace,
            labels[SOURCE].as_str().unwrap()
        )
    }

    /// The nodes of its pods, once it has some and the scheduler has seen them all.
    fn places(&self, cluster: &LocalCluster, api: &Api) -> BTreeSet<String> {
        let (kind, name) = (&self.object["kind"], &self.object["metadata"]["name"]);
        eventually(&self.name, || {
            let wanted = match kind.as_str() {
                Some("DaemonSet") => {
                    let status = cluster
                        .admin_in(&self.namespace)
                        .get(&format!("daemonset {}", name.as_str()?))["status"]
                        .take();
                    status["observedGeneration"]
                        .as_u64()
                        .and(status["desiredNumberScheduled"].as_u64())?
                }
                _ => 1,
            };
            let pods = api.must("GET", &self.pods_path(), &json!({}))["items"].take();
            let places: BTreeSet<_> = pods
                .as_array()?
                .iter()
                .map(|pod| place_with_fargate(api, pod))
                .collect::<Option<_>>()?;
            (places.len() as u64 >= wanted).then_some(places)
        })
    }
}

/// Does what Fargate's scheduler does, which is to bind a pod whatever its tolerations.
fn place_with_fargate(api: &Api, pod: &Value) -> Option<String> {
    if pod["spec"]["schedulerName"] == FARGATE.0 && pod["spec"]["nodeName"].is_null() {
        let [namespace, name] =
            ["namespace", "name"].map(|field| pod["metadata"][field].as_str().unwrap());
        api.must(
            "POST",
            &format!("/api/v1/namespaces/{namespace}/pods/{name}/binding"),
            &binding(name, FARGATE.1),
        );
    }
    place(pod)
}

/// Creates the shape, and lets the real controllers and scheduler make and place its pods.
fn build(cluster: &LocalCluster, shape: &[Value]) -> Vec<Source> {
    let admin = cluster.admin();
    let sources = shape
        .iter()
        .enumerate()
        .filter_map(|(index, object)| Source::of(object, index))
        .collect_vec();
    admin.create(&definition("karpenter.sh", "NodePool", "Cluster", &["v1"])).ok();
    admin.run("wait --for condition=Established customresourcedefinitions --all").ok();
    let account = |source: &Source| {
        let name = source.next_pod()["spec"]["serviceAccountName"]
            .as_str()
            .unwrap_or("default")
            .to_owned();
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": source.namespace}})
    };
    let namespaces = sources.iter().map(|source| namespace(&source.namespace, json!({})));
    let cluster_wide =
        shape.iter().filter(|object| object["metadata"]["namespace"].is_null()).cloned();
    for objects in
        [namespaces.collect_vec(), cluster_wide.collect(), sources.iter().map(account).collect()]
    {
        admin.feed("apply --server-side -f -", list(&objects)).ok();
    }
    admin
        .feed(
            "create -f -",
            list(&sources.iter().map(|source| source.object.clone()).collect_vec()),
        )
        .ok();
    for Source { namespace, object, .. } in
        sources.iter().filter(|source| source.object["kind"] == "CronJob")
    {
        let name = object["metadata"]["name"].as_str().unwrap();
        cluster.admin_in(namespace).run(&format!("create job {name}-1 --from cronjob/{name}")).ok();
    }
    sources
}

/// Checks the property, and that the draft warns of exactly these workloads. Returns the draft.
fn keeps_working(shape: &[Value], warned: &[&str]) -> String {
    let plugins = "--enable-admission-plugins=PodNodeSelector,PodTolerationRestriction";
    let install = Installation::around(LocalCluster::with(&[plugins], ""));
    let (cluster, api, dir) =
        (&install.cluster, Api::of(&install.cluster, "admin"), WorkDir::new());
    let sources = build(cluster, shape);
    let before: BTreeMap<_, _> =
        sources.iter().map(|source| (&source.name, source.places(cluster, &api))).collect();
    assert!(!before.values().flatten().any(|place| place == "Pending"), "{before:?}");
    for Source { namespace, object, .. } in
        sources.iter().filter(|source| source.object["status"].is_object())
    {
        let path = format!(
            "/api/v1/namespaces/{namespace}/pods/{}/status",
            object["metadata"]["name"].as_str().unwrap()
        );
        api.must("PATCH", &path, &json!({"status": object["status"]}));
    }

    let draft = dir.ask(cluster, "init", "").ok();
    let named = draft.lines().filter_map(|line| line.strip_prefix("#   ")).sorted().dedup();
    assert_eq!(named.collect_vec(), warned, "{draft}");
    let (_, body) = draft.split_once(&policy_text("")).unwrap();
    let install = install.install(body);
    let (cluster, _replicas) = (&install.cluster, install.start(1));
    install.await_policy();
    // From here on, only the draft sends these namespaces' pods to their nodes.
    cluster
        .admin()
        .run(&format!("annotate namespaces --all {NODE_SELECTOR}- {DEFAULT_TOLERATIONS}-"))
        .ok();

    for source in sources.iter().filter(|source| !warned.contains(&&*source.name)) {
        let nodes = &before[&source.name];
        if source.object["kind"] == "DaemonSet" {
            api.must("DELETE", &source.pods_path(), &json!({"gracePeriodSeconds": 0}));
            assert_eq!(&source.places(cluster, &api), nodes, "{}\n{draft}", source.name);
            continue;
        }
        let admitted = api.dry_run(&source.next_pod());
        assert_eq!(admitted.error(), None, "{}\n{draft}", source.name);
        for node in nodes {
            let mut pod = source.next_pod();
            pod["spec"] = admitted.body["spec"].clone();
            pod["spec"]["nodeSelector"]["kubernetes.io/hostname"] = (**node).into();
            let pods = format!("/api/v1/namespaces/{}/pods", source.namespace);
            let path = format!(
                "{pods}/{}",
                api.must("POST", &pods, &pod)["metadata"]["name"].as_str().unwrap()
            );
            let placed = eventually("the scheduler", || {
                place_with_fargate(&api, &api.must("GET", &path, &json!({})))
            });
            assert_eq!(&placed, node, "{}\n{draft}", source.name);
            api.must("DELETE", &path, &json!({"gracePeriodSeconds": 0}));
        }
    }
    let audit = dir.ask(cluster, "audit -o json", "").report();
    let findings = audit["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|finding| finding["workload"].is_object());
    for workload in findings.map(|finding| &finding["workload"]) {
        let name = column(&json!([workload["namespace"], workload["name"]]), "").join("/");
        assert!(warned.iter().any(|warned| warned.ends_with(&name)), "{audit:#}\n{draft}");
    }
    draft
}

#[test]
#[ignore = "needs a control plane"]
fn an_ml_company_on_eks() {
    let draft = keeps_working(&distributions::ml_company(), &["Deployment shop/careless"]);
    assert_mentions(
        &draft,
        &["No nodes now, from NodePool h100", "[payments]  # All its pods run here"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn openshift() {
    let draft = keeps_working(&distributions::openshift(), &[]);
    assert_mentions(&draft, &["[east-only]  # Its node-selector annotation"]);
}

#[test]
#[ignore = "needs a control plane"]
fn a_university_with_annotations_and_spawners() {
    let draft = keeps_working(&distributions::university(), &["Pod shop/debugger"]);
    assert_mentions(
        &draft,
        &["[physics]  # Its node-selector annotation", "[library]  # Its node-selector annotation"],
    );
}

#[test]
#[ignore = "needs a control plane"]
fn kubeadm() {
    // Its own node is under disk pressure, so it runs on a worker and shows no need of its toleration.
    keeps_working(&distributions::kubeadm(), &["StatefulSet bank/postgres"]);
}

#[test]
#[ignore = "needs a control plane"]
fn gke() {
    keeps_working(&distributions::gke(), &[]);
}

#[test]
#[ignore = "needs a control plane"]
fn aks() {
    keeps_working(&distributions::aks(), &[]);
}
