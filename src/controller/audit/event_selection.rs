//! Chooses which findings and Pending pods get an Event, so that a bad policy or a busy tenant causes no flood.

use std::collections::{HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use itertools::Itertools;

pub const MAX_IN_A_NAMESPACE: usize = 100;
const MAX_IN_ALL: usize = 2_000;

/// Something that may get an Event. `subject` is what its text would be made from.
pub struct Candidate<'a, S> {
    pub id: u64,
    pub namespace: &'a str,
    /// How long it must have lasted.
    pub delay: Duration,
    pub subject: S,
}

#[derive(Default)]
pub struct EventSelection {
    first_seen: HashMap<u64, Instant>,
    chosen: HashSet<u64>,
    /// How many have lasted long enough, but are over a limit.
    pub withheld: usize,
    /// Whether any has yet to last long enough.
    pub is_waiting: bool,
}

/// The same in every process of one build.
pub fn id_of(identity: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    identity.hash(&mut hasher);
    hasher.finish()
}

impl EventSelection {
    /// Takes the worst first. A namespace keeps the Events that it has, and namespaces take turns.
    pub fn choose<'a, S>(
        &mut self,
        candidates: impl Iterator<Item = Candidate<'a, S>>,
        now: Instant,
    ) -> Vec<Candidate<'a, S>> {
        let earlier = std::mem::take(&mut self.first_seen);
        let mut lasting = Vec::new();
        for candidate in candidates {
            let since = earlier.get(&candidate.id).copied().unwrap_or(now);
            if self.first_seen.insert(candidate.id, since).is_none()
                && since + candidate.delay <= now
            {
                lasting.push(candidate);
            }
        }
        let count = lasting.len();
        lasting.sort_by_key(|candidate| !self.chosen.contains(&candidate.id));
        let mut taken = HashMap::<_, usize>::new();
        let ranked = lasting.into_iter().filter_map(|candidate| {
            let turn = taken.entry(candidate.namespace).and_modify(|turn| *turn += 1).or_default();
            (*turn < MAX_IN_A_NAMESPACE).then_some((*turn, candidate))
        });
        let chosen = ranked
            .sorted_by_key(|(turn, _)| *turn)
            .take(MAX_IN_ALL)
            .map(|(_, candidate)| candidate)
            .collect_vec();
        self.chosen = chosen.iter().map(|candidate| candidate.id).collect();
        (self.withheld, self.is_waiting) = (count - chosen.len(), count < self.first_seen.len());
        chosen
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DELAY: Duration = Duration::from_secs(5);

    fn chosen(
        selection: &mut EventSelection,
        ids: impl Iterator<Item = u64>,
        namespaces: &[String],
        now: Instant,
    ) -> HashSet<u64> {
        let in_namespaces = ids.zip(namespaces.iter().cycle());
        let candidates = in_namespaces.map(|(id, namespace)| Candidate {
            id,
            namespace,
            delay: DELAY,
            subject: (),
        });
        selection.choose(candidates, now).iter().map(|candidate| candidate.id).collect()
    }

    #[test]
    fn what_passes_gets_no_event_and_what_lasts_keeps_its_own() {
        let (mut selection, start, one) =
            (EventSelection::default(), Instant::now(), ["a".to_owned()]);
        assert!(chosen(&mut selection, 500..1_000, &one, start).is_empty() && selection.is_waiting);
        let first = chosen(&mut selection, 400..1_000, &one, start + DELAY);
        assert_eq!((&first, selection.withheld), (&(500..600).collect(), 400));
        assert_eq!(chosen(&mut selection, 400..1_000, &one, start + 2 * DELAY), first);
        assert!(!selection.is_waiting);
    }

    #[test]
    fn a_namespace_that_comes_late_gets_its_turn() {
        let (mut selection, start) = (EventSelection::default(), Instant::now());
        let busy = (0..10_000)
            .map(|number| (number % 50).to_string())
            .chain(["late".into()])
            .collect_vec();
        for step in 0..2 {
            chosen(&mut selection, 0..10_000, &busy, start + step * DELAY);
        }
        chosen(&mut selection, 0..10_001, &busy, start + 2 * DELAY);
        let last = chosen(&mut selection, 0..10_001, &busy, start + 3 * DELAY);
        assert!(last.len() == MAX_IN_ALL && last.contains(&10_000));
    }
}
