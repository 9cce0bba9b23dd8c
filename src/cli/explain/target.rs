//! `TYPE/NAME` or `TYPE NAME` on the command line.

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use crate::api::{CustomKind, CustomKinds, ObjectKind, WorkloadKind, is_custom_group};
use crate::snapshot::Reference;

/// The short names that custom kinds' definitions give them.
const SHORT_NAMES: [(&str, &str); 4] = [
    ("isvc", "inferenceservices.serving.kserve.io"),
    ("ksvc", "services.serving.knative.dev"),
    ("lws", "leaderworkersets.leaderworkerset.x-k8s.io"),
    ("vcjob", "jobs.batch.volcano.sh"),
];

/// A pod or a workload, in a namespace that is not known yet.
pub struct Target(Reference);

impl Target {
    /// Reads it as kubectl does: `deploy/web`, `jobs.batch.volcano.sh/train`. A name with no type is a
    /// pod's, and a type with no group is the built-in one if there is one.
    pub fn parse(first: &str, second: Option<&str>, custom_kinds: &CustomKinds) -> Result<Self> {
        let (kind, name) = match (first.split_once('/'), second) {
            (Some(pair), None) => pair,
            (None, Some(name)) if !name.contains('/') => (first, name),
            (None, None) => ("pod", first),
            _ => bail!("name one pod or workload, as TYPE/NAME or TYPE NAME"),
        };
        let kind = kind.to_lowercase();
        let kind =
            SHORT_NAMES.iter().find(|(short, _)| *short == kind).map_or(&*kind, |(_, full)| full);
        let (word, qualifier) = kind.split_once('.').unwrap_or((kind, ""));
        let without_version = qualifier.split_once('.').map(|(_, group)| group);
        let is_named = |kind: &str, plural: &str| kind.eq_ignore_ascii_case(word) || plural == word;
        let short = |kind: ObjectKind| kind.workload().map_or("po", WorkloadKind::short_name);
        let built_in = ObjectKind::workloads().chain([ObjectKind::Pod]).find(|kind| {
            let names = kind.api_names();
            (is_named(names.kind, names.plural) || short(*kind) == word)
                && (!is_custom_group(qualifier) || without_version == Some(names.group))
        });
        let is_custom = |kind: &&CustomKind| {
            is_named(&kind.kind, &kind.plural)
                && (qualifier.is_empty()
                    || qualifier == kind.group
                    || without_version == Some(&kind.group))
        };
        let (kind, group) = match built_in {
            Some(kind) => (kind.name(), None),
            None => {
                let found =
                    custom_kinds.iter().filter(is_custom).at_most_one().map_err(|several| {
                        let groups =
                            several.map(|kind| format!("{word}.{}", kind.group)).join(" or ");
                        anyhow::anyhow!("several kinds are called {word}. Write {groups}")
                    })?;
                let kind = found.context(
                    "the type must be pod or a workload, such as deploy, sts, ds, job or raycluster. For a kind in the policy's workloads, give --policy",
                )?;
                (&*kind.kind, Some(kind.group.as_str().into()))
            }
        };
        Ok(Self(Reference { namespace: "".into(), kind: kind.into(), name: name.into(), group }))
    }

    pub fn within(&self, namespace: &str) -> Reference {
        Reference { namespace: namespace.into(), ..self.0.clone() }
    }

    pub fn is_custom(&self) -> bool {
        self.0.group.is_some()
    }

    /// `None` for a pod or a custom workload.
    pub fn workload_kind(&self) -> Option<WorkloadKind> {
        WorkloadKind::ALL.iter().copied().find(|kind| self.0.is(*kind))
    }
}
