//! One budget for the conditions of both webhook configurations.
//!
//! The API server compiles every condition when a configuration is written, and again before it
//! takes effect, so their size decides how soon a policy holds. Whatever grows with the policy is
//! a [`Part`]. While the parts together are over the budget, the heaviest is made to shrink.

use super::cel::Cel;

/// For all parts and their copies, in the units of [`Cel::weight`].
const MAX_WEIGHT: usize = 160_000;
/// A condition holds at most four parts, and little else. The API server refuses one of over 100,000
/// characters, and refuses the pod once one has cost 1,000,000.
const MAX_PART_BYTES: usize = 24_000;
const MAX_PART_COST: usize = 230_000;
/// The room for each list of names in a part, which is halved until the part fits.
const MAX_LIST_BYTES: usize = 20_000;
/// With less room than this, a part gives up and calls for every pod.
const MIN_LIST_BYTES: usize = 32;

/// A test that can give up precision for size.
pub(super) trait Shrinkable {
    /// Cuts each list to `max_bytes`, and the number of tests in proportion. Returns whether that
    /// changed anything.
    fn shrink(&mut self, max_bytes: usize) -> bool;

    fn to_cel(&self) -> Cel;

    /// What it adds to a webhook entry outside the condition.
    fn selector_bytes(&self) -> usize {
        0
    }
}

/// A test that is true where poolguard must be called, in the form that fits so far.
pub(super) struct Part<T: ?Sized> {
    pub cel: Cel,
    /// Whether it calls for more pods than it would with no budget.
    pub is_shrunk: bool,
    /// How many webhook entries hold it.
    copies: usize,
    list_bytes: usize,
    pub test: T,
}

impl<T: Shrinkable> Part<T> {
    /// The test, shrunk to the limits of one part.
    pub fn new(test: T, copies: usize) -> Self {
        let mut part =
            Self { cel: Cel::Constant(true), is_shrunk: false, copies, list_bytes: 0, test };
        part.shrink_to(MAX_LIST_BYTES);
        part
    }
}

impl<T: Shrinkable + ?Sized> Part<T> {
    fn weight(&self) -> usize {
        (self.cel.weight() + self.test.selector_bytes()) * self.copies
    }

    /// Goes further if it must, since prefixes can cost more than the names that they replace.
    fn shrink_to(&mut self, list_bytes: usize) {
        self.list_bytes = list_bytes;
        while self.list_bytes >= MIN_LIST_BYTES {
            self.is_shrunk |= self.test.shrink(self.list_bytes);
            self.cel = self.test.to_cel();
            if self.cel.len() <= MAX_PART_BYTES && self.cel.cost() <= MAX_PART_COST {
                return;
            }
            self.list_bytes /= 2;
        }
        (self.cel, self.is_shrunk) = (Cel::Constant(true), true);
    }
}

/// Shrinks the parts until they fit together, and returns the weight that is left to spend.
pub(super) fn fit(parts: &mut [&mut Part<dyn Shrinkable + '_>]) -> usize {
    loop {
        let total: usize = parts.iter().map(|part| part.weight()).sum();
        let can_shrink = parts.iter_mut().filter(|part| part.list_bytes >= MIN_LIST_BYTES);
        match can_shrink.max_by_key(|part| part.weight()) {
            Some(heaviest) if total > MAX_WEIGHT => heaviest.shrink_to(heaviest.list_bytes / 2),
            _ => return MAX_WEIGHT.saturating_sub(total),
        }
    }
}
