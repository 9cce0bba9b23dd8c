//! The policy snippets and kubectl commands that fix a workload's findings.

use itertools::Itertools;

use super::{WorkloadAuditor, lossy_pods};
use crate::api::WorkloadKind;
use crate::policy::ProtectedNodes;
use crate::reports::audit::restarts::Risk;
use crate::reports::audit::{Fix, FixMethod};
use crate::reports::formatting::{allow_rule, kubectl, yaml};
use crate::reports::workload_pods::NamedPod;

impl WorkloadAuditor<'_, '_> {
    pub(super) fn allow_fix<'t>(
        &self,
        targets: impl IntoIterator<Item = &'t str>,
        service_account: &str,
    ) -> Fix {
        let allow = format!("  allow:\n  - {}", allow_rule(&self.name.namespace, service_account));
        let (policy, mut opens_every_value) = (self.context.policy, false);
        let entries = targets.into_iter().filter_map(|target| {
            policy.entry_name(target).inspect(|entry| opens_every_value |= *entry != target)
        });
        let (control_plane, pools): (Vec<_>, Vec<_>) =
            entries.unique().partition(|target| *target == ProtectedNodes::CONTROL_PLANE);
        let mut parts: Vec<_> =
            control_plane.iter().map(|key| format!("{key}:\n{allow}")).collect();
        parts.extend((!pools.is_empty()).then(|| "pools:".to_owned()));
        parts.extend(pools.iter().map(|pool| format!("- name: {}\n{allow}", yaml(pool))));
        let action = if opens_every_value {
            "Allow it, in the pool of every value of that label."
        } else {
            "Allow it."
        };
        Fix::by(action, FixMethod::Policy(parts.join("\n")))
    }

    fn loses_work(&self) -> bool {
        !self.is_top || lossy_pods::loses_work(self.name)
    }

    /// `kubectl rollout restart` where that replaces the pods, and otherwise their deletion, if that
    /// loses nothing and has no `risk`.
    pub(super) fn replace_fix(&self, pods: &[NamedPod<'_>], risk: Option<&Risk>) -> Fix {
        use WorkloadKind::{DaemonSet, Deployment, StatefulSet};
        if let Some(risk) = risk {
            return Fix::manual(risk.to_string());
        }
        if self.workload.is_bare() {
            return Fix::manual(
                "Have its owner move its work. No controller would create it again.",
            );
        }
        if self.loses_work() {
            return lossy_pods::wait_fix();
        }
        let is_rolled = !self
            .workload
            .workload
            .is_some_and(|workload| workload.controller_settings.waits_for_deletion);
        let method = match [Deployment, StatefulSet, DaemonSet]
            .iter()
            .find(|kind| self.name.is(**kind) && is_rolled)
        {
            Some(kind) => {
                let target = format!("{}/{}", kind.name().to_lowercase(), self.name.name);
                FixMethod::Command(kubectl(
                    "rollout restart --namespace",
                    [&*self.name.namespace, &target],
                ))
            }
            None => self.delete_command(pods),
        };
        Fix::by("Once the policy is enforced, replace its pods.", method)
    }

    fn delete_command(&self, pods: &[NamedPod<'_>]) -> FixMethod {
        let names = pods.iter().map(|pod| &*pod.name.name);
        FixMethod::Command(kubectl(
            "delete pod --namespace",
            [&*self.name.namespace].into_iter().chain(names),
        ))
    }
}
