//! Malformed and oversized reviews are refused, and the server goes on.

use serde_json::{Value, json};

use super::message;
use crate::support::assert_mentions;
use crate::support::objects::*;
use crate::support::process::Server;

/// A valid review with the uid `big`, padded with spaces to this length.
pub fn padded_to(bytes: usize) -> String {
    let start = r#"{"request":{"uid":"big","kind":{"kind":"Pod"},"namespace":"shop","operation":"CREATE","object":{"spec":{}}},"#;
    let end = r#""apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview"}"#;
    format!("{start}{}{end}", " ".repeat(bytes - start.len() - end.len()))
}

#[test]
fn a_review_of_a_custom_kind_that_gets_no_verdict_is_admitted() {
    let server = Server::start(None, &[]);
    let kind = r#""kind":{"group":"ray.io","kind":"RayCluster"}"#;
    let of_size = |bytes| padded_to(bytes).replace(r#""kind":{"kind":"Pod"}"#, kind);
    for body in
        [of_size(300).replace("CREATE", "UPDATE"), of_size(300)[..200].to_owned(), of_size(8 << 20)]
    {
        let (status, response) = server.post("/validate", body);
        assert_eq!(
            json!([status, response["uid"], response["allowed"]]),
            json!([200, "big", true])
        );
    }
}

#[test]
fn a_malformed_review_is_refused_with_its_uid_and_the_cause() {
    let server = Server::start(None, &[]);
    for (change, cause) in [
        (json!({"apiVersion": "admission.k8s.io/v1beta1"}), "expected `admission.k8s.io/v1`"),
        (json!({"request": {"kind": null}}), "missing field `kind`"),
        (json!({"request": {"object": null}}), "missing field `object`"),
        (json!({"request": {"namespace": null}}), "missing field `namespace`"),
        (json!({"request": {"operation": "UPDATE"}}), "missing field `oldObject`"),
        (json!({"request": {"operation": "create"}}), "unknown variant `create`"),
        (json!({"request": {"object": {"spec": null}}}), "missing field `spec`"),
        (json!({"request": {"object": {"spec": []}}}), "expected an object"),
        (json!({"request": {"object": {"spec": {"tolerations": "all"}}}}), "expected a sequence"),
        (
            json!({"request": {"kind": {"group": "apps", "kind": "Deployment"}}}),
            "missing field `template`",
        ),
    ] {
        let mut broken = review("shop", &pod(&[]), None);
        json_patch::merge(&mut broken, &change);
        for path in ["/mutate", "/validate"] {
            let (status, response) = server.post(path, broken.to_string());
            assert_eq!(
                json!([status, response["uid"], response["allowed"], response["status"]["code"]]),
                json!([200, "review-1", false, 400])
            );
            assert_mentions(message(&response), &[cause]);
        }
    }
}

#[test]
fn a_repeated_field_cannot_hide_a_toleration() {
    let twice = padded_to(300).replace(
        r#""spec":{}"#,
        r#""spec":{"tolerations":[{"operator":"Exists"}],"tolerations":[]}"#,
    );
    assert_mentions(
        message(&Server::start(None, &[]).post("/validate", twice).1),
        &["duplicate field `tolerations`"],
    );
}

#[test]
fn a_review_cut_short_keeps_its_uid() {
    let (_, response) = Server::start(None, &[]).post("/validate", &padded_to(300)[..40]);
    assert_eq!((&response["uid"], &response["allowed"]), (&json!("big"), &json!(false)));
    assert_mentions(message(&response), &["EOF"]);
}

#[test]
fn a_body_with_no_uid_is_an_http_error_and_the_server_lives_on() {
    let server = Server::start(None, &[]);
    let nested = format!("{{\"a\":{}", "[".repeat(1 << 20));
    for body in [
        &b""[..],
        b"null",
        b"{}",
        b"[]",
        b"\xff\xfe",
        br#"{"request":{"uid":7}}"#,
        nested.as_bytes(),
    ] {
        let (status, response) = server.post("/mutate", body);
        assert_eq!((status, &response["allowed"]), (400, &Value::Bool(false)));
        assert_mentions(message(&response), &["cannot read this AdmissionReview"]);
    }
    assert_eq!(server.post("/validate", padded_to(300)).1["allowed"], true);
}

#[test]
fn the_size_limit_is_eight_mebibytes() {
    let server = Server::start(None, &[]);
    assert_eq!(server.post("/validate", padded_to(8 << 20)).1["allowed"], true);
    for bytes in [(8 << 20) + 1, 20 << 20] {
        let (_, response) = server.post("/validate", padded_to(bytes));
        assert_eq!(
            json!([response["uid"], response["allowed"], response["status"]["code"]]),
            json!(["big", false, 413])
        );
        assert_mentions(message(&response), &["limit of 8 MiB"]);
    }
}
