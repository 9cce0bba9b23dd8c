//! Turns YAML into JSON with kubectl's meaning, where that differs from the YAML standard's:
//! `---` always starts a new document, a repeated key's last value wins, and `<<` overwrites the
//! keys above it.

use std::collections::HashMap;
use std::io::{self, BufRead};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, Event, ScalarStyle, ScanError, Span};

use super::lines::Lines;
use super::{ListType, MAX_OBJECT_BYTES, Sink, UNLISTED, scalar};

/// What `!!` stands for.
const STANDARD_TAGS: &str = "tag:yaml.org,2002:";
/// A large CustomResourceDefinition nests about sixty deep.
const MAX_DEPTH: usize = 200;
/// What a node costs in memory beside its text.
const NODE_BYTES: usize = 32;
/// Aliases may add this much to a document, and `ALIAS_FACTOR` times its own size.
const FREE_ALIAS_BYTES: usize = 16 << 20;
const ALIAS_FACTOR: usize = 20;

pub fn read(source: impl BufRead, sink: &mut Sink<'_>) -> io::Result<()> {
    let mut lines = Lines::new(source);
    while let Some(line) = lines.next_document()? {
        let before = line - 1;
        let options = granit_parser::options! { emit_comments: false };
        let events = granit_parser::Parser::new_from_iter_with_options(&mut lines, options);
        let mut reader =
            Reader { events, before, line, anchors: HashMap::new(), own_bytes: 0, copied_bytes: 0 };
        if let Err(cause) = reader.documents(sink) {
            sink.broken(reader.line, cause);
        }
    }
    Ok(())
}

/// A value, and what it would cost to copy.
#[derive(Clone)]
struct Tree {
    value: Value,
    bytes: usize,
    depth: usize,
}

enum Key {
    Named(String),
    /// `<<`.
    Merge,
}

impl Key {
    fn name(&self) -> &str {
        if let Self::Named(name) = self { name } else { "" }
    }
}

struct Reader<E> {
    events: E,
    /// The lines of the file before this text.
    before: u64,
    /// The line of the last event.
    line: u64,
    anchors: HashMap<usize, Tree>,
    own_bytes: usize,
    copied_bytes: usize,
}

