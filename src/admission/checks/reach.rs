//! A pod reaches an area if it tolerates the taints there and does not exclude the labels.
//!
//! Reads `tolerations`, `nodeSelector`, required node affinity and `nodeName`.

use crate::admission::cluster_view::{ControlPlaneNode, Gap, Inventory};
use crate::admission::context::Case;
use crate::admission::placement::{Draft, Pin};
use crate::api::{LabelSelector, Node, NodeFilter, Taint, TaintPattern, is_transient_key};
use crate::policy::{Area, ControlPlane, Mode, OnTrespass, Pool};

/// One way into an area that is open to the pod.
pub struct Entrance<'a> {
    /// The taints that guard it, all of which the pod tolerates.
    pub taints: Vec<TaintPattern<'a>>,
    pub to: Destination<'a>,
}

pub enum Destination<'a> {
    /// Nodes with these labels, present or future.
    Labelled(&'a LabelSelector),
    /// The same, reached through a member that lacks the pool's taints. That is no author's fault.
    Exposed(&'a LabelSelector),
    /// A node with the area's taints but not its labels.
    Unlabelled(&'a Node),
    /// A node that the pod names.
    Named(&'a Node),
    /// Nodes that could not be looked up, and so count as protected.
    Unknown(Gap),
}

/// Finds the entrances that are open to one draft.
pub struct Reach<'c, 'a> {
    case: &'c Case<'a>,
    draft: &'c Draft<'a>,
    /// The nodes that the pod names, each with the taints that make it a stray for this pod.
    named: Vec<Result<(&'a Node, Vec<&'a Taint>), Gap>>,
}

impl<'c, 'a> Reach<'c, 'a> {
    pub fn of(case: &'c Case<'a>, draft: &'c Draft<'a>) -> Self {
        let look_up =
            |name: &&str| case.facts.node(name).map(|node| (node, unexplained_taints(case, node)));
        Self { case, draft, named: draft.pin.iter().flat_map(Pin::names).map(look_up).collect() }
    }

    /// The areas down to `level` that are not the pod's own, less those that it surely cannot reach.
    pub fn foreign_areas(&self, level: Mode) -> Vec<Area<'a>> {
        let Self { case, draft, named } = self;
        let pools = case.policy.pools_found(|index, found| {
            if draft.pin.is_none() {
                index.tolerated(&draft.tolerations, found);
                if self.may_use_exposed_members() {
                    found.extend(
                        case.facts
                            .inventory()
                            .ok()
                            .flatten()
                            .into_iter()
                            .flat_map(Inventory::pools_with_exposed),
                    );
                }
            }
            for node in named {
                match node {
                    Ok((node, _)) => index.around(node, found),
                    Err(_) => return found.extend(0..case.policy.pools.len()),
                }
            }
        });
        let pools = pools.into_iter().filter(|pool| pool.is_reserved()).map(Area::Pool);
        let areas = pools.chain(case.policy.control_plane.iter().map(Area::ControlPlane));
        areas.filter(|area| area.guard().mode >= level && !case.belongs_to(*area)).collect()
    }

    /// Empty if the pod cannot land in the area.
    pub fn entrances(&self, area: Area<'a>) -> Vec<Entrance<'a>> {
        match &self.draft.pin {
            None => self.through(&self.draft.filter, area),
            Some(pin) => self.pinned(pin, area).into_iter().collect(),
        }
    }

    fn pinned(&self, pin: &Pin<'_>, area: Area<'a>) -> Option<Entrance<'a>> {
        let mut suspects = self.named.iter().filter_map(|named| match (named, area) {
            (Err(gap), _) => Some(Err(gap)),
            (Ok((node, _)), Area::ControlPlane(own)) => own.protects(node).then_some(Ok(*node)),
            (Ok((node, unexplained)), Area::Pool(pool)) => {
                (pool.selects(node) || pool.has_stray(node, unexplained)).then_some(Ok(*node))
            }
        });
        suspects.find_map(|suspect| {
            let taints_of = |entrances: Vec<Entrance<'a>>| {
                entrances.into_iter().map(|one| one.taints).reduce(|a, b| [a, b].concat())
            };
            let taints = match (pin, suspect) {
                (Pin::Direct(_), _) => Vec::new(),
                (Pin::ByAffinity(_), Ok(node)) if self.draft.fits(node) => barriers(node).collect(),
                // The node may yet lose the taint, or gain the label, that stands in the way.
                (Pin::ByAffinity(_), Ok(_)) => taints_of(self.through(&self.draft.filter, area))?,
                (Pin::ByAffinity(_), Err(_)) => {
                    taints_of(self.through(&NodeFilter::unrestricted(), area))?
                }
            };
            let to =
                suspect.map_or_else(|gap| Destination::Unknown(gap.clone()), Destination::Named);
            Some(Entrance { taints, to })
        })
    }

    fn through(&self, filter: &NodeFilter<'_>, area: Area<'a>) -> Vec<Entrance<'a>> {
        match area {
            Area::Pool(pool) => self.pool(filter, pool),
            Area::ControlPlane(control_plane) => self.control_plane(filter, control_plane),
        }
    }

    /// A pool takes all of its taints.
    fn pool(&self, filter: &NodeFilter<'_>, pool: &'a Pool) -> Vec<Entrance<'a>> {
        let Some(nodes) = &pool.nodes else { return Vec::new() };
        let entrance = |to| Entrance { taints: pool.guard.barriers().collect(), to };
        if !self.passes(pool.guard.barriers()) {
            return self.exposed_member(filter, pool, nodes).into_iter().collect();
        }
        let is_open = |node: &&Node| {
            self.passes(barriers(node))
                && filter.matches(node)
                && pool.has_stray(node, &unexplained_taints(self.case, node))
        };
        let stray = match self.case.facts.inventory() {
            Ok(inventory) => inventory
                .and_then(|known| known.strays(pool).find(is_open))
                .map(Destination::Unlabelled),
            Err(gap) => Some(Destination::Unknown(gap)),
        };
        let labelled = filter.overlaps(nodes).then_some(Destination::Labelled(nodes));
        labelled.into_iter().chain(stray).map(entrance).collect()
    }

    /// A member with other taints than the policy says is open to whoever tolerates those. One with
    /// none is open to all, but a DaemonSet would make a pod for it and see that denied for ever.
    fn exposed_member(
        &self,
        filter: &NodeFilter<'_>,
        pool: &'a Pool,
        nodes: &'a LabelSelector,
    ) -> Option<Entrance<'a>> {
        let is_daemon_set = self.case.is_daemon_set();
        if !self.may_use_exposed_members() {
            return None;
        }
        let is_open = |node: &&Node| {
            (is_daemon_set || node.barriers().next().is_some())
                && self.passes(barriers(node))
                && filter.matches(node)
        };
        let node = self.case.facts.inventory().ok()??.exposed(pool).find(is_open)?;
        Some(Entrance { taints: barriers(node).collect(), to: Destination::Exposed(nodes) })
    }

    fn may_use_exposed_members(&self) -> bool {
        self.case.is_daemon_set()
            || self.draft.tolerations.iter().any(|one| !is_transient_key(&one.key))
    }

    /// The control plane takes any one of its taints, or all those of a real node.
    fn control_plane(&self, filter: &NodeFilter<'_>, own: &'a ControlPlane) -> Vec<Entrance<'a>> {
        let inventory = self.case.facts.inventory();
        let known = inventory.as_ref().ok().copied().flatten();
        let mut entrances = Vec::new();
        if !(self.case.is_daemon_set() && avoids_known_roles(filter, own, known)) {
            for role in &own.roles {
                let Some(namesake) = role.taint else { continue };
                let taints = own.guard.barriers().chain([namesake]);
                let open = taints
                    .filter(|taint| self.draft.tolerates(*taint) && filter.overlaps(&role.nodes));
                entrances.extend(open.map(|taint| Entrance {
                    taints: vec![taint],
                    to: Destination::Labelled(&role.nodes),
                }));
            }
        }
        for real @ ControlPlaneNode { node, .. } in
            known.into_iter().flat_map(Inventory::control_plane)
        {
            if self.passes(barriers(node)) && own.protects(node) && may_select(filter, real) {
                let role = own.roles_of(node).next();
                let to = role.map_or(Destination::Unlabelled(node), |role| {
                    Destination::Labelled(&role.nodes)
                });
                entrances.push(Entrance { taints: barriers(node).collect(), to });
            }
        }
        if let Err(gap) = inventory {
            let lasting = self.draft.tolerations.iter().filter(|one| !is_transient_key(&one.key));
            let taints: Vec<_> = lasting
                .map(|one| TaintPattern { key: &one.key, value: None, effect: None })
                .collect();
            if !taints.is_empty() || own.guard.on_trespass == OnTrespass::Fence {
                entrances.push(Entrance { taints, to: Destination::Unknown(gap) });
            }
        }
        entrances
    }

    fn passes<'t>(&self, mut taints: impl Iterator<Item = TaintPattern<'t>>) -> bool {
        taints.all(|taint| self.draft.tolerates(taint))
    }
}

