//! Matches one pod against the policy's rules: which pools it is routed to, and where it is
//! allowed.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::iter::once_with;

use super::checks::input_limits::{self, ExceededLimit};
use super::cluster_view::{ClusterView, LookupError};
use super::{TemplateSource, UserInfo, admitted_for};
use crate::api::{
    DEVICE_CLASS_RESOURCE, LabelSelector, ObjectName, Pod, PodResourceClaim, WorkMeter,
};
use crate::policy::{
    Condition, ConditionInput, Mode, NamePatterns, PodAttributes, Policy, Pool, ProtectedNodes,
    Rule,
};

/// Whether a rule matches, or the failed look-up that the answer depends on.
pub type MatchResult = Result<bool, LookupError>;

/// What a request is judged against.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub policy: &'a Policy,
    pub cluster: &'a ClusterView<'a>,
    pub namespace: &'a str,
}

/// How the pod comes to be judged.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The pod is created by this user.
    Pod(&'a UserInfo<'a>),
    /// It is updated by this user.
    Update(&'a UserInfo<'a>),
    /// It is a workload's template. A controller will create the pod, so `users` and `groups` do
    /// not match.
    Template(TemplateSource<'a>),
    /// It is stored, and being bound to this node.
    Binding(&'a str),
    /// It runs already, and is held against the policy by a command.
    Running,
}

impl<'a> Origin<'a> {
    /// Whoever sends the pod itself.
    pub fn sender(self) -> Option<&'a UserInfo<'a>> {
        match self {
            Self::Pod(user) | Self::Update(user) => Some(user),
            Self::Template(_) | Self::Binding(_) | Self::Running => None,
        }
    }
}

/// A pod with the pools that it is routed to. Every check starts from one.
pub struct PodContext<'a> {
    pub policy: &'a Policy,
    pub cluster: &'a ClusterView<'a>,
    pub namespace: &'a str,
    pub pod: &'a Pod<'a>,
    pub origin: Origin<'a>,
    /// The pools with a route that the pod matches, in the policy's order.
    pub pools: Vec<&'a Pool>,
    /// The pools whose routes could not be decided, because a look-up failed.
    pub undecided: Vec<(&'a Pool, LookupError)>,
    /// The user that the pod was admitted for, where that counts beside whoever sends it now.
    admitted_for: Option<UserInfo<'a>>,
    /// Whether a top-level `allow` rule matches, which is asked again for each pool that it reaches.
    is_allowed_everywhere: OnceCell<MatchResult>,
    /// The resources of which it asks for more than zero.
    resources: BTreeSet<&'a str>,
    /// Those that it names, even for zero. Few verdicts need them.
    named_resources: OnceCell<BTreeSet<&'a str>>,
}

impl<'a> PodContext<'a> {
    pub fn new(
        context: Context<'a>,
        pod: &'a Pod<'a>,
        origin: Origin<'a>,
    ) -> Result<Self, ExceededLimit> {
        let Context { policy, cluster, namespace } = context;
        let resources = input_limits::requested_resources(&pod.spec, &cluster.work);
        input_limits::check_names(&pod.spec, &resources)?;
        let is_stored = matches!(origin, Origin::Binding(_) | Origin::Running);
        // A pod that has its node is judged by that alone, and can gain tolerations unseen.
        let is_bound = matches!(origin, Origin::Update(_)) && !pod.spec.node_name.is_empty();
        if !is_stored && !is_bound {
            input_limits::check_placement(&pod.spec)?;
        }
        let admitted_for = is_stored.then(|| admitted_for::read(pod)).flatten();
        let claims_devices = !pod.spec.resource_claims.is_empty()
            || resources
                .iter()
                .any(|name| claims_by_resource(cluster, name, |_| true) != Ok(false));
        let attributes = PodAttributes {
            namespace,
            resources: &resources,
            labels: pod.labels(),
            claims_devices,
        };
        let candidates = policy.pools_found(|index, found| {
            index.by_route(&attributes, || cluster.namespace_labels(namespace).ok(), found)
        });
        let (pools, undecided) = (Vec::new(), Vec::new());
        let mut context = Self {
            policy,
            cluster,
            namespace,
            pod,
            origin,
            pools,
            undecided,
            admitted_for,
            is_allowed_everywhere: OnceCell::new(),
            resources,
            named_resources: OnceCell::new(),
        };
        for pool in candidates {
            match context.matches_any(&pool.route) {
                Ok(true) => context.pools.extend(context.shared().own_pool(pool)),
                Ok(false) => {}
                Err(error) => context.undecided.push((pool, error)),
            }
        }
        Ok(context)
    }

    /// What it has in common with every pod of its namespace.
    pub fn shared(&self) -> Context<'a> {
        Context { policy: self.policy, cluster: self.cluster, namespace: self.namespace }
    }

    /// The same pod as no `users` or `groups` rule matches it. Routes read neither.
    pub fn without_user(&self) -> Self {
        Self {
            origin: Origin::Running,
            admitted_for: None,
            is_allowed_everywhere: OnceCell::new(),
            pools: self.pools.clone(),
            undecided: self.undecided.clone(),
            resources: self.resources.clone(),
            named_resources: OnceCell::new(),
            ..*self
        }
    }

    /// Lets `users` and `groups` rules match the user that this stored pod was admitted for.
    pub fn count_user_of(&mut self, stored: &'a Pod<'a>) {
        self.admitted_for = admitted_for::read(stored);
        self.is_allowed_everywhere.take();
    }

    /// Whether the pod records whom it was admitted for.
    pub fn names_its_user(&self) -> bool {
        self.admitted_for.is_some()
    }

    /// The pod's pools that route it in the run for this mode. A pool in `Warn` routes in every
    /// run.
    pub fn routing_pools(&self, mode: Mode) -> impl Iterator<Item = &'a Pool> + Clone {
        self.pools.iter().copied().filter(move |pool| pool.protection.mode >= mode.min(Mode::Warn))
    }

    /// Whether the pod is routed there.
    pub fn belongs_to(&self, target: ProtectedNodes<'_>) -> bool {
        matches!(target, ProtectedNodes::Pool(pool) if self.pool_from(pool.index) == Some(pool))
    }

    /// The pod's pool that is, or is made from, the entry at this position.
    pub fn pool_from(&self, index: usize) -> Option<&'a Pool> {
        self.pools
            .get(self.pools.binary_search_by_key(&index, |routed| routed.index).ok()?)
            .copied()
    }

    /// Whether a `route` or an `allow` rule lets the pod in.
    pub fn is_allowed(&self, target: ProtectedNodes<'_>) -> MatchResult {
        if self.belongs_to(target) {
            return Ok(true);
        }
        self.cluster.work.spend(2 * self.undecided.len());
        let undecided =
            self.undecided.iter().filter(|(pool, _)| target.identity().0 == Some(pool.index));
        let own = once_with(|| self.matches_any(&target.protection().allow));
        let top_level = once_with(|| {
            self.is_allowed_everywhere.get_or_init(|| self.matches_any(&self.policy.allow)).clone()
        });
        any(undecided.map(|(_, error)| Err(error.clone())).chain(own).chain(top_level))
    }

    /// Whether a container mentions the resource, whatever the amount.
    pub fn names_resource(&self, name: &str) -> bool {
        self.named_resources
            .get_or_init(|| {
                self.pod
                    .spec
                    .named_resources()
                    .take_while(|_| self.cluster.work.spend(8 * WorkMeter::LOOKUP))
                    .collect()
            })
            .contains(name)
    }

    /// Whether it is a DaemonSet's template. A pod cannot prove that it is a DaemonSet's.
    pub fn is_daemon_set(&self) -> bool {
        matches!(self.origin, Origin::Template(source) if source.is_daemon_set())
    }

    pub fn matches_any<'r>(&self, rules: impl IntoIterator<Item = &'r Rule>) -> MatchResult {
        any(rules
            .into_iter()
            .take_while(|_| self.cluster.work.spend(WorkMeter::LOOKUP))
            .map(|rule| self.matches(rule)))
    }

    /// One user must meet both `users` and `groups`.
    fn matches(&self, rule: &Rule) -> MatchResult {
        let for_user =
            |user| all(rule.conditions().iter().map(|condition| self.meets(condition, user)));
        let recorded = self.admitted_for.iter().map(Some);
        any([self.origin.sender()].into_iter().chain(recorded).map(for_user))
    }

    /// Whether the rule would match, had the right user sent the pod.
    pub fn matches_ignoring_user(&self, rule: &Rule) -> MatchResult {
        self.matches_ignoring(rule, |condition| condition.input() == ConditionInput::User)
    }

    /// Whether the rule's other conditions hold, with no user known.
    pub fn matches_ignoring(
        &self,
        rule: &Rule,
        is_ignored: impl Fn(&Condition) -> bool,
    ) -> MatchResult {
        let others = rule.conditions().iter().filter(|condition| !is_ignored(condition));
        all(others.map(|condition| self.meets(condition, None)))
    }

    fn meets(&self, condition: &Condition, user: Option<&UserInfo<'_>>) -> MatchResult {
        let work = &self.cluster.work;
        let selects = |selector: &LabelSelector, labels| {
            work.spend(WorkMeter::LOOKUP * selector.requirements().len())
                && selector.matches(labels)
        };
        Ok(match condition {
            Condition::Namespaces(names) => self.is_listed(names, self.namespace),
            Condition::NamespaceSelector(selector) => {
                selects(selector, self.cluster.namespace_labels(self.namespace)?)
            }
            Condition::ServiceAccounts(names) => {
                self.is_listed(names, self.pod.spec.service_account())
            }
            Condition::PodSelector(selector) => selects(selector, self.pod.labels()),
            Condition::Resources(names) => {
                self.resources.iter().any(|name| self.is_listed(names, name))
            }
            Condition::DeviceClasses(classes) => self.claims_any(classes)?,
            Condition::Users(names) => user.is_some_and(|user| {
                !user.username.is_empty() && self.is_listed(names, &user.username)
            }),
            Condition::Groups(names) => user
                .is_some_and(|user| user.groups.iter().any(|group| self.is_listed(names, group))),
            Condition::Expires(moment) => self.cluster.now() < *moment,
        })
    }

    fn is_listed(&self, names: &NamePatterns, name: &str) -> bool {
        self.cluster.work.spend(names.steps_for(name)) && names.contains(name)
    }

    fn claims_any(&self, classes: &NamePatterns) -> MatchResult {
        let implied = self.resources.iter().map(|name| {
            claims_by_resource(self.cluster, name, |class| self.is_listed(classes, class))
        });
        let asks = |claim: &PodResourceClaim<'_>| {
            let named = |name| ObjectName::within(self.namespace, name);
            let asked = match (&claim.resource_claim_name, &claim.resource_claim_template_name) {
                (Some(name), _) => self.cluster.claim(named(name))?,
                (None, Some(name)) => self.cluster.claim_template(named(name))?,
                (None, None) => return Ok(false),
            };
            Ok(asked.iter().any(|class| self.is_listed(classes, class)))
        };
        any(implied.chain(self.pod.spec.resource_claims.iter().map(asks)))
    }
}

/// Whether asking for the resource stands for a claim on a device class that `is_wanted`.
fn claims_by_resource(
    cluster: &ClusterView<'_>,
    resource: &str,
    is_wanted: impl Fn(&str) -> bool,
) -> MatchResult {
    cluster.work.spend(WorkMeter::LOOKUP);
    Ok(match resource.strip_prefix(DEVICE_CLASS_RESOURCE) {
        Some(class) => is_wanted(class),
        None => resource.contains('/') && cluster.device_classes_of(resource)?.any(is_wanted),
    })
}

/// One yes settles it, whatever else is unknown.
fn any(results: impl Iterator<Item = MatchResult>) -> MatchResult {
    settled_by(true, results)
}

/// One no settles it, whatever else is unknown.
fn all(results: impl Iterator<Item = MatchResult>) -> MatchResult {
    settled_by(false, results)
}

/// With no decisive result, the first failed look-up is the answer.
fn settled_by(decisive: bool, results: impl Iterator<Item = MatchResult>) -> MatchResult {
    let mut so_far = Ok(!decisive);
    for result in results {
        if result == Ok(decisive) {
            return result;
        }
        so_far = so_far.and(result);
    }
    so_far
}
