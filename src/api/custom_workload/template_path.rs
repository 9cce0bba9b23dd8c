//! Paths such as `spec.workers[*].template`, and the objects that they lead to in a document.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::str::FromStr;

use itertools::Itertools;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::api::{Text, capped};

/// Each level scans what is below it once more. The longest path in the table has 9 fields.
pub const MAX_DEPTH: usize = 16;
const MAX_LIST_DEPTH: usize = 2;

/// Fields that are joined by dots. `*` is every field of a map, and `[*]` every item of a list.
#[derive(Debug)]
pub struct TemplatePath(Vec<Step>);

#[derive(Debug)]
struct Step {
    /// `None` for `*`.
    field: Option<String>,
    /// How many `[*]` follow it. Argo's steps are a list of lists.
    list_depth: usize,
}

/// Why some text is not a [`TemplatePath`].
#[derive(Debug, thiserror::Error)]
pub enum TemplatePathError {
    #[error(
        "write field names joined by dots, with [*] after a list and * for any key of a map, as in spec.workers[*].template"
    )]
    Syntax,
    #[error("it is over the limit of {MAX_DEPTH} fields")]
    TooDeep,
}

impl FromStr for TemplatePath {
    type Err = TemplatePathError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let step = |word: &str| {
            let name = word.trim_end_matches("[*]");
            let list_depth = word.matches("[*]").count();
            let is_plain = !name.is_empty()
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
            let field = is_plain.then(|| name.to_owned());
            ((is_plain || name == "*") && list_depth <= MAX_LIST_DEPTH)
                .then_some(Step { field, list_depth })
        };
        match text.split('.').map(step).collect::<Option<Vec<_>>>() {
            None => Err(TemplatePathError::Syntax),
            Some(steps) if steps.len() > MAX_DEPTH => Err(TemplatePathError::TooDeep),
            Some(steps) => Ok(Self(steps)),
        }
    }
}

impl fmt::Display for TemplatePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let words = self.0.iter().map(|Step { field, list_depth }| {
            format!("{}{}", field.as_deref().unwrap_or("*"), "[*]".repeat(*list_depth))
        });
        write!(f, "{}", words.format("."))
    }
}

/// An object in a document, with its fields unparsed.
pub struct JsonObject<'a, 'p> {
    /// Where it is, such as `spec.workers[1]`. Safe to show.
    pub path: String,
    pub json: &'a str,
    pub fields: BTreeMap<Text<'a>, &'a RawValue>,
    pub parent: Option<&'p JsonObject<'a, 'p>>,
}

/// What a walk meets at the end of a path.
pub enum Found<'o, 'a> {
    Object(&'o JsonObject<'a, 'o>),
    /// A value of the wrong type, described with its path.
    Mismatch(String),
}

impl<'a, 'p> JsonObject<'a, 'p> {
    /// `None` if the JSON is not an object.
    pub fn root(json: &'a str) -> Option<Self> {
        Some(Self {
            path: String::new(),
            json,
            fields: serde_json::from_str(json).ok()?,
            parent: None,
        })
    }

    /// The field, unless it is null or empty, which for an operator is the same as missing.
    pub fn get(&self, field: &str) -> Option<&'a RawValue> {
        let is_empty = |json: &str| {
            json == "null"
                || json.get(1..json.len().saturating_sub(1)).is_some_and(|inside| {
                    json.starts_with(['[', '{', '"']) && inside.trim_ascii().is_empty()
                })
        };
        self.fields.get(field).copied().filter(|value| !is_empty(value.get()))
    }

    /// The field, if it is of this type.
    pub fn parse<T: Deserialize<'a>>(&self, field: &str) -> Option<T> {
        serde_json::from_str(self.fields.get(field)?.get()).ok()
    }

    /// The field, if it is an object.
    pub fn child(&'p self, field: &str) -> Option<Self> {
        self.below(self.path_to(field), self.fields.get(field)?)
    }

    /// A value somewhere below this object, if it is an object too.
    pub fn below(&'p self, path: String, value: &'a RawValue) -> Option<Self> {
        let json = Some(value.get()).filter(|json| json.starts_with('{'))?;
        Some(Self { path, parent: Some(self), ..Self::root(json)? })
    }

    pub fn path_to(&self, field: &str) -> String {
        let dot = if self.path.is_empty() { "" } else { "." };
        format!("{}{dot}{}", self.path, Text::from(field))
    }

    /// Itself, then each object around it.
    pub fn ancestors(&self) -> impl Iterator<Item = &JsonObject<'a, 'p>> {
        std::iter::successors(Some(self), |object| object.parent)
    }
}

/// The items of a list. `None` for anything else, and for a list that is too long.
pub fn items(value: &RawValue) -> Option<Vec<&RawValue>> {
    capped(&mut serde_json::Deserializer::from_str(value.get())).ok()
}

type Visitor<'v, 'a> = &'v mut dyn FnMut(Found<'_, 'a>) -> ControlFlow<()>;

impl TemplatePath {
    /// Calls `visit` with everything at this path, until it breaks. A missing field is no mismatch.
    pub(super) fn walk<'a>(
        &self,
        root: &JsonObject<'a, '_>,
        visit: Visitor<'_, 'a>,
    ) -> ControlFlow<()> {
        walk(root, &self.0, visit)
    }
}

fn walk<'a>(
    object: &JsonObject<'a, '_>,
    steps: &[Step],
    visit: Visitor<'_, 'a>,
) -> ControlFlow<()> {
    let Some((step, rest)) = steps.split_first() else { return visit(Found::Object(object)) };
    let is_wanted = |name: &str| step.field.as_deref().is_none_or(|field| field == name);
    for (name, value) in object.fields.iter().filter(|(name, _)| is_wanted(name)) {
        // `*` also matches the plain fields that lie beside the wanted ones.
        let is_named = step.field.is_some();
        each_item(object.path_to(name), value, step.list_depth, &mut |path, item| {
            let Some(item) = item else {
                return match is_named {
                    true => visit(Found::Mismatch(format!("{path} is not a list, or is too long"))),
                    false => ControlFlow::Continue(()),
                };
            };
            match object.below(path.clone(), item) {
                Some(child) => walk(&child, rest, visit),
                None if is_named && item.get() != "null" => {
                    visit(Found::Mismatch(format!("{path} is not an object")))
                }
                None => ControlFlow::Continue(()),
            }
        })?;
    }
    ControlFlow::Continue(())
}

/// Calls `visit` with what is `depth` lists down in the value, and with `None` where a list should be.
fn each_item<'a>(
    path: String,
    value: &'a RawValue,
    depth: usize,
    visit: &mut dyn FnMut(String, Option<&'a RawValue>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let Some(depth) = depth.checked_sub(1) else { return visit(path, Some(value)) };
    let Some(items) = items(value) else { return visit(path, None) };
    (0..)
        .zip(items)
        .try_for_each(|(index, item)| each_item(format!("{path}[{index}]"), item, depth, visit))
}
