//! Takes each workload through admission, and mends the draft where it would deny the next pod, or keep it from
//! a node that its siblings run on. A workload gets only what it shows that it needs, and else a warning.

use itertools::Itertools;

use super::draft::{DraftPolicy, DraftProtection, Grants};
use super::nodes::{DraftNode, DraftNodes, NodeSet};
use super::roles::{self, Role};
use super::workloads::{Sample, Workload};
use crate::admission::{ClusterView, Context, DryRun, Finding, Reason};
use crate::api::{RequiredNodeAffinity, TolerationOperator};
use crate::policy::{Policy, ProtectedNodes};

const CONTROL_PLANE: &str = ProtectedNodes::CONTROL_PLANE;
/// The taint of the nodes that clouds keep for add-ons. Whatever names it says that it is one.
const ADD_ON_TAINT_KEY: &str = "CriticalAddonsOnly";
/// Beside the pools that it runs on, a workload gets a commented-out rule in this many.
const MAX_WITHHELD: usize = 3;

const TOLERATES_TOO_MUCH: &str = "these tolerate more than they need, so their next pods will be denied. Narrow their tolerations. \
    Or uncomment their rules above, or set onTrespass: Fence to keep them off by affinity.";
const ON_CONTROL_PLANE: &str = "these could land on the control plane and are no add-ons, so their next pods will be denied. \
    Narrow their tolerations and selectors, or set onTrespass: Fence under controlPlane.";
const NOT_EVERYWHERE: &str = "these have rules only for the pools that they select, since a wider rule would open more nodes, or the \
    control plane, to a tenant. Their templates will be denied, and so will their pods elsewhere. Narrow their tolerations, or give each \
    a service account of its own and a rule.";
const ONE_OFF: &str = "nothing is known to create these pods again, so they have no rule. They would be denied or moved.";
const DENIED: &str = "the next pods of these will be denied, and poolguard audit says why.";
const MOVED: &str =
    "these run on nodes that their next pods will not get, and poolguard audit says why.";

struct Mender<'m, 'c> {
    draft: &'m mut DraftPolicy,
    nodes: &'m DraftNodes<'c>,
    workload: &'m Workload<'m>,
    sample: &'m Sample<'m>,
    has_changed: bool,
}

/// One round, which says whether it changed the draft. A change can affect other workloads, so the warnings hold
/// only after a round that made none. Workloads that the policy does not touch are dropped from the list.
pub fn mend(
    draft: &mut DraftPolicy,
    policy: &Policy,
    cluster: &ClusterView<'_>,
    nodes: &DraftNodes<'_>,
    workloads: &mut Vec<&Workload<'_>>,
) -> bool {
    draft.warnings.clear();
    draft.pools.iter_mut().for_each(|pool| pool.protection.withheld.clear());
    let mut has_changed = false;
    workloads.retain(|workload| {
        let context = Context { policy, cluster, namespace: &workload.name.namespace };
        let mut is_affected = false;
        for sample in &workload.samples {
            let mut mender = Mender { draft, nodes, workload, sample, has_changed: false };
            is_affected |= mender.mend(context);
            has_changed |= mender.has_changed;
        }
        is_affected
    });
    has_changed
}

impl Mender<'_, '_> {
    /// Whether admission has any effect on the sample, or its pods run where the next cannot.
    fn mend(&mut self, context: Context<'_>) -> bool {
        let Ok(next) = self.sample.origin.next_pod(context, &self.sample.pod) else {
            self.warn(DENIED);
            return true;
        };
        if !next.denials.is_empty() {
            self.admit(context.policy, &next.denials);
            return true;
        }
        // A pod whose own selectors keep it to its pool gets no patch, and still depends on that route.
        let spec = &self.sample.pod.spec;
        let selects =
            !spec.node_selector.is_empty() || spec.affinity.is_some() || !spec.node_name.is_empty();
        next.dry_run.is_some_and(|dry_run| {
            self.keep_in_place(context.policy, &dry_run)
                || !dry_run.verdict.patch.is_empty()
                || selects
        })
    }

    fn admit(&mut self, policy: &Policy, denials: &[Finding]) {
        if self.workload.role == Role::OneOff {
            return self.warn(ONE_OFF);
        }
        let of_reason = |reason| denials.iter().filter(move |denial| denial.reason == reason);
        let targets = of_reason(Reason::Trespass).flat_map(Finding::pools).unique().collect_vec();
        if !targets.is_empty() {
            return self.let_in(policy, &targets);
        }
        let pool = of_reason(Reason::Confinement).find_map(|denial| denial.pool.as_deref());
        if !pool.is_some_and(|pool| self.make_preferred(pool)) {
            self.warn(DENIED);
        }
    }

