//! What a pod must have before it can reach any area. The coarse twin of `checks::reach`.

use std::collections::{BTreeMap, BTreeSet};

use super::cel::Cel;
use super::rule;
use crate::admission::Inventory;
use crate::policy::{Area, Policy};

const TERMS: &str = "object.spec.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms";

/// The ways into one or more areas, beside `nodeName`.
#[derive(Default)]
struct Doors<'a> {
    taint_keys: BTreeSet<&'a str>,
    /// A pod needs no toleration, as under a fence around untainted nodes.
    is_open_to_all: bool,
    /// A pod that names its node by affinity needs none, since some member lacks its taint.
    is_open_by_name: bool,
}

/// True of every pod that can reach some area, welcome or not.
pub fn may_reach(policy: &Policy, inventory: &Inventory) -> Cel {
    condition(policy.areas(), inventory)
}

/// True of every pod that can reach an area where it is not surely allowed.
pub fn may_trespass(policy: &Policy, inventory: &Inventory) -> Cel {
    let mut by_guests = BTreeMap::<Cel, Vec<Area<'_>>>::new();
    for area in policy.areas() {
        by_guests.entry(rule::surely_matches_any(&area.guard().allow)).or_default().push(area);
    }
    // With several groups, one shared test lets the ordinary pod skip them all.
    let shortcut = (by_guests.len() > 1).then(|| may_reach(policy, inventory));
    let groups = by_guests
        .into_iter()
        .map(|(guests, areas)| Cel::all([condition(areas, inventory), guests.not()]));
    Cel::all(shortcut.into_iter().chain([Cel::any(groups)]))
}

fn condition<'a>(areas: impl IntoIterator<Item = Area<'a>>, inventory: &'a Inventory) -> Cel {
    let doors = areas.into_iter().fold(None::<Doors<'a>>, |doors, area| {
        Some(doors.unwrap_or_default().and(area, inventory))
    });
    let Some(doors) = doors else { return Cel::Constant(false) };
    let opens = Cel::any([Cel::new("!has(t.key)"), Cel::is_one_of("t.key", doors.taint_keys)]);
    let names_a_node = Cel::all([
        Cel::new(format!("{TERMS}.orValue(null) != null")),
        Cel::exists(&format!("{TERMS}.value()"), "t", Cel::new("has(t.matchFields)")),
    ]);
    Cel::any([
        Cel::Constant(doors.is_open_to_all),
        Cel::new("has(object.spec.nodeName)"),
        Cel::exists("object.spec.?tolerations.orValue([])", "t", opens),
        Cel::all([Cel::Constant(doors.is_open_by_name), names_a_node]),
    ])
}

impl<'a> Doors<'a> {
    fn and(mut self, area: Area<'a>, inventory: &'a Inventory) -> Self {
        self.taint_keys.extend(area.guard().barriers().map(|taint| taint.key));
        match area {
            Area::Pool(pool) => {
                self.is_open_to_all |= pool.guard.barriers().next().is_none();
                for node in inventory.exposed(pool) {
                    self.taint_keys.extend(node.barriers().map(|taint| &*taint.key));
                    self.is_open_by_name = true;
                }
            }
            Area::ControlPlane(own) => {
                self.taint_keys.extend(own.roles.iter().filter_map(|role| Some(role.taint?.key)));
                for node in inventory
                    .control_plane()
                    .map(|real| &real.node)
                    .filter(|node| own.protects(node))
                {
                    self.taint_keys.extend(node.barriers().map(|taint| &*taint.key));
                    self.is_open_to_all |= node.barriers().next().is_none();
                }
            }
        }
        self
    }
}
