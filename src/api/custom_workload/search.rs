//! Finds pod specs in an object of a kind that is not known.

use std::ops::ControlFlow;

use super::template_path::{JsonObject, MAX_DEPTH, items};
use super::{OperatorChanges, PodAssembly, PodTemplates};

/// These describe the object or echo what was made from it.
const SKIPPED_FIELDS: [&str; 2] = ["metadata", "status"];

/// Every object down to [`MAX_DEPTH`] fields that lists a container with an image, and reads as a pod
/// spec. A schema's or a policy engine's look-alike does neither.
pub fn search_for_templates(json: &str) -> PodTemplates<'_> {
    let mut templates = PodTemplates::default();
    let Some(root) = JsonObject::root(json) else { return templates };
    let _ = search(&root, MAX_DEPTH, &mut templates);
    templates.finish(&root)
}

fn search<'a>(
    object: &JsonObject<'a, '_>,
    depth: usize,
    templates: &mut PodTemplates<'a>,
) -> ControlFlow<()> {
    if object.parent.is_some() && lists_an_image(object) {
        let changes = match object.ancestors().any(names_another_namespace) {
            true => OperatorChanges::Anything,
            false => OperatorChanges::ServiceAccount,
        };
        let template = PodAssembly::Plain.template(object, changes, false);
        match template {
            Some(template) if template.pod().is_ok() => templates.push(template)?,
            Some(template) => _ = templates.unreadable.get_or_insert(template.spec_path),
            None => {}
        }
        return ControlFlow::Continue(());
    }
    let Some(depth) = depth.checked_sub(1) else { return ControlFlow::Continue(()) };
    for (name, value) in &object.fields {
        if SKIPPED_FIELDS.contains(&&**name) || !value.get().contains(r#""containers""#) {
            continue;
        }
        let path = object.path_to(name);
        let values = match items(value) {
            Some(items) => {
                (0..).zip(items).map(|(index, item)| (format!("{path}[{index}]"), item)).collect()
            }
            None => vec![(path, *value)],
        };
        let mut children = values.into_iter().filter_map(|(path, value)| object.below(path, value));
        children.try_for_each(|child| search(&child, depth, templates))?;
    }
    ControlFlow::Continue(())
}

/// The pods of a whole object inside another need not be in the outer one's namespace. Nor need
/// those of an object with a `targetNamespace`, such as Flux's HelmRelease.
fn names_another_namespace(object: &JsonObject<'_, '_>) -> bool {
    object.get("targetNamespace").is_some()
        || object.parent.is_some()
            && object.child("metadata").is_some_and(|metadata| metadata.get("namespace").is_some())
}

fn lists_an_image(object: &JsonObject<'_, '_>) -> bool {
    let containers = object.get("containers").and_then(items).unwrap_or_default();
    let mut containers = containers.into_iter().filter_map(|json| JsonObject::root(json.get()));
    containers.any(|container| container.parse::<String>("image").is_some())
}
