//! One pod before one policy: which pools are its own, and where it is welcome.

use std::collections::BTreeSet;

use super::checks::size::{self, ExceededLimit};
use super::cluster_view::{ClusterView, LookupError, ObjectName};
use super::{UserInfo, WorkloadKind};
use crate::api::{Pod, PodResourceClaim};
use crate::policy::{Mode, NamePatterns, PodAttributes, Policy, Pool, ProtectedNodes, Rule};

/// A resource of this name stands for a claim on the device class that follows.
pub const DEVICE_CLASS_RESOURCE: &str = "deviceclass.resource.kubernetes.io/";

/// Yes, no, or the fact that it depends on.
pub type MatchResult = Result<bool, LookupError>;

/// What surrounds the pod.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub cluster: &'a ClusterView<'a>,
    pub namespace: &'a str,
}

/// How the pod comes to be judged.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// It is written by this caller.
    Pod(&'a UserInfo<'a>),
    /// A controller will write it, so the caller counts for nothing.
    Template(WorkloadKind),
    /// It is stored, and being bound to this node.
    Binding(&'a str),
}

pub struct PodContext<'a> {
    pub policy: &'a Policy,
    pub cluster: &'a ClusterView<'a>,
    pub namespace: &'a str,
    pub pod: &'a Pod<'a>,
    pub origin: Origin<'a>,
    /// The pools with a route that the pod matches, in the policy's order.
    pub pools: Vec<&'a Pool>,
    /// The pools that it might belong to, were a fact known.
    pub undecided: Vec<(&'a Pool, LookupError)>,
    resources: BTreeSet<&'a str>,
}

impl<'a> PodContext<'a> {
    pub fn new(
        context: Context<'a>,
        pod: &'a Pod<'a>,
        origin: Origin<'a>,
    ) -> Result<Self, ExceededLimit> {
        let Context { policy, cluster, namespace } = context;
        let resources: BTreeSet<_> = pod.spec.requested_resources().collect();
        size::check(&pod.spec, &resources)?;
        let claims_devices = !pod.spec.resource_claims.is_empty()
            || resources.iter().any(|name| name.starts_with(DEVICE_CLASS_RESOURCE));
        let attributes = PodAttributes {
            namespace,
            resources: &resources,
            labels: pod.labels(),
            claims_devices,
        };
        let candidates = policy.pools_found(|index, found| {
            index.routing(&attributes, || cluster.namespace_labels(namespace).ok(), found)
        });
        let (pools, undecided) = (Vec::new(), Vec::new());
        let mut context =
            Self { policy, cluster, namespace, pod, origin, pools, undecided, resources };
        for pool in candidates {
            match context.matches_any(&pool.route) {
                Ok(true) => context.pools.push(pool),
                Ok(false) => {}
                Err(error) => context.undecided.push((pool, error)),
            }
        }
        Ok(context)
    }

    /// The pools that route the pod when every mode down to `level` is enforced. Warn routes anyway.
    pub fn routing_pools(&self, mode: Mode) -> impl Iterator<Item = &'a Pool> + Clone {
        self.pools.iter().copied().filter(move |pool| pool.protection.mode >= mode.min(Mode::Warn))
    }

    /// Whether the pod is routed to the area.
    pub fn belongs_to(&self, target: ProtectedNodes<'_>) -> bool {
        matches!(target, ProtectedNodes::Pool(pool) if self.pools.contains(&pool))
    }

    /// Whether a `route` or an `allow` rule lets the pod in.
    pub fn is_allowed(&self, target: ProtectedNodes<'_>) -> MatchResult {
        if self.belongs_to(target) {
            return Ok(true);
        }
        let doubts = self.undecided.iter().filter(|(pool, _)| ProtectedNodes::Pool(pool) == target);
        any(doubts
            .map(|(_, error)| Err(error.clone()))
            .chain([self.matches_any(&target.protection().allow)]))
    }

    pub fn is_daemon_set(&self) -> bool {
        matches!(self.origin, Origin::Template(WorkloadKind::DaemonSet))
    }

    fn matches_any(&self, rules: &[Rule]) -> MatchResult {
        any(rules.iter().map(|rule| self.matches(rule)))
    }

    fn matches(&self, rule: &Rule) -> MatchResult {
        let user = match self.origin {
            Origin::Pod(user) => Some(user),
            Origin::Template(_) | Origin::Binding(_) => None,
        };
        let groups = user.into_iter().flat_map(|user| &user.groups);
        let is_its_caller = lists_any(&rule.users, user.map(|user| &*user.username))
            && lists_any(&rule.groups, groups.map(|group| &**group));
        if is_its_caller { self.matches_ignoring_user(rule) } else { Ok(false) }
    }

    pub fn matches_ignoring_user(&self, rule: &Rule) -> MatchResult {
        // The cluster is asked last, so that a missing fact matters only where it decides.
        if !self.matches_at_sight(rule) {
            return Ok(false);
        }
        let by_namespace = rule.namespace_selector.as_ref().map_or(Ok(true), |selector| {
            self.cluster.namespace_labels(self.namespace).map(|labels| selector.matches(labels))
        });
        match (&rule.device_classes, by_namespace) {
            (Some(classes), by_namespace @ (Ok(true) | Err(_))) => match self.claims_any(classes) {
                Ok(true) => by_namespace,
                Ok(false) => Ok(false),
                Err(error) => by_namespace.and(Err(error)),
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

    fn claims_any(&self, classes: &NamePatterns) -> MatchResult {
        let mut implied =
            self.resources.iter().filter_map(|name| name.strip_prefix(DEVICE_CLASS_RESOURCE));
        if implied.any(|class| classes.contains(class)) {
            return Ok(true);
        }
        let asks = |claim: &PodResourceClaim<'_>| {
            let named = |name| ObjectName::within(self.namespace, name);
            let asked = match (&claim.resource_claim_name, &claim.resource_claim_template_name) {
                (Some(name), _) => self.cluster.claim(named(name))?,
                (None, Some(name)) => self.cluster.claim_template(named(name))?,
                (None, None) => return Ok(false),
            };
            Ok(asked.iter().any(|class| classes.contains(class)))
        };
        any(self.pod.spec.resource_claims.iter().map(asks))
    }
}

fn lists_any<'n>(wanted: &Option<NamePatterns>, names: impl IntoIterator<Item = &'n str>) -> bool {
    wanted.as_ref().is_none_or(|wanted| names.into_iter().any(|name| wanted.contains(name)))
}

/// One yes settles it, whatever else is unknown.
fn any(answers: impl Iterator<Item = MatchResult>) -> MatchResult {
    let mut so_far = Ok(false);
    for answer in answers {
        if answer == Ok(true) {
            return answer;
        }
        so_far = so_far.and(answer);
    }
    so_far
}
