//! What a check has to say about the kinds that are not built in.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::api::{CustomKinds, Text, search_for_templates};
use crate::snapshot::OtherObject;

#[derive(Default)]
pub(super) struct CustomKindNotes {
    pub skipped: BTreeSet<String>,
    searched: BTreeSet<String>,
    unreadable: BTreeSet<String>,
    unmatched: BTreeSet<String>,
}

impl CustomKindNotes {
    /// `is_judged` says that some template was found in the object.
    pub fn add(&mut self, known: &CustomKinds, object: OtherObject<'_>, is_judged: bool) {
        let OtherObject { group, kind, json } = object;
        let name = || format!("{kind}.{}", Text::from(group)).trim_end_matches('.').to_owned();
        if let Some(known) = known.get(group, kind) {
            let paths = known.unmatched_paths(json).into_iter();
            self.unmatched.extend(paths.map(|path| format!("{path} in {}", name())));
        } else {
            self.searched.extend(is_judged.then(name));
            if json.contains(r#""containers""#)
                && let Some(path) = search_for_templates(json).unreadable
            {
                self.unreadable.insert(format!("{path} in {}", name()));
                return;
            }
        }
        self.skipped.extend((!is_judged).then(|| kind.to_owned()));
    }

    pub fn sentences(&self) -> impl Iterator<Item = String> {
        let notes = [
            (&self.skipped, "Skipped, with no pod spec", ""),
            (
                &self.unreadable,
                "Not checked, with a pod spec that is unreadable",
                " It may hold a placeholder or a pattern.",
            ),
            (
                &self.searched,
                "Pod specs were found in kinds that poolguard does not know",
                " To have a custom kind judged when it is applied, add it to the policy's workloads.",
            ),
            (
                &self.unmatched,
                "Paths in the policy's workloads match nothing in some objects",
                " Check their spelling, unless they are optional.",
            ),
        ];
        let notes = notes.into_iter().filter(|(names, ..)| !names.is_empty());
        notes.map(|(names, what, hint)| format!("{what}: {}.{hint}", names.iter().format(", ")))
    }
}
