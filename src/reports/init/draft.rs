//! The policy being drafted, with the reason for each part, and how it is written out.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Formatter};

use itertools::Itertools;

use super::labels::LabelCandidate;
use crate::api::{Taint, Text};
use crate::policy::ProtectedNodes;
use crate::reports::formatting::{allow_rule, count, short_list, yaml, yaml_list};
use crate::snapshot::Reference;

#[derive(Default)]
pub struct DraftPolicy {
    /// Each namespace with the network plugin that is in it.
    pub exempt: BTreeMap<String, Reference>,
    pub control_plane: Option<DraftProtection>,
    pub pools: Vec<DraftPool>,
    /// Bare pods and workloads whose denial no rule should, or can, prevent.
    pub still_denied: Vec<Reference>,
    pub remarks: Vec<String>,
}

/// What a pool and the control plane have in common.
#[derive(Default)]
pub struct DraftProtection {
    pub nodes: Vec<String>,
    pub taints: Vec<Taint>,
    pub remarks: Vec<String>,
    /// For each namespace and service account to allow, the workloads that need the rule.
    allow: BTreeMap<(String, String), BTreeSet<Reference>>,
}

#[derive(Default)]
pub struct DraftPool {
    pub name: String,
    pub protection: DraftProtection,
    pub labels: Vec<LabelCandidate>,
    pub resources: BTreeSet<String>,
    pub device_classes: BTreeSet<String>,
    /// Why the pool's placement is `Preferred`. `None` if it is `Required`.
    pub preferred_because: Option<String>,
}

impl DraftProtection {
    pub fn new(nodes: Vec<String>, taints: Vec<Taint>) -> Self {
        Self { nodes, taints, ..Self::default() }
    }

    fn write_heading(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let listed_names = short_list(self.nodes.iter().map(|name| Text::from(&**name)));
        writeln!(f, "# {}: {listed_names}", count(self.nodes.len(), "node"))?;
        self.remarks.iter().try_for_each(|remark| writeln!(f, "# {remark}"))
    }

    fn write_taints(&self, f: &mut Formatter<'_>) -> fmt::Result {
        write_list(f, "  taints:", self.taints.iter().map(ToString::to_string))
    }

    fn write_allow(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if !self.allow.is_empty() {
            writeln!(f, "  allow:")?;
        }
        self.allow.iter().try_for_each(|((namespace, account), workloads)| {
            writeln!(f, "  - {}  # {}", allow_rule(namespace, account), short_list(workloads))
        })
    }
}

impl DraftPolicy {
    pub fn allow(&mut self, target: &str, workload: &Reference, service_account: &str) {
        let protection = match target {
            ProtectedNodes::CONTROL_PLANE => self.control_plane.as_mut(),
            _ => self.pool(target).map(|pool| &mut pool.protection),
        };
        if let Some(protection) = protection {
            let key = (workload.namespace.to_string(), service_account.to_owned());
            protection.allow.entry(key).or_default().insert(workload.clone());
        }
    }

    /// False if the pool was `Preferred` already.
    pub fn make_preferred(&mut self, pool: &str, reason: String) -> bool {
        let required = self.pool(pool).filter(|pool| pool.preferred_because.is_none());
        required.map(|pool| pool.preferred_because = Some(reason)).is_some()
    }

    fn pool(&mut self, name: &str) -> Option<&mut DraftPool> {
        self.pools.iter_mut().find(|pool| pool.name == name)
    }
}

impl fmt::Display for DraftPolicy {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# Drafted by poolguard init. Review its routes, and its allow rules, which admit whatever can get in today."
        )?;
        writeln!(f, "apiVersion: poolguard.dev/v1alpha1\nkind: PlacementPolicy")?;
        if !self.exempt.is_empty() {
            writeln!(
                f,
                "\n# The network plugin's pods must start before poolguard's can.\nexempt:"
            )?;
        }
        for (namespace, plugin) in &self.exempt {
            writeln!(f, "- {}  # {plugin}", yaml(namespace))?;
        }
        writeln!(f)?;
        match &self.control_plane {
            None => writeln!(
                f,
                "# The cluster shows no control-plane node.\ncontrolPlane:\n  enabled: false"
            )?,
            Some(control_plane) => {
                control_plane.write_heading(f)?;
                writeln!(f, "controlPlane:\n  enabled: true")?;
                control_plane.write_taints(f)?;
                control_plane.write_allow(f)?;
            }
        }
        if !self.pools.is_empty() {
            writeln!(f, "\npools:")?;
        }
        write!(f, "{}", self.pools.iter().format("\n"))?;
        let still_denied = (!self.still_denied.is_empty()).then(|| {
            format!("Not allowed, and denied if created again: {}.", short_list(&self.still_denied))
        });
        self.remarks.iter().chain(&still_denied).try_for_each(|remark| writeln!(f, "\n# {remark}"))
    }
}

impl fmt::Display for DraftPool {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.protection.write_heading(f)?;
        writeln!(f, "- name: {}", yaml(&self.name))?;
        let pairs = self
            .labels
            .iter()
            .map(|label| Some(format!("{}: {}", yaml(&label.key), yaml(label.only_value()?))));
        match pairs.collect::<Option<Vec<_>>>() {
            Some(pairs) => writeln!(f, "  nodes: {{matchLabels: {{{}}}}}", pairs.join(", "))?,
            None => writeln!(
                f,
                "  nodes: {{matchExpressions: [{}]}}",
                self.labels.iter().map(expression).format(", ")
            )?,
        }
        self.protection.write_taints(f)?;
        if let Some(reason) = &self.preferred_because {
            writeln!(f, "  placement: Preferred  # {reason}")?;
        }
        write_list(
            f,
            "  route:  # Open to any pod that asks for one. To limit it, add namespaces.\n  - resources:",
            &self.resources,
        )?;
        write_list(f, "  - deviceClasses:", &self.device_classes)?;
        self.protection.write_allow(f)
    }
}

fn expression(LabelCandidate { key, values }: &LabelCandidate) -> String {
    match values {
        Some(values) => {
            format!("{{key: {}, operator: In, values: {}}}", yaml(key), yaml_list(values))
        }
        None => format!("{{key: {}, operator: Exists}}", yaml(key)),
    }
}

/// Writes nothing for an empty list.
fn write_list(
    f: &mut Formatter<'_>,
    key: &str,
    items: impl IntoIterator<Item = impl AsRef<str>>,
) -> fmt::Result {
    let mut items = items.into_iter().peekable();
    if items.peek().is_none() { Ok(()) } else { writeln!(f, "{key} {}", yaml_list(items)) }
}
