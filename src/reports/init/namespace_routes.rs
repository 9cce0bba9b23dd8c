//! Routes whole namespaces: by the annotations of PodNodeSelector, PodTolerationRestriction and OpenShift, and
//! where all of a namespace's pods run on one tainted pool.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::draft::{DraftPolicy, DraftPool, DraftProtection};
use super::nodes::{DraftNodes, NodeSet};
use super::roles::Role;
use super::taint_purpose::{is_about_spot, is_generic_value};
use super::workloads::{Sample, Workload, is_for};
use crate::api::{LabelSelector, Requirement, TaintEffect, Toleration, TolerationOperator, names};
use crate::policy::Policy;
use crate::reports::formatting::short_list;
use crate::snapshot::{ClusterSnapshot, NamespaceAnnotations};

/// A namespace whose pods may use a pool, and run elsewhere too.
struct LooseRoute {
    pool: String,
    namespace: String,
    reason: &'static str,
}

struct Router<'r, 'c> {
    draft: &'r mut DraftPolicy,
    nodes: &'r DraftNodes<'c>,
    loose: Vec<LooseRoute>,
}

/// `workloads` are in the order of their namespaces. `policy` says which namespaces are exempt.
pub fn add(
    draft: &mut DraftPolicy,
    snapshot: &ClusterSnapshot,
    policy: &Policy,
    nodes: &DraftNodes<'_>,
    workloads: &[Workload<'_>],
) {
    let by_namespace = workloads
        .chunk_by(|a, b| a.name.namespace == b.name.namespace)
        .filter_map(|same| Some((&*same.first()?.name.namespace, same)));
    let mut by_namespace: BTreeMap<_, _> = by_namespace.collect();
    for namespace in
        snapshot.namespace_annotations.keys().filter(|namespace| !policy.exempts(namespace))
    {
        by_namespace.entry(namespace).or_default();
    }
    let mut router = Router { draft, nodes, loose: Vec::new() };
    for (namespace, workloads) in
        by_namespace.into_iter().filter(|(namespace, _)| names::is_dns_label(namespace))
    {
        let annotations = snapshot.namespace_annotations.get(namespace);
        let is_routed = annotations.is_some_and(|annotations| {
            router.route_by_selector(namespace, annotations, workloads).unwrap_or_else(|error| {
                let cause = format!("{error:#}").replace(|c: char| !c.is_ascii_graphic(), " ");
                router.draft.remarks.push(format!(
                    "Namespace {namespace} is not routed by its annotations: {cause}."
                ));
                false
            })
        });
        if !is_routed && !router.route_by_pods(namespace, workloads) {
            annotations
                .into_iter()
                .for_each(|annotations| router.allow_by_tolerations(namespace, annotations));
        }
    }
    router.add_loose_routes();
}

impl Router<'_, '_> {
    /// False if it has no node selector.
    fn route_by_selector(
        &mut self,
        namespace: &str,
        annotations: &NamespaceAnnotations,
        workloads: &[Workload<'_>],
    ) -> Result<bool> {
        let selector = annotations.node_selector().context("its node selector cannot be read")?;
        let tolerations =
            annotations.default_tolerations().context("its default tolerations cannot be read")?;
        annotations
            .whitelisted_tolerations()
            .context("its whitelist of tolerations cannot be read")?;
        if selector.requirements().is_empty() {
            return Ok(false);
        }
        ensure!(selector.is_satisfiable(), "no node can match its node selector");
        let selected = self.nodes.filter(|node| {
            selector.requirements().iter().all(|requirement| node.may_meet(requirement))
        });
        let outside = workloads
            .iter()
            .filter(|workload| {
                workload.samples.iter().any(|sample| !sample.nodes.is_subset(&selected))
            })
            .collect_vec();
        ensure!(
            outside.is_empty(),
            "its node selector is not in force, since {} runs elsewhere",
            short_list(outside.iter().map(|workload| workload.name))
        );
        let is_control_plane = self
            .draft
            .control_plane
            .as_ref()
            .is_some_and(|nodes| !selected.is_empty() && selected.is_subset(&nodes.members));
        ensure!(
            !is_control_plane,
            "it selects the control plane, to which nothing is routed. If it belongs there, add it to controlPlane.allow"
        );

        const REASON: &str = "Its node-selector annotation";
        let samples = || workloads.iter().flat_map(|workload| &workload.samples);
        // A route adds the pool's tolerations, which would be a new grant to a namespace that has none.
        let has_tolerations = |pool: &DraftProtection| {
            tolerates(&tolerations, pool) || samples().any(|sample| sample.names_a_taint_of(pool))
        };
        let is_the_same = |pool: &&mut DraftPool| {
            let (has_its_labels, protection) =
                (pool.labels == selector.requirements(), &pool.protection);
            if protection.taints.is_empty() {
                return has_its_labels && pool.tolerations == tolerations;
            }
            let gives_them_all = tolerations.iter().all(|toleration| {
                toleration.matches_only_transient_taints()
                    || protection.taints.iter().any(|taint| is_for(toleration, taint))
            });
            (has_its_labels || protection.members == selected)
                && has_tolerations(protection)
                && gives_them_all
        };
        match self.draft.pools.iter_mut().find(is_the_same) {
            Some(pool) => drop(pool.namespaces.insert(namespace.into(), REASON.into())),
            None => self.add_pool_for(namespace, &selector, selected.clone(), &tolerations, REASON),
        }
        for pool in self.draft.pools.iter_mut().filter(|pool| {
            !pool.namespaces.contains_key(namespace)
                && !pool.protection.members.is_disjoint(&selected)
        }) {
            if tolerates(&tolerations, &pool.protection) {
                pool.protection.allowed_namespaces.insert(
                    namespace.into(),
                    "Its annotations send it to some of these nodes".into(),
                );
            }
        }
        Ok(true)
    }

    /// A pool that reserves nothing, for nodes that are not just those of one that does.
    fn add_pool_for(
        &mut self,
        namespace: &str,
        selector: &LabelSelector,
        members: NodeSet,
        tolerations: &[Toleration<'_>],
        reason: &str,
    ) {
        let is_valid = |toleration: &&Toleration<'_>| {
            names::is_qualified_name(&toleration.key)
                && names::is_label_value(&toleration.value)
                && (toleration.operator == TolerationOperator::Equal
                    || toleration.operator == TolerationOperator::Exists
                        && toleration.value.is_empty())
                && toleration.effect != Some(TaintEffect::Unknown)
                && (toleration.toleration_seconds.is_none()
                    || toleration.effect == Some(TaintEffect::NoExecute))
        };
        let word = |label: &Requirement<'_>| match label
            .values
            .first()
            .filter(|value| !is_generic_value(value))
        {
            Some(value) => value.to_string(),
            None => label.key.rsplit('/').next().unwrap_or_default().to_owned(),
        };
        self.draft.add_pool(DraftPool {
            name: selector.requirements().iter().map(word).join("-"),
            protection: DraftProtection::new(self.nodes, members, Vec::new()),
            labels: selector.requirements().to_vec(),
            tolerations: tolerations
                .iter()
                .filter(is_valid)
                .cloned()
                .map(Toleration::into_owned)
                .collect(),
            namespaces: [(namespace.to_owned(), reason.to_owned())].into(),
            ..DraftPool::default()
        });
    }

    /// False unless all of its pods run on one tainted pool, and are there on purpose.
    fn route_by_pods(&mut self, namespace: &str, workloads: &[Workload<'_>]) -> bool {
        let has_pods = |workload: &&Workload<'_>| {
            workload.samples.iter().any(|sample| !sample.nodes.is_empty())
        };
        let is_a_tenant = workloads
            .iter()
            .filter(has_pods)
            .any(|workload| matches!(workload.role, Role::Ordinary | Role::AddOn));
        // Everyone's stray pods land in `default`.
        if !is_a_tenant || namespace == "default" {
            return false;
        }
        let nodes = self.nodes;
        let used: NodeSet = workloads
            .iter()
            .flat_map(|workload| &workload.samples)
            .flat_map(|sample| &sample.nodes)
            .copied()
            .collect();
        let suits = |pool: &DraftProtection, workload: &Workload<'_>| {
            let is_meant = |sample: &Sample<'_>| {
                sample.names_a_taint_of(pool)
                    || sample.is_kept_to(pool, nodes) && sample.tolerates_any_key()
            };
            let stays = |sample: &Sample<'_>| {
                if workload.role == Role::DaemonSet {
                    sample.is_kept_to(pool, nodes)
                } else {
                    sample.may_use(pool, nodes)
                }
            };
            (!has_pods(&workload) || workload.samples.iter().any(is_meant))
                && workload.samples.iter().all(stays)
        };
        // The accelerator's own route sends pods to a hardware pool, and only those that need it.
        let homes = self.draft.pools.iter_mut().filter(|DraftPool { protection, .. }| {
            !protection.taints.is_empty()
                && !protection.is_for_hardware()
                && used.is_subset(&protection.members)
                && workloads.iter().all(|workload| suits(protection, workload))
        });
        let Some(home) = homes
            .min_by_key(|pool| (pool.protection.is_a_caution(), pool.protection.members.len()))
        else {
            return false;
        };
        const REASON: &str = "All its pods run here";
        if home.protection.taints.iter().any(is_about_spot) {
            self.loose.push(LooseRoute {
                pool: home.name.clone(),
                namespace: namespace.into(),
                reason: REASON,
            });
        } else {
            home.namespaces.insert(namespace.into(), REASON.into());
        }
        true
    }

    /// For a namespace that has tolerations and no node selector.
    fn allow_by_tolerations(&mut self, namespace: &str, annotations: &NamespaceAnnotations) {
        let [given, whitelisted] =
            [annotations.default_tolerations(), annotations.whitelisted_tolerations()]
                .map(Result::unwrap_or_default);
        for pool in &mut self.draft.pools {
            if tolerates(&given, &pool.protection) {
                self.loose.push(LooseRoute {
                    pool: pool.name.clone(),
                    namespace: namespace.into(),
                    reason: "Its defaultTolerations annotation",
                });
            } else if tolerates(&whitelisted, &pool.protection) {
                pool.protection
                    .allowed_namespaces
                    .insert(namespace.into(), "Its tolerationsWhitelist annotation".into());
            }
        }
    }

    /// A pool has one placement for all its routes. Where it must be `Required`, such a namespace is only allowed.
    fn add_loose_routes(self) {
        let is_required =
            |pool: &&DraftPool| !pool.namespaces.is_empty() || pool.protection.is_for_hardware();
        let required: BTreeSet<_> =
            self.draft.pools.iter().filter(is_required).map(|pool| pool.name.clone()).collect();
        for LooseRoute { pool, namespace, reason } in self.loose {
            let Some(pool) = self.draft.pool(&pool) else { continue };
            if required.contains(&pool.name) {
                pool.protection.allowed_namespaces.insert(
                    namespace,
                    format!("{reason}. Its pods must go on bringing the toleration."),
                );
            } else {
                pool.namespaces.insert(namespace, reason.into());
                pool.preferred_because = Some("Its pods may run elsewhere too".into());
            }
        }
    }
}

/// Whether the tolerations match each of the pool's taints by its key.
fn tolerates(tolerations: &[Toleration<'_>], pool: &DraftProtection) -> bool {
    let is_named = |taint| tolerations.iter().any(|toleration| is_for(toleration, taint));
    !pool.taints.is_empty() && pool.taints.iter().all(is_named)
}
