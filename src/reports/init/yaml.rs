//! Writes a draft as YAML, with the reason for each part in a comment.

use std::collections::BTreeSet;
use std::fmt::{self, Formatter};

use itertools::Itertools;
use serde_json::json;

use super::draft::{AcceleratorRoute, DraftPolicy, DraftPool, DraftProtection, Grants};
use crate::api::{Operator, Requirement, WorkloadKind};
use crate::reports::formatting::{allow_rule, inline_yaml, short_list, yaml, yaml_list};
use crate::snapshot::Reference;

const MAX_NUMEROUS_NAMED: usize = 20;

impl fmt::Display for DraftPolicy {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(
            f,
            "# Drafted by poolguard init. Review its routes and allow rules, and any questions and warnings at its end."
        )?;
        writeln!(f, "apiVersion: poolguard.dev/v1alpha1\nkind: PlacementPolicy")?;
        if !self.exempt.is_empty() {
            writeln!(f, "\n# Their pods must never wait for poolguard.\nexempt:")?;
        }
        for (namespace, reason) in &self.exempt {
            writeln!(f, "- {}  # {reason}", yaml(namespace))?;
        }
        if !self.allow.is_empty() {
            writeln!(
                f,
                "\n# Add-ons that run everywhere. These rules hold in every pool, and on the control plane.\nallow:"
            )?;
            write_grants(f, "- ", self.allow.iter())?;
        }
        writeln!(f)?;
        match &self.control_plane {
            None => writeln!(
                f,
                "# The cluster shows no control-plane node.\ncontrolPlane:\n  enabled: false"
            )?,
            Some(control_plane) => {
                control_plane.write_remarks(f)?;
                writeln!(f, "controlPlane:\n  enabled: true")?;
                control_plane.write_taints(f)?;
                control_plane.write_access(f, &self.allow)?;
            }
        }
        for (position, pool) in self.pools.iter().enumerate() {
            writeln!(f, "{}", if position == 0 { "\npools:" } else { "" })?;
            pool.write(f, &self.allow)?;
        }
        self.remarks.iter().try_for_each(|remark| writeln!(f, "\n# {remark}"))?;
        self.warnings
            .iter()
            .try_for_each(|(warning, workloads)| write_warning(f, warning, workloads))
    }
}

impl DraftPool {
    fn write(&self, f: &mut Formatter<'_>, top_level: &Grants) -> fmt::Result {
        self.protection.write_remarks(f)?;
        writeln!(f, "- name: {}", yaml(&self.name))?;
        let pair = |label: &Requirement<'_>| {
            let value = label
                .values
                .iter()
                .exactly_one()
                .ok()
                .filter(|_| label.operator == Operator::In)?;
            Some(format!("{}: {}", yaml(&label.key), yaml(value)))
        };
        match self.labels.iter().map(pair).collect::<Option<Vec<_>>>() {
            Some(pairs) if self.labels.iter().map(|label| &label.key).all_unique() => {
                writeln!(f, "  nodes: {{matchLabels: {{{}}}}}", pairs.join(", "))?
            }
            _ => {
                writeln!(f, "  nodes: {{matchExpressions: {}}}", inline_yaml(&json!(self.labels)))?
            }
        }
        self.protection.write_taints(f)?;
        if !self.tolerations.is_empty() {
            writeln!(f, "  tolerations: {}", inline_yaml(&json!(self.tolerations)))?;
        }
        match (&self.preferred_because, &self.spill_because) {
            (Some(reason), _) => writeln!(f, "  placement: Preferred  # {reason}")?,
            (None, Some(reason)) => writeln!(f, "  spill: true  # {reason}")?,
            (None, None) => {}
        }
        let AcceleratorRoute { resources, device_classes, namespaces } = &self.accelerator_route;
        if !self.namespaces.is_empty() || !resources.is_empty() {
            writeln!(f, "  route:")?;
        }
        for (namespace, reason) in &self.namespaces {
            writeln!(f, "  - namespaces: [{}]  # {reason}", yaml(namespace))?;
        }
        for (field, names) in [("resources", resources), ("deviceClasses", device_classes)] {
            match namespaces {
                _ if names.is_empty() => {}
                Some(namespaces) => writeln!(
                    f,
                    "  - {{namespaces: {}, {field}: {}}}  # Those that use it today",
                    yaml_list(namespaces),
                    yaml_list(names)
                )?,
                None => writeln!(
                    f,
                    "  - {field}: {}  # Open to any pod that asks for one. To limit it, add namespaces.",
                    yaml_list(names)
                )?,
            }
        }
        self.protection.write_access(f, top_level)
    }
}

impl DraftProtection {
    fn write_remarks(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.remarks.iter().try_for_each(|remark| writeln!(f, "# {remark}"))
    }

    fn write_taints(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if self.taints.is_empty() {
            return Ok(());
        }
        writeln!(f, "  taints: {}", yaml_list(self.taints.iter().map(ToString::to_string)))
    }

    /// Leaves out the rules that a top-level one covers.
    fn write_access(&self, f: &mut Formatter<'_>, top_level: &Grants) -> fmt::Result {
        if let Some(reason) = &self.fence_because {
            writeln!(f, "  onTrespass: Fence  # {reason}")?;
        }
        let mut own =
            self.allow.iter().filter(|(account, _)| !top_level.contains_key(account)).peekable();
        if own.peek().is_some() || !self.allowed_namespaces.is_empty() || !self.withheld.is_empty()
        {
            writeln!(f, "  allow:")?;
        }
        for (namespace, reason) in &self.allowed_namespaces {
            writeln!(f, "  - namespaces: [{}]  # {reason}", yaml(namespace))?;
        }
        write_grants(f, "  - ", own)?;
        write_grants(f, "  # - ", self.withheld.iter())
    }
}

fn write_grants<'g>(
    f: &mut Formatter<'_>,
    prefix: &str,
    mut grants: impl Iterator<Item = (&'g (String, String), &'g BTreeSet<Reference>)>,
) -> fmt::Result {
    grants.try_for_each(|((namespace, account), workloads)| {
        let caution = if account == "default" {
            "; also any pod there that names no service account"
        } else {
            ""
        };
        writeln!(
            f,
            "{prefix}{}  # {}{caution}",
            allow_rule(namespace, account),
            short_list(workloads)
        )
    })
}

/// Names every workload. Bare pods and Jobs can be thousands, so only the first of each namespace's are.
fn write_warning(
    f: &mut Formatter<'_>,
    warning: &str,
    workloads: &BTreeSet<Reference>,
) -> fmt::Result {
    writeln!(f, "\n# Warning: {warning}")?;
    let (numerous, others): (Vec<_>, Vec<_>) =
        workloads.iter().partition(|name| *name.kind == *"Pod" || name.is(WorkloadKind::Job));
    others.iter().try_for_each(|name| writeln!(f, "#   {name}"))?;
    for same_namespace in numerous.chunk_by(|a, b| a.namespace == b.namespace) {
        let (named, rest) = same_namespace.split_at(same_namespace.len().min(MAX_NUMEROUS_NAMED));
        named.iter().try_for_each(|name| writeln!(f, "#   {name}"))?;
        if !rest.is_empty() {
            writeln!(f, "#   and {} more pods and Jobs in that namespace", rest.len())?;
        }
    }
    Ok(())
}
