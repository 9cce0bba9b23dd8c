//! A census as the scheduler sees it.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use anyhow::{Context, Result};
use indexmap::IndexMap;

use crate::scheduler::Host;
use crate::scheduler::{Applicant, Cluster, Profile, Resident};
use crate::snapshot::{Census, PodRecord, Reference};

/// These nodes, with each of the census's pods on them that `stays`.
pub fn cluster<'a>(
    census: &'a Census,
    hosts: impl Iterator<Item = &'a Host>,
    stays: impl Fn(&Reference) -> bool,
) -> Result<Cluster<'a>> {
    let namespaces = census.snapshot.namespaces.iter().map(|(own, labels)| (&*own.name, labels));
    let mut cluster = Cluster::new(hosts, namespaces.collect());
    let mut cohorts = IndexMap::<_, (_, Vec<_>)>::new();
    for (name, pod) in census.pods.iter().filter(|(name, _)| stays(name)) {
        let Some(host) = pod.node.as_deref().and_then(|node| cluster.id_of(node)) else { continue };
        let cohort = cohorts.entry((&*name.namespace, pod.sketch.identity()));
        let (_, residents) = cohort.or_insert_with(|| ((name, &pod.sketch), Vec::new()));
        residents.push(Resident {
            name: Some(&name.name),
            host,
            is_terminating: pod.is_terminating,
        });
    }
    let mut needs = HashMap::new();
    for ((name, sketch), residents) in cohorts.into_values() {
        let unreadable = || format!("cannot read {name}");
        let needs = match needs.entry(sketch.spec_identity()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => new.insert(Rc::new(sketch.needs().with_context(unreadable)?)),
        };
        let labels = sketch.labels().with_context(unreadable)?;
        cluster.settle(
            Profile { namespace: &name.namespace, labels, needs: needs.clone() },
            residents,
        );
    }
    Ok(cluster)
}

/// A stored pod, as if it had no node yet.
pub fn applicant<'a>(name: &'a Reference, pod: &'a PodRecord) -> Result<Applicant<'a>> {
    let unreadable = || format!("cannot read {name}");
    let (read, needs) =
        (pod.sketch.pod().with_context(unreadable)?, pod.sketch.needs().with_context(unreadable)?);
    let profile = Profile {
        namespace: &name.namespace,
        labels: read.labels().clone(),
        needs: Rc::new(needs),
    };
    Ok(Applicant { profile, spec: read.spec })
}

/// What else the answer for this pod depends on. `is_stuck` says that it fits nowhere.
pub fn unmodelled(
    cluster: &Cluster<'_>,
    Applicant { profile, spec }: &Applicant<'_>,
    is_stuck: bool,
) -> Vec<&'static str> {
    let needs = &profile.needs;
    let may_preempt = needs
        .priority
        .map_or(!needs.priority_class_name.is_empty(), |own| cluster.has_pods_below(own));
    let mut terms = needs.affinity.all().chain(needs.anti_affinity.all());
    let selects_namespaces =
        terms.any(|term| term.namespace_selector.as_ref().is_some_and(|own| !own.is_empty()));
    let cases = [
        (
            needs.claims_volumes,
            "It claims volumes. Their zones and attach limits are not modelled, and may rule out more nodes.",
        ),
        (
            !spec.resource_claims.is_empty(),
            "It claims devices. Their allocation is not modelled, and may rule out more nodes.",
        ),
        (
            is_stuck && may_preempt,
            "It may outrank running pods. Preemption is not modelled, and may make room for it.",
        ),
        (needs.is_gated, "It has scheduling gates, and waits until they are removed."),
        (
            !matches!(&*needs.scheduler_name, "" | "default-scheduler"),
            "It names another scheduler. This is the default scheduler's answer.",
        ),
        (
            selects_namespaces && !cluster.knows_namespaces(),
            "It selects namespaces by label, and no namespaces were read.",
        ),
    ];
    cases.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect()
}