/// Whether the pod excludes at least one control-plane label.
pub fn excludes_a_role(filter: &NodeFilter<'_>, control_plane: &ControlPlane) -> bool {
    control_plane.roles.iter().any(|role| !filter.overlaps(&role.nodes))
}

/// Enough for a DaemonSet, whose pods are each judged by their node later.
fn avoids_known_roles(
    filter: &NodeFilter<'_>,
    own: &ControlPlane,
    inventory: Option<&Inventory>,
) -> bool {
    match inventory.map(Inventory::control_plane).filter(|nodes| nodes.len() > 0) {
        Some(mut nodes) => !nodes.any(|real| may_select(filter, real)),
        None => excludes_a_role(filter, own),
    }
}

fn may_select(filter: &NodeFilter<'_>, real: &ControlPlaneNode) -> bool {
    real.peers.as_ref().map_or_else(|| filter.matches(&real.node), |peers| filter.overlaps(peers))
}

/// Pools may share a taint, and a pod that is welcome in one may use a node that has only that.
fn unexplained_taints<'n>(case: &Case<'_>, node: &'n Node) -> Vec<&'n Taint> {
    case.policy.unexplained_taints(node, |pool| case.is_welcome(Area::Pool(pool)) == Ok(true))
}

fn barriers(node: &Node) -> impl Iterator<Item = TaintPattern<'_>> {
    node.barriers().map(Taint::exactly)
}
