//! The commands and the server see the same pod.
//!
//! The server parses a pod directly. The commands first cut it down to the fields that
//! `src/snapshot/interned_pod.rs` lists. If a test here fails after a parser has learnt a field, add
//! the field to that list. If a parser learns an annotation, add it to the fixture too.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use poolguard::admission::RequestObject;
use poolguard::api::{ObjectKind, Pod, SchedulingSpec, WorkloadKind};
use poolguard::server::review::Review;
use poolguard::snapshot::{ClusterSnapshot, InternedPod, PodRecord, RawObject};
use serde::de::{DeserializeOwned, Error, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};
use serde_json::{Value, json};

use crate::support::objects::review;
use crate::support::yaml;

fn every_field_pod() -> Value {
    yaml(include_str!("../data/every-field-pod.yaml"))
}

/// The JSON field names of a k8s-openapi struct, which it passes to any deserializer.
fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    struct FieldRecorder<'a>(&'a mut &'static [&'static str]);

    impl<'de> Deserializer<'de> for FieldRecorder<'_> {
        type Error = serde::de::value::Error;

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(Error::custom("there is no data"))
        }

        forward_to_deserialize_any! {
            bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields: &[&str] = &[];
    T::deserialize(FieldRecorder(&mut fields)).ok();
    assert!(!fields.is_empty(), "{} is not a struct", std::any::type_name::<T>());
    fields
}

#[track_caller]
fn assert_sets_every_field_of<T: DeserializeOwned>(object: &Value) {
    let zero_values = [json!(null), json!(false), json!(0), json!(""), json!([]), json!({})];
    for field in field_names::<T>() {
        assert!(!zero_values.contains(&object[field]), "set {field} in every-field-pod.yaml");
    }
}

/// The pod with every field, and pods with only one, since one field can hide the loss of another.
fn sample_pods() -> Vec<Value> {
    let full = every_field_pod();
    let with_spec = |spec| {
        let mut pod = full.clone();
        pod["spec"] = spec;
        pod
    };
    let fields = full["spec"].as_object().unwrap();
    let one_field = fields.iter().map(|(field, value)| with_spec(json!({field: value})));
    let sources = field_names::<core::Volume>().iter().filter(|field| **field != "name");
    let one_volume =
        sources.map(|source| with_spec(json!({"volumes": [{"name": "data", *source: {}}]})));
    [full.clone()].into_iter().chain(one_field).chain(one_volume).collect()
}

/// A workload with the pod as its template, at the path that the table of kinds gives.
fn workload_of(kind: WorkloadKind, pod: &Value) -> Value {
    let mut workload = json!({
        "apiVersion": kind.api_names().api_version(),
        "kind": kind.name(),
        "metadata": {"name": "app", "labels": {"not": "the-templates"}},
    });
    let path = kind.spec_path().strip_suffix(".spec").unwrap();
    *path.split('.').fold(&mut workload, |parent, key| &mut parent[key]) =
        json!({"metadata": pod["metadata"], "spec": pod["spec"]});
    workload
}

/// What `check` keeps of an object in a file. The JSON is indented, as kubectl writes it.
fn as_manifest(kind: ObjectKind, object: &Value) -> InternedPod {
    let json = &format!("{object:#}");
    ClusterSnapshot::new("default").propose(RawObject { kind, json }).unwrap().unwrap().interned
}

/// A cluster that holds only this object.
fn snapshot_of(kind: ObjectKind, object: &Value) -> ClusterSnapshot {
    let mut snapshot = ClusterSnapshot::new("default");
    snapshot.add(RawObject { kind, json: &object.to_string() }).unwrap();
    snapshot
}

fn as_pod_record(pod: &Value) -> PodRecord {
    *snapshot_of(ObjectKind::Pod, pod).pods.into_values().next().unwrap()
}

fn without(mut object: Value, parent: &str, field: &str) -> Value {
    object.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(field);
    object
}

/// Compares both of the stored pod's views with those parsed directly from `pod`.
#[track_caller]
fn assert_same_views(stored: &InternedPod, pod: &Value) {
    let (pod, spec) = (pod.to_string(), pod["spec"].to_string());
    assert_eq!(stored.pod().unwrap(), serde_json::from_str::<Pod>(&pod).unwrap());
    // `SchedulingSpec` has no `PartialEq`, and its derived `Debug` shows every field.
    assert_eq!(
        format!("{:?}", stored.scheduling().unwrap()),
        format!("{:?}", serde_json::from_str::<SchedulingSpec>(&spec).unwrap())
    );
}

