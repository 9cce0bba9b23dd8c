//! Another mutating webhook, whose name sorts after "poolguard".

use std::sync::Arc;

use axum::Router;
use axum::routing::post;
use base64::prelude::{BASE64_STANDARD, Engine};
use hyper_util::rt::TokioIo;
use hyper_util::service::TowerToHyperService;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::{Installation, POOLS};
use crate::support::local_cluster::Kubectl;
use crate::support::objects::*;
use crate::support::process::provider;
use crate::support::{eventually, yaml};

/// Applies `patch` to each pod of the user's namespace, for as long as the runtime lives.
fn inject(user: &Kubectl, patch: Value) -> Runtime {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = config
        .with_no_client_auth()
        .with_single_cert(vec![identity.cert.der().clone()], identity.signing_key.into());
    let tls = tokio_rustls::TlsAcceptor::from(Arc::new(config.unwrap()));
    let answer = async move |body: String| {
        let uid = serde_json::from_str::<Value>(&body).unwrap()["request"]["uid"].take();
        let patch = BASE64_STANDARD.encode(patch.to_string());
        let response = json!({"uid": uid, "allowed": true, "patchType": "JSONPatch", "patch": patch, "warnings": ["injected"]});
        ([("content-type", "application/json")], json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}).to_string())
    };
    let service = TowerToHyperService::new(Router::new().route("/", post(answer)));

    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let url = format!("https://{}/", listener.local_addr().unwrap());
    runtime.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let stream = TokioIo::new(tls.accept(stream).await.unwrap());
            tokio::spawn(
                hyper::server::conn::http1::Builder::new()
                    .serve_connection(stream, service.clone()),
            );
        }
    });

    // Configurations run in the order of their names.
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": format!("zz-{}", user.namespace)},
        "webhooks": [{
            "name": "injector.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": BASE64_STANDARD.encode(identity.cert.pem())},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": user.namespace}},
            "rules": [{"operations": ["CREATE"], "apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"]}],
        }],
    });
    user.as_admin().create(&configuration).ok();
    eventually("the injector", || {
        user.dry_run(&pod(&[])).stderr.contains("injected").then_some(())
    });
    runtime
}

#[test]
#[ignore = "needs a control plane"]
fn a_gpu_sidecar_that_it_adds_is_routed_and_a_toleration_is_validated() {
    let install = Installation::with_policy(POOLS);
    let [shop, other] = ["shop", "other"].map(|name| install.cluster.tenant(name, json!({})));
    let _replicas = install.start(1);
    let sidecar = yaml("{name: sidecar, image: app, resources: {limits: {nvidia.com/gpu: '1'}}}");
    let _injector =
        inject(&shop, json!([{"op": "add", "path": "/spec/containers/-", "value": sidecar}]));
    assert_eq!(shop.schedule(&pod(&[])), "gpu-1");

    let _injector = inject(
        &other,
        json!([{"op": "add", "path": "/spec/tolerations/-", "value": {"operator": "Exists"}}]),
    );
    other
        .create(&pod(&[]))
        .denied(&["spec.tolerations[2] (any key, Exists)", "control-plane nodes"]);
}
