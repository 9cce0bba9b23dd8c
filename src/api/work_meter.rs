//! Bounds the time that one verdict takes, whatever the pod, the policy and the cluster.
//!
//! Limits on each part of a pod cannot do that, since the work is a product of several. So the
//! innermost loops count their steps here, and stop once the limit is reached. Whatever they answer
//! from then on is wrong, and the caller must discard it. Steps are counted and not timed, so that a
//! busy machine gives the same verdict as an idle one.

use std::cell::Cell;

/// A step takes about three nanoseconds. These are enough to fence a pod off 1,000 pools.
pub const MAX_STEPS: usize = 20_000_000;

#[derive(Debug)]
pub struct WorkMeter {
    limit: usize,
    spent: Cell<usize>,
}

impl Default for WorkMeter {
    fn default() -> Self {
        Self { limit: MAX_STEPS, spent: Cell::new(0) }
    }
}

impl WorkMeter {
    /// The steps of one look-up in a map.
    pub const LOOKUP: usize = 12;

    pub fn lower_limit_to(&mut self, limit: usize) {
        self.limit = limit;
    }

    /// Starts counting for another verdict.
    pub fn restart(&self) {
        self.spent.set(0);
    }

    /// Counts the steps, and says whether they may be taken.
    pub fn spend(&self, steps: usize) -> bool {
        self.spent.set(self.spent.get().saturating_add(steps));
        !self.has_run_out()
    }

    pub fn has_run_out(&self) -> bool {
        self.spent.get() > self.limit
    }
}
