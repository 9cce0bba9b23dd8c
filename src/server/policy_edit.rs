//! Validates a write to the policy's ConfigMap.
//!
//! An invalid policy is denied, with two exceptions that only warn. In an upgrade, the policy may use
//! fields that this binary does not know. And if the stored policy is invalid too, the write may be a
//! step towards repairing it.

use std::marker::PhantomData;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;

use super::policy_files::parse_config_map;
use super::review::{ReviewIdentity, TypedReview};
use super::version;
use crate::admission::{Finding, Severity, Verdict};

/// The chart puts this on the ConfigMap.
const IMAGE_ANNOTATION: &str = "poolguard.dev/image";

/// The verdict on a review of the ConfigMap.
pub fn validate(body: &[u8]) -> serde_json::Result<(ReviewIdentity<'_>, Verdict)> {
    let review = TypedReview::<ConfigMap>::parse(body, PhantomData)?;
    let finding = review.objects.and_then(|(new, old)| check_policy(&new, old.as_ref()));
    Ok((review.identity, Verdict { findings: Vec::from_iter(finding), ..Verdict::default() }))
}

/// `None` if the new policy is valid.
fn check_policy(new: &ConfigMap, old: Option<&ConfigMap>) -> Option<Finding> {
    let error = format!("{:#}", parse_config_map(new).err()?);
    let is_for_a_later_version =
        new.labels().get(version::LABEL).is_some_and(|version| version::is_later(version));
    let changes_image = old.is_some_and(|old| {
        old.annotations().get(IMAGE_ANNOTATION) != new.annotations().get(IMAGE_ANNOTATION)
    });
    let is_upgrade =
        is_for_a_later_version || changes_image && new.annotations().contains_key(IMAGE_ANNOTATION);
    let (severity, problem, fix) = if is_upgrade
        || old.is_some_and(|old| parse_config_map(old).is_err())
    {
        let fix = "The running replicas keep their last good policy, and a replica that cannot read this one will not start.";
        (Severity::Warn, format!("{}.", error.replace('\n', ". ")), fix)
    } else {
        (Severity::Deny, format!("{error}."), "The policy in force is unchanged.")
    };
    Some(Finding::new(severity, problem, fix.to_owned()))
}
