use poolguard::admission::Severity;

use super::POOLS;
use crate::support::assert_mentions;
use crate::support::in_process::InProcessWebhook;
use crate::support::objects::*;

fn in_mode(mode: &str) -> InProcessWebhook {
    InProcessWebhook::new(&format!("mode: {mode}{POOLS}"))
}

#[test]
fn warn_routes_but_only_warns_where_it_would_deny_or_fence() {
    assert_eq!(in_mode("Warn").create("shop", &pod(&[ONE_GPU])).mutation.routed, ["gpu"]);
    in_mode("Warn")
        .create("shop", &pod(&[TOLERATE_ALL]))
        .warned(&["Would be denied: spec.tolerations[0]"]);
    in_mode("Warn")
        .create("shop", &pod(&[ONE_GPU, "nodeSelector: {gpu: 'no'}"]))
        .warned(&["rules out pool \"gpu\""]);

    let blameless = pod(&[ZERO_GPUS, &tolerate("nvidia.com/gpu")]);
    assert_eq!(
        in_mode("Warn").create("shop", &blameless).warned(&["Would be fenced", "pool \"gpu\""]),
        blameless
    );
}

#[test]
fn audit_changes_nothing_and_records_what_enforce_would_do() {
    for (fields, record) in [
        (&[ONE_GPU][..], "Would be routed to pool \"gpu\"."),
        (&[TOLERATE_ALL], "Would be denied: spec.tolerations[0]"),
        (&[ZERO_GPUS, &tolerate("nvidia.com/gpu")], "Would be fenced"),
        (&["resourceClaims: [{name: a, resourceClaimName: b}]"], "ResourceClaim \"b\""),
    ] {
        let admission = in_mode("Audit").create("shop", &pod(fields));
        assert_mentions(&admission.said(Severity::Audit), &[record]);
        admission.untouched();
    }
    assert_eq!(in_mode("Audit").create("shop", &pod(&[ONE_GPU])).validation.findings, []);
}

#[test]
fn each_pool_has_its_own_mode() {
    let webhook = InProcessWebhook::new(&format!(
        "mode: Audit\ncontrolPlane: {{mode: Enforce}}{POOLS}  mode: Warn"
    ));
    let admission = webhook.create("shop", &pod(&[TOLERATE_ALL]));
    for (severity, pool) in
        [(Severity::Deny, "controlPlane"), (Severity::Warn, "payments"), (Severity::Audit, "gpu")]
    {
        let pools: Vec<_> =
            admission.validation.findings_of(severity).map(|one| one.pool.as_deref()).collect();
        assert_eq!(pools, [Some(pool)]);
    }
}

#[test]
fn a_pool_in_audit_is_never_a_candidate() {
    let webhook = InProcessWebhook::new(&format!("mode: Audit{POOLS}  mode: Enforce"));
    let routed = webhook.create("payments", &pod(&[ONE_GPU])).admitted();
    assert_eq!(required_terms(&routed)[0]["matchExpressions"][0]["key"], "team");
    let tolerations = routed["spec"]["tolerations"].as_array().unwrap();
    assert!(
        tolerations.iter().all(|toleration| toleration["key"] == "dedicated"),
        "{tolerations:?}"
    );
}
