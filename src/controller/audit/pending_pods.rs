//! Keeps the causes of Pending pods. Replicas share one, and each audit has only so much time to find them.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;

use super::event_selection::MAX_IN_A_NAMESPACE;
use crate::policy::Policy;
use crate::reports::explain::{PendingCause, PendingExplainer};
use crate::snapshot::{ClusterSnapshot, InternedPod, PodRecord, Reference};

const TIME_FOR_ONE_AUDIT: Duration = Duration::from_secs(1);
/// One pod with thousands of terms would take the time of many audits.
const MAX_SPEC_BYTES: usize = 16 << 10;
/// The scheduler can take five minutes to change its own message.
const KEEP_FOR: Duration = Duration::from_secs(30);

/// Pods with the same namespace, labels and spec. One with volumes has claims of its own, and so its name too.
type Replicas = (Rc<str>, (usize, usize), Option<Rc<str>>);

#[derive(Default)]
pub struct PendingPods(HashMap<Replicas, Explained>);

struct Explained {
    cause: Option<PendingCause>,
    at: Instant,
    /// Its addresses are in the key, and must not pass to another pod.
    _pod: InternedPod,
}

/// The pods that the scheduler has turned down, in the order of their namespaces.
fn waiting(snapshot: &ClusterSnapshot) -> impl Iterator<Item = (Replicas, &Reference, &PodRecord)> {
    let is_waiting = |pod: &PodRecord| {
        pod.scheduler_message.is_some()
            && !pod.is_terminating
            && pod.interned.spec_bytes() <= MAX_SPEC_BYTES
            && pod.interned.pod().is_ok_and(|pod| !pod.spec.is_gated())
    };
    snapshot.pods.iter().filter(move |(_, pod)| is_waiting(pod)).map(|(name, pod)| {
        let own_name = (!pod.interned.volumes.is_empty()).then(|| name.name.clone());
        ((name.namespace.clone(), pod.interned.identity(), own_name), name, &**pod)
    })
}

impl PendingPods {
    /// Explains first the pods that never have been, with namespaces taking turns, and then the oldest causes.
    pub fn update(&mut self, snapshot: &ClusterSnapshot, policy: &Policy) -> Result<()> {
        let mut earlier = std::mem::take(&mut self.0);
        let mut due = Vec::new();
        let distinct = waiting(snapshot).unique_by(|(replicas, ..)| replicas.clone());
        for (_, in_namespace) in &distinct.chunk_by(|(_, name, _)| &name.namespace) {
            for (turn, (replicas, name, pod)) in in_namespace.take(MAX_IN_A_NAMESPACE).enumerate() {
                let known = earlier.remove_entry(&replicas);
                let at = known.as_ref().map(|(_, explained)| explained.at);
                self.0.extend(known);
                due.extend(at.is_none_or(|at| at.elapsed() >= KEEP_FOR).then_some((
                    (at, turn),
                    replicas,
                    name,
                    pod,
                )));
            }
        }
        if due.is_empty() {
            return Ok(());
        }
        let (explainer, start) = (PendingExplainer::new(snapshot, policy)?, Instant::now());
        let in_order = due.into_iter().sorted_by_key(|(order, ..)| *order);
        for (_, replicas, name, pod) in
            in_order.take_while(|_| start.elapsed() < TIME_FOR_ONE_AUDIT)
        {
            let cause = explainer.explain(name).ok().flatten();
            self.0.insert(replicas, Explained { cause, at: start, _pod: pod.interned.clone() });
        }
        Ok(())
    }

    pub fn causes<'a>(
        &'a self,
        snapshot: &'a ClusterSnapshot,
    ) -> impl Iterator<Item = (&'a Reference, &'a PendingCause)> {
        waiting(snapshot)
            .filter_map(|(replicas, name, _)| Some((name, self.0.get(&replicas)?.cause.as_ref()?)))
    }
}