    fn let_in(&mut self, policy: &Policy, targets: &[&str]) {
        let (workload, sample, nodes) = (self.workload, self.sample, self.nodes);
        let keeps_off_control_plane =
            policy.control_plane.is_some() && !targets.contains(&CONTROL_PLANE);
        let is_an_add_on = matches!(workload.role, Role::DaemonSet | Role::AddOn);
        if is_an_add_on && !self.may_go_everywhere() {
            return self.let_in_where_it_runs(targets);
        }
        if is_an_add_on && sample.tolerates_any_key() && !keeps_off_control_plane {
            self.has_changed |= grant(&mut self.draft.allow, workload, sample);
            return;
        }
        let (needed, others): (Vec<&str>, Vec<&str>) =
            targets.iter().partition(|target| self.needs(target));
        needed.iter().for_each(|target| self.allow(target));
        let has_a_pool = self.draft.pools.iter().any(|pool| {
            sample.names_a_taint_of(&pool.protection) && sample.runs_on(&pool.protection)
        });
        let (mut withheld, mut is_on_control_plane) = (0, false);
        for &name in &others {
            let Some(target) = self.draft.protection(name) else { continue };
            let is_tainted =
                nodes.among(&target.members).all(|member| !member.node.taints.is_empty());
            // A toleration for its own nodes may open others on paper. A fence keeps it working, and grants nothing.
            let is_a_side_effect = !sample.tolerates_any_key()
                && !sample.runs_on(target)
                && (!sample.may_use(target, nodes) || has_a_pool && name != CONTROL_PLANE);
            if is_a_side_effect && is_tainted && target.fence_because.is_none() {
                target.fence_because = Some(format!(
                    "{} tolerates these nodes, and has no use for them",
                    workload.name
                ));
                self.has_changed = true;
            } else if name == CONTROL_PLANE {
                is_on_control_plane = true;
            } else if sample.runs_on(target) || withheld < MAX_WITHHELD {
                grant(&mut target.withheld, workload, sample);
                withheld += 1;
            }
        }
        [
            (withheld > 0, TOLERATES_TOO_MUCH),
            (is_on_control_plane, ON_CONTROL_PLANE),
            (others.is_empty(), DENIED),
        ]
        .into_iter()
        .filter(|(applies, _)| *applies)
        .for_each(|(_, warning)| self.warn(warning));
    }

