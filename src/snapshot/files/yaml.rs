//! Turns YAML into JSON with kubectl's meaning, where that differs from the YAML standard's:
//! `---` always starts a new document, a repeated key's last value wins, and `<<` overwrites the
//! keys above it.

use std::collections::HashMap;
use std::io::{self, BufRead};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, Event, ScalarStyle, ScanError, Span};

use super::document_splitter::DocumentSplitter;
use super::{EntryEmitter, ListItemType, MAX_OBJECT_BYTES, NOT_IN_A_LIST, scalar};

/// What `!!` stands for.
const STANDARD_TAGS: &str = "tag:yaml.org,2002:";
/// A large CustomResourceDefinition nests about sixty deep.
const MAX_DEPTH: usize = 200;
/// What a node costs in memory beside its text.
const NODE_BYTES: usize = 32;
/// Aliases may add this much to a document, and `ALIAS_FACTOR` times its own size.
const FREE_ALIAS_BYTES: usize = 16 << 20;
const ALIAS_FACTOR: usize = 20;

pub fn read(source: impl BufRead, emitter: &mut EntryEmitter<'_>) -> io::Result<()> {
    let mut splitter = DocumentSplitter::new(source);
    while let Some(line) = splitter.next_document()? {
        let lines_before = line - 1;
        let options = granit_parser::options! { emit_comments: false };
        let events = granit_parser::Parser::new_from_iter_with_options(&mut splitter, options);
        let mut reader = YamlReader {
            events,
            lines_before,
            line,
            anchors: HashMap::new(),
            written_bytes: 0,
            copied_bytes: 0,
        };
        if let Err(cause) = reader.read_documents(emitter) {
            emitter.broken(reader.line, cause);
        }
    }
    Ok(())
}

/// A value with its size in memory and its depth, which limit how far aliases may expand it.
#[derive(Clone)]
struct MeasuredValue {
    value: Value,
    bytes: usize,
    depth: usize,
}

enum MappingKey {
    Named(String),
    /// `<<`.
    Merge,
}

impl MappingKey {
    fn name(&self) -> &str {
        if let Self::Named(name) = self { name } else { "" }
    }
}

/// Builds JSON values from the parser's events.
struct YamlReader<E> {
    events: E,
    /// How many lines of the file come before this document.
    lines_before: u64,
    /// The line of the last event.
    line: u64,
    anchors: HashMap<usize, MeasuredValue>,
    /// The size of the scalars that the document spells out.
    written_bytes: usize,
    /// The size of what anchors and aliases have copied.
    copied_bytes: usize,
}

