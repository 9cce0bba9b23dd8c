//! Audits the cluster whenever it has changed, into metrics, Events and the page of pools.
//!
//! It has a thread of its own, since an audit of a large cluster would hold up the taints and the probes.

mod event_selection;
mod event_subjects;
mod pending_pods;
mod pool_metrics;
mod watched_cluster;
mod watches;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use axum::body::Bytes;
use tokio::sync::{mpsc, watch};
use tokio::time::MissedTickBehavior;

pub use watches::watch_cluster;

use super::PolicyInForce;
use super::events::WantedEvent;
use crate::critical_tasks::run_critical;
use crate::metrics::{METRICS, Moment};
use crate::policy::{ALWAYS_EXEMPT, Mode, Policy};
use crate::reports::audit::audit;
use crate::reports::pools::pools;
use event_selection::EventSelection;
use event_subjects::Subjects;
use pending_pods::PendingPods;
use watched_cluster::WatchedCluster;
use watches::Change;

const MIN_PAUSE: Duration = Duration::from_secs(2);
/// Rules expire and causes grow old even if nothing changes.
const MAX_PAUSE: Duration = Duration::from_secs(20);
/// On a cluster that never rests, auditing takes about a tenth of a core.
const PAUSE_TO_WORK: u32 = 10;
/// Past this, the watches wait.
const MAX_QUEUED_CHANGES: usize = 64;

/// What the latest audit has made.
pub struct Output {
    /// An error says why there is none.
    pub page: Result<Bytes, String>,
    pub events: Arc<[WantedEvent]>,
    /// Whether it has audited for so long that whatever was there at the start has its Event.
    pub is_settled: bool,
}

pub type Outputs = watch::Receiver<Output>;

/// Starts the thread. [`watch_cluster`] takes the sender.
pub fn start() -> Result<(Outputs, mpsc::Sender<Change>)> {
    let (output, outputs) = watch::channel(Output {
        page: Err("The controller has no valid policy yet.".into()),
        events: Arc::default(),
        is_settled: false,
    });
    let (sender, changes) = mpsc::channel(MAX_QUEUED_CHANGES);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    std::thread::Builder::new().name("audit".into()).spawn(move || {
        let auditor = Auditor {
            cluster: WatchedCluster::new(),
            policy: None,
            pending: PendingPods::default(),
            selection: EventSelection::default(),
            first_audit: None,
            output,
        };
        runtime.block_on(run_critical("the audit", auditor.run(changes)));
    })?;
    Ok((outputs, sender))
}

struct Auditor {
    cluster: WatchedCluster,
    /// As it is written, and with every mode set to `Enforce`.
    policy: Option<(PolicyInForce, Arc<Policy>)>,
    pending: PendingPods,
    selection: EventSelection,
    first_audit: Option<Instant>,
    output: watch::Sender<Output>,
}

impl Auditor {
    async fn run(mut self, mut changes: mpsc::Receiver<Change>) {
        let (mut has_changed, mut last, mut pause) = (true, Instant::now(), Duration::ZERO);
        let mut ticks = tokio::time::interval(Duration::from_millis(500));
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                change = changes.recv() => {
                    let Some(change) = change else { return };
                    has_changed |= self.apply(change);
                }
                _ = ticks.tick() => {
                    let is_due = last.elapsed() >= if has_changed || self.selection.is_waiting { pause } else { MAX_PAUSE };
                    if self.can_audit() && is_due {
                        let start = Instant::now();
                        self.audit().unwrap_or_else(|error| tracing::error!(error = format!("{error:#}"), "the audit failed"));
                        METRICS.audit_duration.set(start.elapsed().as_secs_f64());
                        (has_changed, last, pause) = (false, Instant::now(), (PAUSE_TO_WORK * start.elapsed()).clamp(MIN_PAUSE, MAX_PAUSE));
                    }
                }
            }
        }
    }

    /// Returns whether an audit may now find something else.
    fn apply(&mut self, change: Change) -> bool {
        match change {
            Change::Policy(in_force) => {
                let enforced = Arc::new(Policy::clone(&in_force.policy).enforced());
                self.policy = Some((in_force, enforced));
            }
            Change::CustomKinds(kinds) => self.cluster.set_custom_kinds(kinds),
            Change::Unserved(kind) => return self.cluster.set_unserved(kind),
            Change::Watching(kind, status, api_version) => {
                self.cluster.set_watching(kind, status, api_version)
            }
            Change::Object(kind, event) => self.cluster.observe(&kind, event),
        }
        true
    }

    /// While it cannot, the metrics and Events of the last audit stay, and the page says why there is none.
    fn can_audit(&mut self) -> bool {
        let state = self.cluster.check();
        METRICS
            .audit_complete
            .set((state.is_ok() && self.cluster.snapshot.unlisted.is_empty()).into());
        match state {
            _ if self.policy.is_none() => false,
            Ok(()) => true,
            Err(why) => {
                let is_outdated = METRICS.audit_age.elapsed().is_none_or(|age| age > 3 * MAX_PAUSE);
                self.output.send_if_modified(|output| {
                    is_outdated && std::mem::replace(&mut output.page, Err(why)).is_ok()
                });
                false
            }
        }
    }

    fn audit(&mut self) -> Result<()> {
        let Some((PolicyInForce { policy, config_map }, enforced)) = &self.policy else {
            return Ok(());
        };
        let is_enforced = policy.modes() == [Mode::Enforce];
        self.cluster.snapshot.free_unused();
        self.cluster.snapshot.index_nodes(policy);
        if let Err(error) = self.pending.update(&self.cluster.snapshot, policy) {
            tracing::warn!(error = format!("{error:#}"), "cannot explain Pending pods");
        }
        if !is_enforced {
            self.cluster.snapshot.index_nodes(enforced);
        }
        let snapshot = &self.cluster.snapshot;
        let report = audit(enforced, snapshot, ALWAYS_EXEMPT, None);
        *METRICS.pools.lock() = pool_metrics::of(policy, &report);

        let subjects =
            Subjects { cluster: &self.cluster, config_map: config_map.as_ref(), is_enforced };
        let of_findings = report.findings.iter().flat_map(|finding| subjects.of_finding(finding));
        let of_pending = self
            .pending
            .causes(snapshot)
            .filter_map(|(pod, cause)| subjects.of_pending(pod, cause));
        let chosen = self.selection.choose(of_findings.chain(of_pending), Instant::now());
        let events = chosen.into_iter().filter_map(|candidate| subjects.event(candidate)).collect();
        METRICS.events_withheld.set(self.selection.withheld.try_into().unwrap_or(i64::MAX));

        let html = pools(policy, snapshot, report, None).to_html("Reload for the latest.")?;
        let is_settled = !self.selection.is_waiting
            || self.first_audit.get_or_insert_with(Instant::now).elapsed() > MAX_PAUSE;
        self.output.send_replace(Output { page: Ok(html.into()), events, is_settled });
        METRICS.audit_age.count_from(Moment::now());
        Ok(())
    }
}
