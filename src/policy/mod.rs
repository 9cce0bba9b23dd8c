//! The placement policy. `document` is the file as written, and `validation` turns it into the
//! checked types here, once for each load. Does no I/O.

mod conditions;
mod control_plane;
mod document;
mod error;
mod file;
mod index;
mod inverted_index;
mod membership;
mod name_patterns;
mod per_namespace_label;
mod pool;
mod protection;
mod rule;
mod validation;

pub use conditions::{Condition, ConditionInput, ConditionValue};
pub use control_plane::{ControlPlane, ControlPlaneRole, is_control_plane_key};
pub use error::{PolicyError, Problem};
pub use file::{Place, PolicyFile};
pub use index::{PodAttributes, PoolIndex};
pub use membership::UnexplainedTaints;
pub use name_patterns::NamePatterns;
pub use per_namespace_label::{LabelPools, LabelScope, PerNamespaceLabel, VALUE};
pub use pool::{Placement, Pool};
pub use protection::{Mode, OnTrespass, PoolTaint, ProtectedNodes, Protection};
pub use rule::Rule;

use std::collections::BTreeSet;

use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;

use crate::api::CustomKinds;

/// For all of a policy's files, and the most that a ConfigMap holds. A policy of 500 pools takes about a tenth of it.
pub const MAX_POLICY_BYTES: usize = 1 << 20;

/// No policy can bring this namespace under its rules.
pub const ALWAYS_EXEMPT: &str = "kube-system";

/// A valid policy.
#[derive(Clone, Debug)]
pub struct Policy {
    /// The mode of whatever concerns no pool in particular.
    pub mode: Mode,
    /// Rules that hold in every pool and on the control plane, beside their own.
    pub allow: Vec<Rule>,
    /// `None` when the policy says `enabled: false`.
    pub control_plane: Option<ControlPlane>,
    pub pools: Vec<Pool>,
    /// The custom kinds that are judged: the built-in ones, and the policy's own.
    pub workloads: CustomKinds,
    index: PoolIndex,
    default_pool: Option<usize>,
    /// The positions of the entries with `perNamespaceLabel`.
    per_label: Vec<usize>,
    /// Those of its entries, and that of the control plane.
    names: BTreeSet<String>,
    /// The positions of the pools that reserve nothing, and that a rule of their own lets pods into.
    open_to_visitors: Vec<usize>,
    exempt: NamePatterns,
    /// The entries of `exempt`, as they are written.
    pub exempt_entries: Vec<(String, Place)>,
    /// The modes in use, strictest first.
    modes: Vec<Mode>,
    /// The `allow` rules' `users` and `groups`, all together.
    pub named_users: NamePatterns,
    pub named_groups: NamePatterns,
    /// The keys that the routes' `podSelector`s read.
    pub routing_label_keys: BTreeSet<String>,
    /// Whether any pod can have a `Required` pool.
    pub confines_pods: bool,
    /// Whether a verdict can depend on the time.
    pub has_expiring_rules: bool,
}

impl Policy {
    /// Reads a policy from one file of YAML or JSON. `path` names it in errors.
    pub fn parse(path: &str, bytes: &[u8]) -> Result<Self, PolicyError> {
        Self::of_files(vec![PolicyFile { path: path.into(), bytes: bytes.into() }])
    }

    /// Joins the files' lists in the order of their names. One bad file fails them all.
    pub fn of_files(mut files: Vec<PolicyFile>) -> Result<Self, PolicyError> {
        files.sort_by_cached_key(PolicyFile::order);
        let (mut documents, mut problems, mut size) = (Vec::new(), Vec::new(), 0);
        for PolicyFile { path, bytes } in &files {
            let file = path.as_str().into();
            size += bytes.len();
            if size > MAX_POLICY_BYTES {
                let message =
                    "the policy is over the limit of 1 MiB. Use globs or selectors to shorten it";
                return Err(PolicyError { problems: vec![Problem::new(&file, None, message)] });
            }
            match document::read(&file, bytes) {
                Ok(document) => documents.push((file, document)),
                Err(problem) => problems.push(problem),
            }
        }
        if !problems.is_empty() {
            return Err(PolicyError { problems });
        }
        validation::policy(&documents).map_err(|problems| PolicyError { problems })
    }

