//! Where docs/rules.md lets one pod go, and where it must stay.

use super::rule::{any, glob_matches};
use super::{CONTROL_PLANE, Cluster, Mode, Node, PodRequest, Policy, Pool, Rule, Taint};

/// What a policy makes of one pod, from the rules that it matches.
pub struct Entitlements<'a> {
    policy: &'a Policy,
    is_exempt: bool,
    /// The pools with a route that it matches, whatever their mode.
    pub pools: Vec<&'a Pool>,
    /// The pools whose routes depend on a missing fact.
    pub undecided_pools: Vec<&'a Pool>,
    /// The names of the pools, and of the control plane, with a rule that surely lets it in.
    allowed: Vec<&'a str>,
    /// Each `Required` pool that routes it, with the routes that it matches.
    required: Vec<(&'a Pool, Vec<&'a Rule>)>,
}

impl<'a> Entitlements<'a> {
    pub fn new(policy: &'a Policy, cluster: &Cluster, request: &PodRequest) -> Self {
        let is_exempt = policy.exempt.iter().any(|glob| glob_matches(glob, request.namespace));
        let matches = |rules: &[Rule]| any(rules.iter().map(|rule| rule.matches(cluster, request)));
        let (mut pools, mut undecided_pools, mut allowed) = (Vec::new(), Vec::new(), Vec::new());
        for pool in policy.pools.iter().filter(|_| !is_exempt) {
            let is_routed = matches(&pool.route);
            match is_routed {
                Some(true) => pools.push(pool),
                Some(false) => {}
                None => undecided_pools.push(pool),
            }
            if any([is_routed, matches(&pool.allow), matches(&policy.allow)]) == Some(true) {
                allowed.push(&*pool.name);
            }
        }
        if any([matches(&policy.control_plane.allow), matches(&policy.allow)]) == Some(true) {
            allowed.push(CONTROL_PLANE);
        }
        let is_routing = |pool: &&Pool| policy.mode_of(&pool.name) != Mode::Audit;
        let required = pools.iter().copied().filter(is_routing).filter(|pool| pool.is_required());
        let is_met = |rule: &&Rule| rule.matches(cluster, request) == Some(true);
        let required =
            required.map(|pool| (pool, pool.route.iter().filter(is_met).collect())).collect();
        Self { policy, is_exempt, pools, undecided_pools, allowed, required }
    }

    /// Whether the pod may use the pool of this name, or the control plane.
    pub fn is_allowed_in(&self, name: &str) -> bool {
        self.is_exempt || self.allowed.contains(&name)
    }

    /// Whether poolguard looks at the pod at all. If not, anyone can write its annotation.
    pub fn is_guarded(&self) -> bool {
        !self.is_exempt
    }

    /// The pools that route it: a pool in `Audit` does not.
    pub fn routing_pools(&self) -> impl Iterator<Item = &'a Pool> {
        self.pools.iter().copied().filter(|pool| self.policy.mode_of(&pool.name) != Mode::Audit)
    }

    /// The pools that routing chooses among.
    pub fn candidates(&self) -> Vec<&'a Pool> {
        self.candidates_held_by(|_| true)
    }

    /// The pools that it must keep to one of. Only an enforced pool can demand that, or hold a pod,
    /// and then a pool in `Warn` will do too.
    pub fn required_pools(&self) -> Vec<&'a Pool> {
        let is_enforced = |pool: &Pool| self.policy.enforces(&pool.name);
        let candidates = self.candidates_held_by(is_enforced);
        if candidates.iter().copied().any(is_enforced) { candidates } else { Vec::new() }
    }

    /// Its `Required` pools, less those that take every namespace and follow a dedicated one.
    fn candidates_held_by(&self, may_hold: impl Fn(&Pool) -> bool) -> Vec<&'a Pool> {
        let first_spills = self.required.first().is_some_and(|(pool, _)| pool.spill);
        let (mut candidates, mut is_held) = (Vec::new(), false);
        for (pool, routes) in &self.required {
            if !is_held || routes.iter().any(|rule| rule.names_namespaces()) {
                candidates.push(*pool);
            }
            let is_dedicated = routes.iter().any(|rule| rule.dedicates());
            is_held |= is_dedicated && may_hold(pool) && !pool.spill && !first_spills;
        }
        candidates
    }

    /// The enforced pools, and the control plane, that the pod would trespass on by running there.
    pub fn trespasses_on(&self, node: &Node) -> Vec<&'a str> {
        let pools = self.policy.pools.iter().filter(|pool| {
            pool.is_reserved()
                && (pool.selects(&node.labels) || self.is_unlabelled_node_of(pool, node))
        });
        let control_plane = self.policy.control_plane.protects(node).then_some(CONTROL_PLANE);
        let names = pools.map(|pool| &*pool.name).chain(control_plane);
        names.filter(|name| !self.is_allowed_in(name) && self.policy.enforces(name)).collect()
    }

    /// The same, less what only the binding can stop: a node that should have a pool's taints and
    /// has no taint at all.
    pub fn trespasses_at_admission(&self, node: &Node) -> Vec<&'a str> {
        let has_taints =
            |name| self.policy.pool(name).is_some_and(|pool| pool.blocking_taints().count() > 0);
        let mut names = self.trespasses_on(node);
        names.retain(|name| node.is_tainted() || !has_taints(name));
        names
    }

    /// Whether the node has the pool's taints without its labels. Pools may share a taint, so one
    /// does not count if it belongs to a pool that selects the node, or that lets this pod in.
    pub fn is_unlabelled_node_of(&self, pool: &Pool, node: &Node) -> bool {
        let is_accounted_for = |taint: &Taint| {
            let mut owners = self.policy.pools.iter().filter(|owner| owner.lists(taint));
            owners.any(|owner| owner.selects(&node.labels) || self.is_allowed_in(&owner.name))
        };
        pool.has_its_taints_on(node)
            && node.taints.iter().any(|taint| pool.lists(taint) && !is_accounted_for(taint))
    }
}
