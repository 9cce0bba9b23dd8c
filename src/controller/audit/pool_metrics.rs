//! An audit as metrics. They go by the policy's entries, so a pool for each of 5,000 teams is one series.

use std::collections::HashSet;

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::metrics::register;
use crate::policy::Policy;
use crate::reports::audit::{AuditReport, FindingKind};

type Gauges<const LABELS: usize> = Family<[(&'static str, String); LABELS], Gauge>;

pub fn of(policy: &Policy, report: &AuditReport<'_>) -> Registry {
    let mut registry = Registry::with_prefix("poolguard_pool");
    let by_pool @ [nodes, pods, misplaced, denied, missing_taint, missing_label, expiring] = &[
        ("nodes", "A pool's nodes"),
        ("pods", "The pods on them"),
        ("misplaced_pods", "Pods that are on a pool where no rule lets them in, or outside the pool that they must run in"),
        ("denied_workloads", "Workloads whose next pod would be denied"),
        ("nodes_missing_taint", "Nodes with a pool's labels but not its taints"),
        ("nodes_missing_label", "Nodes with a pool's taints but not its labels"),
        ("expiring_rules", "Allow rules that end within a week"),
    ]
    .map(|(name, help)| register::<Gauges<1>>(&mut registry, name, help));
    let [used, free] = [
        ("accelerators_used", "Accelerators that pods ask for"),
        ("accelerators_free", "Accelerators that no pod asks for"),
    ]
    .map(|(name, help)| register::<Gauges<2>>(&mut registry, name, help));

    let label = |pool: Option<&str>| {
        ("pool", pool.and_then(|pool| policy.entry_name(pool)).unwrap_or_default().to_owned())
    };
    let entries = policy.control_plane_and_pools().map(|target| Some(target.name()));
    for (pool, gauges) in itertools::iproduct!(entries.chain([None]), by_pool) {
        gauges.get_or_create(&[label(pool)]).set(0);
    }
    for row in &report.pools {
        let pool = label(row.name.as_deref());
        add(nodes, [pool.clone()], row.nodes);
        add(pods, [pool.clone()], row.pods);
        for (resource, usage) in &row.accelerators {
            let labels = [pool.clone(), ("resource", (*resource).to_owned())];
            add(&used, labels.clone(), usage.used);
            add(&free, labels, usage.free);
        }
    }
    let mut counted = HashSet::new();
    for finding in &report.findings {
        let pool = label(finding.pool.as_deref());
        // One pod or workload can have several findings in one pool.
        let mut is_new =
            |pod| counted.insert((finding.kind, pool.1.clone(), &finding.workload, pod));
        let (gauges, number) = match finding.kind {
            FindingKind::Misplaced => {
                (misplaced, finding.pods.iter().filter(|pod| is_new(Some(*pod))).count())
            }
            FindingKind::Denied => (denied, is_new(None).into()),
            FindingKind::MissingTaint | FindingKind::OpenControlPlane if !finding.is_note => {
                (missing_taint, finding.nodes.len())
            }
            FindingKind::MissingLabel => (missing_label, finding.nodes.len()),
            FindingKind::ExpiringAllow => (expiring, 1),
            _ => continue,
        };
        add(gauges, [pool], number);
    }
    registry
}

fn add<const LABELS: usize>(
    gauges: &Gauges<LABELS>,
    labels: [(&'static str, String); LABELS],
    number: impl TryInto<i64>,
) {
    gauges.get_or_create(&labels).inc_by(number.try_into().unwrap_or(i64::MAX));
}
