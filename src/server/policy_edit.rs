//! Refuses a bad edit to the policy's ConfigMap, but never a repair or an upgrade.

use std::marker::PhantomData;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use super::policy_loader::policy_in;
use super::review::{ReviewIdentity, TypedReview};
use super::version;
use crate::admission::{Finding, Reason, Severity, Verdict};

/// The chart puts both on the ConfigMap.
const VERSION_LABEL: &str = "app.kubernetes.io/version";
const IMAGE_ANNOTATION: &str = "poolguard.dev/image";

pub fn judge(body: &[u8]) -> serde_json::Result<(ReviewIdentity<'_>, Verdict)> {
    let change = TypedReview::<ConfigMap>::parse(body, PhantomData)?;
    let finding = change.objects.and_then(|(new, old)| finding(&new, old.as_ref()));
    Ok((change.identity, Verdict { findings: Vec::from_iter(finding), ..Verdict::default() }))
}

fn finding(new: &ConfigMap, old: Option<&ConfigMap>) -> Option<Finding> {
    let error = format!("{:#}", policy_in(new).err()?);
    let is_for_a_later_version =
        new.labels().get(VERSION_LABEL).is_some_and(|version| version::is_later(version));
    let changes_image = old.is_some_and(|old| {
        old.annotations().get(IMAGE_ANNOTATION) != new.annotations().get(IMAGE_ANNOTATION)
    });
    let is_upgrade =
        is_for_a_later_version || changes_image && new.annotations().contains_key(IMAGE_ANNOTATION);
    let (severity, problem, fix) = if is_upgrade || old.is_some_and(|old| policy_in(old).is_err()) {
        let fix = "The running replicas keep their last good policy, and a replica that cannot read this one will not start.";
        (Severity::Warn, format!("{}.", error.replace('\n', ". ")), fix)
    } else {
        (Severity::Deny, format!("{error}."), "The policy in force is unchanged.")
    };
    Some(Finding { reason: Reason::Other, severity, pool: None, problem, fix: fix.to_owned() })
}