impl<E: Iterator<Item = Result<(Event<'static>, Span), ScanError>>> YamlReader<E> {
    fn read_documents(&mut self, emitter: &mut EntryEmitter<'_>) -> Result<(), String> {
        loop {
            match self.next_event()? {
                Event::StreamEnd { .. } => return Ok(()),
                Event::StreamStart { .. }
                | Event::DocumentStart { .. }
                | Event::DocumentEnd { .. } => {}
                Event::MappingStart { .. } => self.read_document(emitter)?,
                other => {
                    self.read_item(other, &NOT_IN_A_LIST, emitter)?;
                    emitter.end_document(&NOT_IN_A_LIST);
                }
            }
        }
    }

    /// A document with `items` is a list, and its items are handed on as they come.
    fn read_document(&mut self, emitter: &mut EntryEmitter<'_>) -> Result<(), String> {
        let (line, mut fields) = (self.line, Map::new());
        let (mut list, mut is_list) = (ListItemType::default(), false);
        while let Some(key) = self.next_key()? {
            match (key, self.next_event()?) {
                (key, Event::SequenceStart { .. }) if key.name() == "items" => {
                    is_list = true;
                    while let Some(item) = self.next_member()? {
                        self.read_item(item, &list, emitter)?;
                    }
                }
                (key, start) => {
                    let value = self.read_value(start, 1)?.value;
                    list.record_field(key.name(), value.as_str().unwrap_or_default());
                    insert_field(&mut fields, key, value)?;
                }
            }
        }
        if !is_list && !fields.is_empty() {
            emitter.object(line, &Value::Object(fields).to_string(), &NOT_IN_A_LIST);
        }
        emitter.end_document(&list);
        Ok(())
    }

    fn read_item(
        &mut self,
        start: Event<'static>,
        list: &ListItemType,
        emitter: &mut EntryEmitter<'_>,
    ) -> Result<(), String> {
        let line = self.line;
        let value = self.read_value(start, 1)?.value;
        if !value.is_null() {
            emitter.item(
                line,
                &serde_json::to_string(&value).map_err(|error| error.to_string())?,
                list,
            );
        }
        Ok(())
    }

    /// Reads the value that begins with `start`, at this level of nesting.
    fn read_value(&mut self, start: Event<'static>, level: usize) -> Result<MeasuredValue, String> {
        let (mut bytes, mut depth) = (NODE_BYTES, 0);
        let mut child = |reader: &mut Self, start| {
            let measured = reader.read_value(start, level + 1)?;
            (bytes, depth) = (bytes + measured.bytes, depth.max(measured.depth + 1));
            if bytes > 4 * MAX_OBJECT_BYTES {
                return Err("an object is over the limit of 64 MiB".to_owned());
            }
            Ok(measured.value)
        };
        let (value, anchor) = match start {
            Event::Alias { anchor_id, .. } => return self.expand_alias(anchor_id, level),
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                bytes += value.len();
                self.written_bytes += bytes;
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
                while let Some(start) = self.next_member()? {
                    items.push(child(self, start)?);
                }
                (items.into(), anchor_id)
            }
            Event::MappingStart { anchor_id, .. } => {
                let (mut fields, mut key_bytes) = (Map::new(), 0);
                while let Some(key) = self.next_key()? {
                    key_bytes += key.name().len();
                    let start = self.next_event()?;
                    insert_field(&mut fields, key, child(self, start)?)?;
                }
                bytes += key_bytes;
                (fields.into(), anchor_id)
            }
            _ => return Err("a value belongs here".into()),
        };
        let measured = MeasuredValue { value, bytes, depth };
        if anchor != 0 {
            self.count_copied(bytes)?;
            self.anchors.insert(anchor, measured.clone());
        }
        Ok(measured)
    }

    fn expand_alias(&mut self, anchor: usize, level: usize) -> Result<MeasuredValue, String> {
        let measured =
            self.anchors.get(&anchor).ok_or("this alias is inside its own anchor")?.clone();
        self.count_copied(measured.bytes)?;
        if level + measured.depth > MAX_DEPTH { Err(too_deep()) } else { Ok(measured) }
    }

    /// Fails once copies are out of proportion to the document, as in a "billion laughs" file.
    fn count_copied(&mut self, bytes: usize) -> Result<(), String> {
        self.copied_bytes += bytes;
        if self.copied_bytes > FREE_ALIAS_BYTES + ALIAS_FACTOR * self.written_bytes {
            return Err("aliases make this document too large. Use fewer".into());
        }
        Ok(())
    }

    /// The next key of a mapping.
    fn next_key(&mut self) -> Result<Option<MappingKey>, String> {
        Ok(Some(match self.next_member()? {
            None => return Ok(None),
            Some(Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. })
                if value == "<<" =>
            {
                MappingKey::Merge
            }
            Some(start @ (Event::Scalar { .. } | Event::Alias { .. })) => {
                match self.read_value(start, 1)?.value {
                    Value::String(key) => MappingKey::Named(key),
                    other => MappingKey::Named(other.to_string()),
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
    fn next_member(&mut self) -> Result<Option<Event<'static>>, String> {
        let event = self.next_event()?;
        Ok((!matches!(event, Event::SequenceEnd { .. } | Event::MappingEnd { .. }))
            .then_some(event))
    }

    fn next_event(&mut self) -> Result<Event<'static>, String> {
        let next = self.events.next().ok_or("the document ends too soon")?;
        let marker = next.as_ref().map_or_else(ScanError::marker, |(_, span)| &span.start);
        self.line = self.lines_before + marker.line() as u64;
        next.map(|(event, _)| event)
            .map_err(|error| format!("this is not valid YAML: {}", error.info()))
    }
}

fn insert_field(
    fields: &mut Map<String, Value>,
    key: MappingKey,
    value: Value,
) -> Result<(), String> {
    match (key, value) {
        (MappingKey::Named(key), value) => drop(fields.insert(key, value)),
        (MappingKey::Merge, Value::Object(merged)) => fields.extend(merged),
        (MappingKey::Merge, Value::Array(mappings)) => mappings
            .into_iter()
            .rev()
            .try_for_each(|mapping| insert_field(fields, MappingKey::Merge, mapping))?,
        (MappingKey::Merge, _) => return Err("\"<<\" takes a mapping, or a list of them".into()),
    }
    Ok(())
}

fn too_deep() -> String {
    format!("this is nested over the limit of {MAX_DEPTH} levels")
}