/// Compares the stored pod with the one that the server reads in a review of `object`.
#[track_caller]
fn assert_same_as_reviewed(stored: &InternedPod, object: &Value) {
    // An update takes another path through the parser than a creation.
    for old in [None, Some(object)] {
        let body = review("shop", object, old).to_string();
        let reviewed = match Review::parse(body.as_bytes()).unwrap().request.object {
            RequestObject::NewPod(pod) | RequestObject::ChangedPod { new: pod, .. } => pod,
            RequestObject::Workload(workload) => workload.template,
            other => panic!("no pod in {other:?}"),
        };
        assert_eq!(stored.pod().unwrap(), reviewed, "{}", object["kind"]);
    }
}

#[test]
fn the_fixture_sets_every_field_that_kubernetes_has() {
    let pod = every_field_pod();
    let spec = &pod["spec"];
    assert_sets_every_field_of::<ObjectMeta>(&pod["metadata"]);
    assert_sets_every_field_of::<core::PodSpec>(spec);
    assert_sets_every_field_of::<core::Affinity>(&spec["affinity"]);
    assert_sets_every_field_of::<core::Container>(&spec["containers"][0]);
    assert_sets_every_field_of::<core::Container>(&spec["initContainers"][0]);
    assert_sets_every_field_of::<core::EphemeralContainer>(&spec["ephemeralContainers"][0]);

    let typed: core::Pod = serde_json::from_value(pod.clone()).unwrap();
    assert_eq!(json!(typed), pod, "the fixture has a field that Kubernetes does not");
}

#[test]
fn a_pods_manifest_reads_as_the_server_reads_it() {
    for pod in sample_pods() {
        let stored = as_manifest(ObjectKind::Pod, &pod);
        assert_same_views(&stored, &pod);
        assert_same_as_reviewed(&stored, &pod);
    }
}

#[test]
fn the_template_of_every_workload_kind_reads_as_the_server_reads_it() {
    for (kind, pod) in itertools::iproduct!(WorkloadKind::ALL.iter().copied(), &sample_pods()) {
        let (workload, kind) = (workload_of(kind, pod), ObjectKind::Workload(kind));
        let record = snapshot_of(kind, &workload).workloads.into_values().next().unwrap();
        for stored in [as_manifest(kind, &workload), record.template] {
            assert_same_views(&stored, pod);
            assert_same_as_reviewed(&stored, &workload);
        }
    }
}

/// On purpose, so that replicas on different nodes share one stored spec.
#[test]
fn a_pod_in_the_cluster_differs_only_in_keeping_its_node_name_apart() {
    for pod in sample_pods() {
        let record = as_pod_record(&pod);
        assert_eq!(record.node.as_deref(), pod["spec"]["nodeName"].as_str());
        assert_same_views(&record.interned, &without(pod, "/spec", "nodeName"));
    }
}

/// On purpose: the DaemonSet controller pins each pod to its node through the node affinity.
#[test]
fn a_daemon_sets_pod_loses_its_node_affinity_once_it_is_scheduled() {
    let mut scheduled = every_field_pod();
    scheduled["metadata"]["ownerReferences"][0]["kind"] = "DaemonSet".into();
    let pending = without(scheduled.clone(), "/spec", "nodeName");
    assert_same_views(&as_pod_record(&pending).interned, &pending);
    assert_same_views(
        &as_pod_record(&scheduled).interned,
        &without(pending, "/spec/affinity", "nodeAffinity"),
    );
}

#[test]
fn the_record_of_whom_a_pod_was_admitted_for_is_stored() {
    let mut marked = without(every_field_pod(), "/spec", "nodeName");
    marked["metadata"]["annotations"]["poolguard.dev/admitted-for"] =
        r#"{"groups":["sre"]}"#.into();
    assert_same_views(&as_pod_record(&marked).interned, &marked);
}

/// On purpose: the annotation counts only in a request from a kubelet, which no command makes.
#[test]
fn the_mirror_annotation_is_not_stored() {
    let mut mirror = every_field_pod();
    mirror["metadata"]["annotations"]["kubernetes.io/config.mirror"] = "hash".into();
    assert!(serde_json::from_str::<Pod>(&mirror.to_string()).unwrap().claims_to_be_a_mirror());
    assert_same_views(&as_manifest(ObjectKind::Pod, &mirror), &every_field_pod());
}

/// On purpose: the controller adds these volumes to each pod. Admission reads no volumes.
#[test]
fn a_stateful_sets_claim_templates_are_stored_as_a_volume() {
    let pod = without(every_field_pod(), "/spec", "volumes");
    let mut stateful_set = workload_of(WorkloadKind::StatefulSet, &pod);
    stateful_set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}}]);
    let stored = as_manifest(ObjectKind::Workload(WorkloadKind::StatefulSet), &stateful_set);
    assert_same_views(&stored, &every_field_pod());
    assert_same_as_reviewed(&stored, &stateful_set);
}