    /// The policy in force when none is given.
    pub fn built_in() -> Result<Self, PolicyError> {
        Self::parse("the built-in policy", include_bytes!("built-in.yaml"))
    }

    /// The JSON Schema of a policy file, in the draft that editors know best.
    pub fn schema() -> Schema {
        // An editor would offer a key's empty value, which the parser refuses in a rule.
        let no_defaults = RecursiveTransform(|part: &mut Schema| drop(part.remove("default")));
        SchemaSettings::draft07()
            .with_transform(no_defaults)
            .into_generator()
            .into_root_schema_for::<document::Document>()
    }

    /// The same policy with every mode set to `Enforce`.
    pub fn enforced(mut self) -> Self {
        let pools = self.pools.iter_mut().map(|pool| &mut pool.protection);
        for protection in pools
            .chain(self.control_plane.iter_mut().map(|control_plane| &mut control_plane.protection))
        {
            protection.mode = Mode::Enforce;
        }
        Self { mode: Mode::Enforce, modes: vec![Mode::Enforce], ..self }
    }

    /// Exempts one more namespace.
    pub fn exempt(&mut self, namespace: &str) {
        self.exempt.insert(namespace);
    }

    /// Whether pods in this namespace are never looked at.
    pub fn exempts(&self, namespace: &str) -> bool {
        self.exempt.contains(namespace)
    }

    /// The namespaces that are never looked at.
    pub fn exempt_namespaces(&self) -> &NamePatterns {
        &self.exempt
    }

    /// The modes that the policy or any of its pools is in, strictest first.
    pub fn modes(&self) -> &[Mode] {
        &self.modes
    }

    /// The pool that takes the pods which have no `Required` one.
    pub fn default_pool(&self) -> Option<&Pool> {
        self.pools.get(self.default_pool?)
    }

    /// The pools that reserve nothing, and have an `allow` rule.
    pub fn unreserved_pools_with_visitors(&self) -> impl Iterator<Item = &Pool> {
        self.open_to_visitors.iter().filter_map(|position| self.pools.get(*position))
    }

    /// The control plane, then every pool, reserved or not.
    pub fn control_plane_and_pools(&self) -> impl Iterator<Item = ProtectedNodes<'_>> {
        self.control_plane
            .iter()
            .map(ProtectedNodes::ControlPlane)
            .chain(self.pools.iter().map(ProtectedNodes::Pool))
    }

    /// Whatever outsiders are kept off: the reserved pools, then the control plane.
    pub fn protected_nodes(&self) -> impl Iterator<Item = ProtectedNodes<'_>> {
        let reserved = self.pools.iter().filter(|pool| pool.is_reserved());
        reserved
            .map(ProtectedNodes::Pool)
            .chain(self.control_plane.iter().map(ProtectedNodes::ControlPlane))
    }

    /// The `allow` rules that hold for the target: its own, then the top-level ones.
    pub fn allow_rules_of<'p>(
        &'p self,
        target: ProtectedNodes<'p>,
    ) -> impl Iterator<Item = &'p Rule> {
        target.protection().allow.iter().chain(&self.allow)
    }

    /// Every `allow` rule, with its pool unless it is a top-level one.
    pub fn all_allow_rules(&self) -> impl Iterator<Item = (Option<ProtectedNodes<'_>>, &Rule)> {
        let own = self.control_plane_and_pools().flat_map(|target| {
            target.protection().allow.iter().map(move |rule| (Some(target), rule))
        });
        self.allow.iter().map(|rule| (None, rule)).chain(own)
    }

    /// The pools that `find` looks up in the index, each once and in the policy's order.
    pub fn pools_found(&self, find: impl FnOnce(&PoolIndex, &mut Vec<usize>)) -> Vec<&Pool> {
        let mut positions = Vec::new();
        find(&self.index, &mut positions);
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().filter_map(|position| self.pools.get(position)).collect()
    }
}