    /// False for a tenant's DaemonSet that tolerates everything and selects only tainted nodes, and where a rule
    /// would also open the control plane to an ordinary workload.
    fn may_go_everywhere(&self) -> bool {
        let (namespace, spec) = (&*self.workload.name.namespace, &self.sample.pod.spec);
        let is_untainted = |position| {
            self.nodes
                .all
                .get(position)
                .is_some_and(|own: &DraftNode<'_>| own.node.taints.is_empty())
        };
        let is_confined = || {
            let selected = self.nodes.selected_by(spec).collect_vec();
            selected.len() < self.nodes.all.len() && !selected.into_iter().any(is_untainted)
        };
        let is_a_tenants =
            self.workload.role == Role::DaemonSet && !roles::is_add_on_namespace(namespace);
        let is_too_wide = is_a_tenants && self.sample.tolerates_any_key() && is_confined();
        !is_too_wide
            && !self
                .draft
                .careless_accounts
                .contains(&(namespace.to_owned(), spec.service_account().to_owned()))
    }

    /// Grants the pools whose nodes its selectors leave open, and never the control plane.
    fn let_in_where_it_runs(&mut self, targets: &[&str]) {
        for &name in targets {
            let (sample, nodes) = (self.sample, self.nodes);
            let is_used =
                self.draft.pool(name).is_some_and(|pool| sample.may_use(&pool.protection, nodes));
            if is_used { self.allow(name) } else { self.warn(NOT_EVERYWHERE) }
        }
    }

    /// Whether the workload shows that it is meant for the pool of this name, or for the control plane.
    fn needs(&self, name: &str) -> bool {
        let (sample, nodes) = (self.sample, self.nodes);
        let pool =
            self.draft.pools.iter().find(|pool| pool.name == name).map(|pool| &pool.protection);
        let pool = match (self.workload.role, pool) {
            (Role::DaemonSet | Role::AddOn, _) => return true,
            (Role::Ordinary, Some(pool)) => pool,
            (Role::Ordinary | Role::OneOff, _) => return false,
        };
        let has_its_accelerator = || {
            nodes.among(&pool.members).any(|member| {
                sample.accelerators().any(|family| member.accelerators.contains(family))
            })
        };
        let is_for_anyone =
            pool.is_a_caution() || pool.taints.iter().all(|taint| taint.key == ADD_ON_TAINT_KEY);
        let shows_use = || {
            sample.runs_on(pool)
                || sample.prefers(pool, nodes)
                || (is_for_anyone || sample.nodes.is_empty() && self.singles_out(pool))
                    && sample.may_use(pool, nodes)
        };
        sample.names_a_taint_of(pool) && shows_use()
            || sample.is_kept_to(pool, nodes)
            || sample.runs_on(pool) && has_its_accelerator()
    }

    /// Whether a toleration is for this pool's taint, and for no other value of that key that a pool has.
    fn singles_out(&self, pool: &DraftProtection) -> bool {
        pool.taints.iter().any(|taint| {
            let mut others = self.draft.pools.iter().flat_map(|other| &other.protection.taints);
            self.sample.naming(taint).is_some_and(|toleration| {
                toleration.operator == TolerationOperator::Equal
                    || !others.any(|other| other.key == taint.key && other.value != taint.value)
            })
        })
    }

    /// Whether some node that it uses is lost to it.
    fn keep_in_place(&mut self, policy: &Policy, next: &DryRun<'_>) -> bool {
        let (sample, nodes) = (self.sample, self.nodes);
        let Ok(stored) = next.stored() else { return false };
        let (before, after) =
            (RequiredNodeAffinity::of(&next.created.spec), RequiredNodeAffinity::of(&stored.spec));
        let used = || {
            sample
                .nodes
                .iter()
                .zip(nodes.among(&sample.nodes))
                .map(|(position, used)| (*position, &used.node))
        };
        let mut lost: NodeSet = used()
            .filter(|(_, node)| before.matches(node) && !after.matches(node))
            .map(|(position, _)| position)
            .collect();
        if sample.nodes.is_empty()
            && !next.verdict.patch.is_empty()
            && nodes.selected_by(&stored.spec).next().is_none()
        {
            lost.extend(nodes.selected_by(&next.created.spec));
        }
        // Only a pod shows all its tolerations. One that lacks some came before the taint, or by nodeName.
        let is_a_pod = sample.origin.source.is_none_or(|source| source.is_daemon_set());
        let has_drifted =
            is_a_pod && used().any(|(_, node)| stored.spec.untolerated(node).next().is_some());
        if !lost.is_empty() && !self.regain(policy, next, &lost) || has_drifted {
            self.warn(if self.workload.role == Role::OneOff { ONE_OFF } else { MOVED });
        }
        !lost.is_empty() || has_drifted
    }

    /// Changes the draft so that the workload may have these nodes, if it should.
    fn regain(&mut self, policy: &Policy, next: &DryRun<'_>, lost: &NodeSet) -> bool {
        if self.workload.role == Role::OneOff {
            return false;
        }
        let holding = self
            .draft
            .pools
            .iter()
            .filter(|pool| !pool.protection.members.is_disjoint(lost))
            .collect_vec();
        if let Some(fenced) = holding
            .iter()
            .find(|pool| next.verdict.fenced.contains(&pool.name))
            .map(|pool| pool.name.clone())
        {
            if self.needs(&fenced) {
                self.allow(&fenced);
            }
            return self.has_changed;
        }
        let is_a_later_pool = self.sample.accelerators().next().is_some()
            && holding.iter().any(|pool| {
                pool.preferred_because.is_none()
                    && pool.accelerator_route.takes(&self.workload.name.namespace)
            });
        let Some(first) = next.verdict.routed.first() else { return false };
        let (reason, namespace) = (
            format!("{} also runs in a later pool", self.workload.name),
            &*self.workload.name.namespace,
        );
        // The draft may have changed since the policy was made from it, at the start of this round.
        let did_spill = policy.pools.iter().any(|pool| pool.name == *first && pool.spills);
        match self.draft.pool(first) {
            Some(pool)
                if is_a_later_pool && !did_spill && !pool.namespaces.contains_key(namespace) =>
            {
                pool.spill_because.get_or_insert(reason);
                self.has_changed = true;
                true
            }
            _ => self.make_preferred(first),
        }
    }

    /// False for a pool that is `Preferred` already, or that a namespace must keep to.
    fn make_preferred(&mut self, pool: &str) -> bool {
        let pool = self
            .draft
            .pool(pool)
            .filter(|pool| pool.preferred_because.is_none() && pool.namespaces.is_empty());
        let is_changed = pool
            .map(|pool| {
                pool.preferred_because =
                    Some(format!("{} is not kept to these nodes", self.workload.name))
            })
            .is_some();
        self.has_changed |= is_changed;
        is_changed
    }

    fn allow(&mut self, target: &str) {
        if let Some(target) = self.draft.protection(target) {
            self.has_changed |= grant(&mut target.allow, self.workload, self.sample);
        }
    }

    fn warn(&mut self, warning: &str) {
        self.draft.warnings.entry(warning.into()).or_default().insert(self.workload.name.clone());
    }
}

/// Whether the workload is new to the rule.
fn grant(grants: &mut Grants, workload: &Workload<'_>, sample: &Sample<'_>) -> bool {
    let account =
        (workload.name.namespace.to_string(), sample.pod.spec.service_account().to_owned());
    grants.entry(account).or_default().insert(workload.name.clone())
}
