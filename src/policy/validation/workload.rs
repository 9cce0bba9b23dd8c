//! The policy's `workloads`.

use std::collections::HashSet;

use super::{Documents, Problems, joined};
use crate::api::{CustomKind, CustomKinds, Text, is_custom_group, names};
use crate::policy::document::Workload;

/// Each is a rule that the API server tests against every write.
const MAX_KINDS: usize = 200;
/// Each is one more pass over an object.
const MAX_PATHS: usize = 32;

/// The policy's own kinds, with the built-in ones.
pub fn workloads(documents: &Documents, problems: &mut Problems) -> CustomKinds {
    let mut taken = HashSet::new();
    CustomKinds::with_own(joined(documents, problems, |document, problems| {
        for Workload { group, kind, .. } in &document.workloads {
            if !taken.insert((&group.value, &kind.value)) {
                let shown = Text::from(&*kind.value);
                problems.report(
                    kind,
                    format!("{shown} is listed twice. Put all its templates in one entry"),
                );
            } else if taken.len() == MAX_KINDS + 1 {
                problems.report(kind, format!("workloads is over the limit of {MAX_KINDS} kinds"));
            }
        }
        Vec::from_iter(document.workloads.iter().map(|entry| workload(entry, problems)))
    }))
}

fn workload(
    Workload { group, kind, resource, templates }: &Workload,
    problems: &mut Problems,
) -> CustomKind {
    let is_kind = kind.value.starts_with(|c: char| c.is_ascii_uppercase())
        && names::is_dns_label(&kind.value.to_ascii_lowercase());
    for (name, is_valid, expected) in [
        (
            group,
            names::is_dns_subdomain(&group.value) && is_custom_group(&group.value),
            "the group of a custom resource. Write its apiVersion without the version, such as example.com",
        ),
        (kind, is_kind, "a kind. Write it as in a manifest, such as Trainer"),
        (
            resource,
            names::is_dns_label(&resource.value),
            "a resource. Write the plural that kubectl api-resources shows, such as trainers",
        ),
    ] {
        if !is_valid {
            problems.report(name, format!("\"{}\" is not {expected}", Text::from(&*name.value)));
        }
    }
    if !(1..=MAX_PATHS).contains(&templates.value.len()) {
        problems.report(
            templates,
            format!("templates takes 1 to {MAX_PATHS} paths, such as spec.template"),
        );
    }
    let mut paths = Vec::new();
    for path in &templates.value {
        match path.value.parse() {
            Ok(parsed) => paths.push(parsed),
            Err(error) => {
                problems.report(
                    path,
                    format!("\"{}\" is not a path: {error}", Text::from(&*path.value)),
                );
            }
        }
    }
    CustomKind::new(&group.value, &kind.value, &resource.value, paths)
}
