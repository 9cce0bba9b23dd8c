//! One pod before one policy: which pools are its own, and where it is welcome.

use std::collections::BTreeSet;

use super::checks::size::{self, Oversize};
use super::cluster_view::{Facts, Gap, ObjectName};
use super::{Caller, WorkloadKind};
use crate::api::{ClaimReference, Pod};
use crate::policy::{Area, Mode, Names, Policy, Pool, Rule, Traits};

/// A resource of this name stands for a claim on the device class that follows.
pub const DEVICE_CLASS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

/// Yes, no, or the fact that it depends on.
pub type Answer = Result<bool, Gap>;

/// What surrounds the pod.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub policy: &'a Policy,
    pub facts: &'a Facts<'a>,
    pub namespace: &'a str,
}

/// How the pod comes to be judged.
#[derive(Clone, Copy)]
pub enum Form<'a> {
    /// It is written by this caller.
    Pod(&'a Caller<'a>),
    /// A controller will write it, so the caller counts for nothing.
    Template(WorkloadKind),
    /// It is stored, and being bound to this node.
    Binding(&'a str),
}

pub struct Case<'a> {
    pub policy: &'a Policy,
    pub facts: &'a Facts<'a>,
    pub namespace: &'a str,
    pub pod: &'a Pod<'a>,
    pub form: Form<'a>,
    /// The pools with a route that the pod matches, in the policy's order.
    pub pools: Vec<&'a Pool>,
    /// The pools that it might belong to, were a fact known.
    pub undecided: Vec<(&'a Pool, Gap)>,
    resources: BTreeSet<&'a str>,
}

impl<'a> Case<'a> {
    pub fn new(setting: Setting<'a>, pod: &'a Pod<'a>, form: Form<'a>) -> Result<Self, Oversize> {
        let Setting { policy, facts, namespace } = setting;
        let resources: BTreeSet<_> = pod.spec.requested_resources().collect();
        size::check(&pod.spec, &resources)?;
        let claims_devices = !pod.spec.resource_claims.is_empty()
            || resources.iter().any(|name| name.starts_with(DEVICE_CLASS_RESOURCE));
        let traits =
            Traits { namespace, resources: &resources, labels: pod.labels(), claims_devices };
        let candidates = policy.pools_found(|index, found| {
            index.routing(&traits, || facts.namespace_labels(namespace).ok(), found)
        });
        let (pools, undecided) = (Vec::new(), Vec::new());
        let mut case = Self { policy, facts, namespace, pod, form, pools, undecided, resources };
        for pool in candidates {
            match case.matches_any(&pool.route) {
                Ok(true) => case.pools.push(pool),
                Ok(false) => {}
                Err(gap) => case.undecided.push((pool, gap)),
            }
        }
        Ok(case)
    }

    /// The pools that route the pod when every mode down to `level` is enforced. Warn routes anyway.
    pub fn routing_pools(&self, level: Mode) -> impl Iterator<Item = &'a Pool> + Clone {
        self.pools.iter().copied().filter(move |pool| pool.guard.mode >= level.min(Mode::Warn))
    }

    /// Whether the pod is routed to the area.
    pub fn belongs_to(&self, area: Area<'_>) -> bool {
        matches!(area, Area::Pool(pool) if self.pools.contains(&pool))
    }

    /// Whether a `route` or an `allow` rule lets the pod in.
    pub fn is_welcome(&self, area: Area<'_>) -> Answer {
        if self.belongs_to(area) {
            return Ok(true);
        }
        let doubts = self.undecided.iter().filter(|(pool, _)| Area::Pool(pool) == area);
        any(doubts.map(|(_, gap)| Err(gap.clone())).chain([self.matches_any(&area.guard().allow)]))
    }

    pub fn is_daemon_set(&self) -> bool {
        matches!(self.form, Form::Template(WorkloadKind::DaemonSet))
    }

    fn matches_any(&self, rules: &[Rule]) -> Answer {
        any(rules.iter().map(|rule| self.matches(rule)))
    }

    fn matches(&self, rule: &Rule) -> Answer {
        let caller = match self.form {
            Form::Pod(caller) => Some(caller),
            Form::Template(_) | Form::Binding(_) => None,
        };
        let groups = caller.into_iter().flat_map(|caller| &caller.groups);
        let is_its_caller = lists_any(&rule.users, caller.map(|caller| &*caller.username))
            && lists_any(&rule.groups, groups.map(|group| &**group));
        if is_its_caller { self.matches_whoever_calls(rule) } else { Ok(false) }
    }

    pub fn matches_whoever_calls(&self, rule: &Rule) -> Answer {
        // The cluster is asked last, so that a missing fact matters only where it decides.
        if !self.matches_at_sight(rule) {
            return Ok(false);
        }
        let by_namespace = rule.namespace_selector.as_ref().map_or(Ok(true), |selector| {
            self.facts.namespace_labels(self.namespace).map(|labels| selector.matches(labels))
        });
        match (&rule.device_classes, by_namespace) {
            (Some(classes), by_namespace @ (Ok(true) | Err(_))) => match self.claims_any(classes) {
                Ok(true) => by_namespace,
                Ok(false) => Ok(false),
                Err(gap) => by_namespace.and(Err(gap)),
            },
            (_, by_namespace) => by_namespace,
        }
    }

    fn matches_at_sight(&self, rule: &Rule) -> bool {
        lists_any(&rule.namespaces, [self.namespace])
            && lists_any(&rule.resources, self.resources.iter().copied())
            && lists_any(&rule.service_accounts, [self.pod.spec.service_account()])
            && rule.pod_selector.as_ref().is_none_or(|selector| selector.matches(self.pod.labels()))
    }

    fn claims_any(&self, classes: &Names) -> Answer {
        let mut implied =
            self.resources.iter().filter_map(|name| name.strip_prefix(DEVICE_CLASS_RESOURCE));
        if implied.any(|class| classes.contains(class)) {
            return Ok(true);
        }
        let asks = |claim: &ClaimReference<'_>| {
            let named = |name| ObjectName::within(self.namespace, name);
            let asked = match (&claim.resource_claim_name, &claim.resource_claim_template_name) {
                (Some(name), _) => self.facts.claim(named(name))?,
                (None, Some(name)) => self.facts.claim_template(named(name))?,
                (None, None) => return Ok(false),
            };
            Ok(asked.iter().any(|class| classes.contains(class)))
        };
        any(self.pod.spec.resource_claims.iter().map(asks))
    }
}

fn lists_any<'n>(wanted: &Option<Names>, names: impl IntoIterator<Item = &'n str>) -> bool {
    wanted.as_ref().is_none_or(|wanted| names.into_iter().any(|name| wanted.contains(name)))
}

/// One yes settles it, whatever else is unknown.
fn any(answers: impl Iterator<Item = Answer>) -> Answer {
    let mut so_far = Ok(false);
    for answer in answers {
        if answer == Ok(true) {
            return answer;
        }
        so_far = so_far.and(answer);
    }
    so_far
}
