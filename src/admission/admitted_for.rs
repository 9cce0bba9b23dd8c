//! Records on a pod the user whose `users` or `groups` rule let it in, since the pod is judged again
//! at its binding, which a scheduler sends.
//!
//! The record is an annotation, and only a pod that needs such a rule gets one. It holds just the
//! names that the policy mentions, so it discloses no others. No tenant can forge it: the match
//! conditions send every pod that brings or changes one, and validation accepts only the value that
//! mutation would write for the sender.

use super::UserInfo;
use super::checks::reach::Reach;
use super::context::PodContext;
use super::placement::MutatedPlacement;
use crate::api::Pod;
use crate::policy::Mode;

/// The user that a stored pod's annotation names.
pub fn read<'a>(pod: &'a Pod<'_>) -> Option<UserInfo<'a>> {
    serde_json::from_str(pod.metadata.admitted_for()?).ok()
}

/// The annotation's value, if the pod reaches nodes that it may use only because of who sends it.
pub fn needed<'a>(context: &PodContext<'a>, placement: &MutatedPlacement<'a>) -> Option<String> {
    let (policy, sender) = (context.policy, context.origin.sender()?);
    let groups = sender.groups.iter().filter(|group| policy.named_groups.contains(group));
    let username = Some(&sender.username).filter(|name| policy.named_users.contains(name));
    let mut record = UserInfo {
        username: username.cloned().unwrap_or_default(),
        groups: groups.cloned().collect(),
    };
    if record.username.is_empty() && record.groups.is_empty() {
        return None;
    }
    record.groups.sort_unstable();
    // A rule also opens a node that has its pool's taints without the labels, which leaves no path.
    let anonymous = context.without_user();
    let (reach, anonymous_reach) =
        (Reach::of(context, placement), Reach::of(&anonymous, placement));
    let needs_the_sender = |target| {
        anonymous.is_allowed(target) != Ok(true)
            && !anonymous_reach.paths(target).is_empty()
            && (context.is_allowed(target) == Ok(true) || reach.paths(target).is_empty())
    };
    let is_needed = anonymous_reach.targets_to_check(Mode::Warn).into_iter().any(needs_the_sender);
    is_needed.then(|| serde_json::to_string(&record).ok()).flatten()
}

/// The value that an update may write. Only new tolerations can take a pod somewhere new.
pub fn needed_by_update(context: &PodContext<'_>, old: &Pod<'_>) -> Option<String> {
    let spec = &context.pod.spec;
    let is_added = |toleration| !old.spec.tolerations.contains(toleration);
    let may_move = spec.node_name.is_empty() && spec.tolerations.iter().any(is_added);
    may_move.then(|| needed(context, &MutatedPlacement::of(context))).flatten()
}