impl<E: Iterator<Item = Result<(Event<'static>, Span), ScanError>>> Reader<E> {
    fn documents(&mut self, sink: &mut Sink<'_>) -> Result<(), String> {
        loop {
            match self.next()? {
                Event::StreamEnd { .. } => return Ok(()),
                Event::StreamStart { .. }
                | Event::DocumentStart { .. }
                | Event::DocumentEnd { .. } => {}
                Event::MappingStart { .. } => self.document(sink)?,
                other => {
                    self.item(other, &UNLISTED, sink)?;
                    sink.end_of(&UNLISTED);
                }
            }
        }
    }

    /// A document with `items` is a list, and its items are handed on as they come.
    fn document(&mut self, sink: &mut Sink<'_>) -> Result<(), String> {
        let (line, mut fields) = (self.line, Map::new());
        let (mut list, mut is_list) = (ListType::default(), false);
        while let Some(key) = self.key()? {
            match (key, self.next()?) {
                (key, Event::SequenceStart { .. }) if key.name() == "items" => {
                    is_list = true;
                    while let Some(item) = self.member()? {
                        self.item(item, &list, sink)?;
                    }
                }
                (key, start) => {
                    let value = self.tree(start, 1)?.value;
                    list.note(key.name(), value.as_str().unwrap_or_default());
                    set(&mut fields, key, value)?;
                }
            }
        }
        if !is_list && !fields.is_empty() {
            sink.object(line, &Value::Object(fields).to_string(), &UNLISTED);
        }
        sink.end_of(&list);
        Ok(())
    }

    fn item(
        &mut self,
        start: Event<'static>,
        list: &ListType,
        sink: &mut Sink<'_>,
    ) -> Result<(), String> {
        let line = self.line;
        let value = self.tree(start, 1)?.value;
        if !value.is_null() {
            sink.item(
                line,
                &serde_json::to_string(&value).map_err(|error| error.to_string())?,
                list,
            );
        }
        Ok(())
    }

    fn tree(&mut self, start: Event<'static>, level: usize) -> Result<Tree, String> {
        let (mut bytes, mut depth) = (NODE_BYTES, 0);
        let mut child = |reader: &mut Self, start| {
            let tree = reader.tree(start, level + 1)?;
            (bytes, depth) = (bytes + tree.bytes, depth.max(tree.depth + 1));
            if bytes > 4 * MAX_OBJECT_BYTES {
                return Err("an object is over the limit of 64 MiB".to_owned());
            }
            Ok(tree.value)
        };
        let (value, anchor) = match start {
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, level),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                bytes += value.len();
                self.own_bytes += bytes;
                let suffix = tag.as_ref().map(|tag| tag.suffix_in_namespace(STANDARD_TAGS));
                let typed = match suffix.as_ref().map(Option::as_deref) {
                    Some(Some("binary")) => Some(scalar::decode(&value)?),
                    Some(Some("bool" | "int" | "float" | "null")) => scalar::resolve(&value),
                    None if matches!(style, ScalarStyle::Plain { .. }) => scalar::resolve(&value),
                    _ => None,
                };
                (typed.unwrap_or_else(|| value.into_owned().into()), anchor_id)
            }
            _ if level > MAX_DEPTH => return Err(too_deep()),
            Event::SequenceStart { anchor_id, .. } => {
                let mut items = Vec::new();
                while let Some(start) = self.member()? {
                    items.push(child(self, start)?);
                }
                (items.into(), anchor_id)
            }
            Event::MappingStart { anchor_id, .. } => {
                let (mut fields, mut key_bytes) = (Map::new(), 0);
                while let Some(key) = self.key()? {
                    key_bytes += key.name().len();
                    let start = self.next()?;
                    set(&mut fields, key, child(self, start)?)?;
                }
                bytes += key_bytes;
                (fields.into(), anchor_id)
            }
            _ => return Err("a value belongs here".into()),
        };
        let tree = Tree { value, bytes, depth };
        if anchor != 0 {
            self.charge(bytes)?;
            self.anchors.insert(anchor, tree.clone());
        }
        Ok(tree)
    }

    fn alias(&mut self, anchor: usize, level: usize) -> Result<Tree, String> {
        let tree = self.anchors.get(&anchor).ok_or("this alias is inside its own anchor")?.clone();
        self.charge(tree.bytes)?;
        if level + tree.depth > MAX_DEPTH { Err(too_deep()) } else { Ok(tree) }
    }

    fn charge(&mut self, bytes: usize) -> Result<(), String> {
        self.copied_bytes += bytes;
        if self.copied_bytes > FREE_ALIAS_BYTES + ALIAS_FACTOR * self.own_bytes {
            return Err("aliases make this document too large. Use fewer".into());
        }
        Ok(())
    }

    /// The next key of a mapping.
    fn key(&mut self) -> Result<Option<Key>, String> {
        Ok(Some(match self.member()? {
            None => return Ok(None),
            Some(Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. })
                if value == "<<" =>
            {
                Key::Merge
            }
            Some(start @ (Event::Scalar { .. } | Event::Alias { .. })) => {
                match self.tree(start, 1)?.value {
                    Value::String(key) => Key::Named(key),
                    other => Key::Named(other.to_string()),
                }
            }
            Some(_) => {
                return Err(
                    "a key must be plain text. If this is a template, render it first".into()
                );
            }
        }))
    }

    /// The start of the next value in a sequence or a mapping.
    fn member(&mut self) -> Result<Option<Event<'static>>, String> {
        let event = self.next()?;
        Ok((!matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }))
            .then_some(event))
    }

    fn next(&mut self) -> Result<Event<'static>, String> {
        let next = self.events.next().ok_or("the document ends too soon")?;
        let place = next.as_ref().map_or_else(ScanError::marker, |(_, span)| &span.start);
        self.line = self.before + place.line() as u64;
        next.map(|(event, _)| event)
            .map_err(|error| format!("this is not valid YAML: {}", error.info()))
    }
}

fn set(fields: &mut Map<String, Value>, key: Key, value: Value) -> Result<(), String> {
    match (key, value) {
        (Key::Named(key), value) => drop(fields.insert(key, value)),
        (Key::Merge, Value::Object(merged)) => fields.extend(merged),
        (Key::Merge, Value::Array(all)) => {
            all.into_iter().rev().try_for_each(|one| set(fields, Key::Merge, one))?
        }
        (Key::Merge, _) => return Err("\"<<\" takes a mapping, or a list of them".into()),
    }
    Ok(())
}

fn too_deep() -> String {
    format!("this is nested over the limit of {MAX_DEPTH} levels")
}
