//! A change to nodes' taints, read and refused as `kubectl taint` would.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use crate::api::{LabelSelector, Node, Taint, TaintEffect, TaintSyntaxError, Text};
use crate::scheduler::NodeInfo;
use crate::snapshot::ClusterSnapshot;

/// One of kubectl's taint arguments.
#[derive(Clone, Debug)]
pub enum TaintChange {
    Add(Taint),
    /// With no effect it removes every taint of that key. A value is not compared.
    Remove(String, Option<TaintEffect>),
}

/// The arguments of one `kubectl taint` command.
pub struct TaintEdit {
    /// The nodes' names. Empty if there is a `selector`.
    pub names: Vec<String>,
    pub selector: Option<LabelSelector>,
    pub changes: Vec<TaintChange>,
    pub overwrite: bool,
}

impl FromStr for TaintChange {
    type Err = TaintSyntaxError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some(removed) = text.strip_suffix('-') else { return text.parse().map(Self::Add) };
        if removed.contains([':', '=']) {
            return removed.parse().map(|taint: Taint| Self::Remove(taint.key, Some(taint.effect)));
        }
        Taint::new(removed, "", "NoSchedule").map(|taint| Self::Remove(taint.key, None))
    }
}

impl TaintChange {
    fn affects(&self, taint: &Taint) -> bool {
        match self {
            Self::Add(new) => new.key == taint.key && new.effect == taint.effect,
            Self::Remove(key, effect) => {
                *key == taint.key && effect.is_none_or(|effect| effect == taint.effect)
            }
        }
    }
}

impl TaintEdit {
    pub(super) fn adds_no_execute(&self) -> bool {
        self.added().any(|taint| taint.effect == TaintEffect::NoExecute)
    }

    /// Whether a taint may go away. Overwriting a value removes the old taint too.
    pub(super) fn removes(&self) -> bool {
        self.overwrite || self.added().count() < self.changes.len()
    }

    /// The chosen nodes as they would be, by name.
    pub(super) fn apply<'c>(
        &self,
        snapshot: &'c ClusterSnapshot,
    ) -> Result<BTreeMap<&'c str, NodeInfo>> {
        for taint in self.added() {
            let affecting = self.changes.iter().filter(|change| change.affects(taint)).count();
            ensure!(
                affecting == 1,
                "the taint {taint} is changed twice. Name each key and effect once"
            );
        }
        let chosen: Vec<_> = match &self.selector {
            Some(selector) => snapshot
                .hosts
                .values()
                .filter(|node_info| selector.matches(&node_info.node.labels))
                .collect(),
            None => {
                let find = |name: &String| {
                    snapshot
                        .hosts
                        .get(name)
                        .with_context(|| format!("there is no node \"{}\"", Text::from(&**name)))
                };
                self.names.iter().map(find).try_collect()?
            }
        };
        ensure!(!chosen.is_empty(), "no node matches the selector");
        for change in &self.changes {
            // kubectl goes on to the other nodes where one lacks the taint.
            if let TaintChange::Remove(key, _) = change {
                let is_there = chosen
                    .iter()
                    .flat_map(|node_info| &node_info.node.taints)
                    .any(|taint| change.affects(taint));
                ensure!(is_there, "the taint {key} is not on those nodes, or has another effect");
            }
        }
        chosen
            .into_iter()
            .map(|node_info| Ok((&*node_info.node.name, self.edited(node_info)?)))
            .collect()
    }

    fn edited(&self, node_info: &NodeInfo) -> Result<NodeInfo> {
        let Node { name, labels, taints } = &*node_info.node;
        let replaced =
            |old: &&Taint| self.added().any(|new| new.key == old.key && new.effect == old.effect);
        if let Some(old) = taints.iter().find(replaced).filter(|_| !self.overwrite) {
            bail!(
                "node \"{}\" already has the taint {old}. Add --overwrite to replace it",
                Text::from(&**name)
            );
        }
        let kept =
            taints.iter().filter(|old| !self.changes.iter().any(|change| change.affects(old)));
        let node = Node {
            name: name.clone(),
            labels: labels.clone(),
            taints: self.added().chain(kept).cloned().collect(),
        };
        Ok(NodeInfo { node: Arc::new(node), ..node_info.clone() })
    }

    fn added(&self) -> impl Iterator<Item = &Taint> {
        self.changes.iter().filter_map(|change| {
            if let TaintChange::Add(taint) = change { Some(taint) } else { None }
        })
    }
}
