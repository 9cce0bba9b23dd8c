//! Well-formed reviews, and the answers to them on the wire.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::Pod;
use kube::core::admission::{AdmissionRequest, AdmissionReview};
use poolguard::admission::RequestObject;
use poolguard::server::review::Review;
use serde_json::{Value, json};

use super::{RawClient, message};
use crate::support::objects::*;
use crate::support::process::{Server, agent, tls_trusting};
use crate::support::{assert_mentions, policy_text};

const GPU_POLICY: &str = include_str!("../../examples/gpu.yaml");
/// Recorded from kube-apiserver 1.34.3.
const RECORDED: [&str; 3] = [
    include_str!("../data/plain-9k.json"),
    include_str!("../data/gpu-9k.json"),
    include_str!("../data/gpu-135k.json"),
];

fn patch_of(response: &Value) -> Value {
    assert_eq!(response["patchType"], "JSONPatch");
    serde_json::from_slice(&BASE64_STANDARD.decode(response["patch"].as_str().unwrap()).unwrap())
        .unwrap()
}

#[test]
fn the_readmes_examples_show_a_patch_and_a_denial() {
    let server = Server::start(None, &[]);
    let (_, patched) = server.post("/mutate", include_str!("../../examples/reviews/gpu-pod.json"));
    let toleration = json!({"key": "nvidia.com/gpu", "operator": "Exists", "effect": "NoSchedule"});
    assert_eq!(
        patch_of(&patched),
        json!([{"op": "add", "path": "/spec/tolerations", "value": [toleration]}])
    );

    let (status, denied) =
        server.post("/validate", include_str!("../../examples/reviews/control-plane-pod.json"));
    assert_eq!(
        (status, &denied["allowed"], &denied["status"]["code"]),
        (200, &json!(false), &json!(403))
    );
    assert_mentions(message(&denied), &["control-plane nodes", "controlPlane.allow"]);
}

#[test]
fn the_narrow_view_agrees_with_kubes_full_types() {
    for body in RECORDED {
        let full: AdmissionRequest<Pod> =
            serde_json::from_str::<AdmissionReview<Pod>>(body).unwrap().try_into().unwrap();
        let narrow = Review::parse(body.as_bytes()).unwrap();
        let (RequestObject::NewPod(pod), Some(Pod { spec: Some(spec), .. })) =
            (&narrow.request.object, &full.object)
        else {
            panic!("not a new pod");
        };
        assert_eq!(
            (&*narrow.identity.uid, Some(&*narrow.request.namespace)),
            (&*full.uid, full.namespace.as_deref())
        );
        assert_eq!(Some(&*narrow.request.user.username), full.user_info.username.as_deref());
        assert_eq!(json!(pod.spec.tolerations), json!(spec.tolerations));
        let requests = spec
            .containers
            .iter()
            .flat_map(|container| container.resources.as_ref()?.requests.as_ref());
        itertools::assert_equal(
            pod.spec.requested_resources(),
            requests.flat_map(|map| map.keys()),
        );
    }
}

#[test]
fn a_recorded_gpu_pod_passes_validation_only_once_it_is_patched() {
    let server = Server::start(Some(GPU_POLICY), &[]);
    let mut review: Value = serde_json::from_str(RECORDED[1]).unwrap();
    assert_mentions(
        message(&server.post("/validate", review.to_string()).1),
        &["does not keep this pod to pool \"gpu\""],
    );

    let (_, mutation) = server.post("/mutate", review.to_string());
    assert_eq!(mutation["auditAnnotations"], json!({"routed": "gpu"}));
    let patch: json_patch::Patch = serde_json::from_value(patch_of(&mutation)).unwrap();
    json_patch::patch(&mut review["request"]["object"], &patch).unwrap();
    for path in ["/validate", "/mutate"] {
        assert_eq!(
            server.post(path, review.to_string()).1,
            json!({"uid": review["request"]["uid"], "allowed": true})
        );
    }
}

#[test]
fn a_users_text_cannot_break_a_warning_or_a_log_line() {
    let server = Server::start(Some(&policy_text("mode: Warn")), &[]);
    let mut hostile = pod(&[]);
    hostile["spec"]["tolerations"] =
        json!([{"key": CONTROL_PLANE, "value": format!("a\n{}", "é".repeat(500))}]);
    let mut review = review("shop", &hostile, None);
    review["request"]["name"] = "a\nforged line\x1b[2J".into();
    let (_, response) = server.post("/validate", review.to_string());
    let warnings: Vec<String> = serde_json::from_value(response["warnings"].clone()).unwrap();
    assert_mentions(&warnings.concat(), &["Would be denied", "controlPlane.allow"]);
    assert!(
        warnings.iter().all(|warning| warning.len() < 256 && !warning.contains('\n')),
        "{warnings:?}"
    );
    let line = server.log_line("decision");
    assert!(line.contains("forged line") && !line.contains('\x1b'), "{line}");
}

#[test]
fn what_places_no_pod_is_allowed() {
    let server = Server::start(None, &[]);
    let trespasser = pod(&[TOLERATE_ALL]);
    for change in [
        json!({"operation": "DELETE", "object": null}),
        json!({"subResource": "status"}),
        json!({"kind": {"kind": "ConfigMap"}, "object": {"spec": 1}}),
    ] {
        let mut review = review("shop", &trespasser, Some(&pod(&[])));
        json_patch::merge(&mut review["request"], &change);
        assert_eq!(server.post("/validate", review.to_string()).1["allowed"], true, "{change}");
    }
}

#[test]
#[ignore = "waits for a minute"]
fn a_connection_idle_for_a_minute_still_works() {
    let server = Server::start(None, &[]);
    let mut stream = server.connect();
    assert_mentions(&stream.validate(RECORDED[0]), &["200 OK"]);
    std::thread::sleep(std::time::Duration::from_secs(61));
    assert_mentions(&stream.validate(RECORDED[0]), &["200 OK"]);
}

#[test]
fn a_client_ca_shuts_out_clients_without_its_certificate() {
    use ureq::tls::{Certificate, ClientCert, PrivateKey};
    let identity = |name: &str| rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let (trusted, untrusted) = (identity("apiserver"), identity("stranger"));
    let client_ca = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&client_ca, trusted.cert.pem()).unwrap();
    let server = Server::start(None, &["--client-ca", client_ca.path().to_str().unwrap()]);

    let post_as = |client: Option<&rcgen::CertifiedKey<rcgen::KeyPair>>| {
        let certificate = client.map(|client| {
            let key = PrivateKey::from_pem(client.signing_key.serialize_pem().as_bytes()).unwrap();
            ClientCert::new_with_certs(&[Certificate::from_der(client.cert.der()).to_owned()], key)
        });
        let tls =
            tls_trusting(&[&server.certificate_file("ca.crt")]).client_cert(certificate).build();
        server.post_with(&agent(tls), "/validate", RECORDED[0]).map(|(status, _)| status).ok()
    };
    assert_eq!(
        [post_as(Some(&trusted)), post_as(Some(&untrusted)), post_as(None)],
        [Some(200), None, None]
    );
}
