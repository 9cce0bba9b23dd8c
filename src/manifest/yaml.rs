//! Turns YAML into JSON with kubectl's meaning, where that differs from the YAML standard's:
//! `---` always starts a new document, a repeated key's last value wins, and `<<` overwrites the
//! keys above it.

use std::collections::HashMap;
use std::io::{self, BufRead, Read};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{self, Event, ScalarStyle, ScanError, Span};

use super::{ListType, MAX_OBJECT_BYTES, Sink, UNLISTED, scalar};

/// A large CustomResourceDefinition nests about sixty deep.
const MAX_DEPTH: usize = 200;
/// What a node costs in memory beside its text.
const NODE_BYTES: usize = 32;
/// Aliases may add this much to a document, and `ALIAS_FACTOR` times its own size.
const FREE_ALIAS_BYTES: usize = 16 << 20;
const ALIAS_FACTOR: usize = 20;

pub fn read(source: impl BufRead, sink: &mut Sink<'_>) -> io::Result<()> {
    let mut lines =
        Lines { source, text: String::new(), at: 0, number: 0, is_between: true, failure: None };
    lines.advance();
    while !lines.text.is_empty() {
        let before = lines.number - 1;
        lines.is_between = false;
        let options = granit_parser::options! { emit_comments: false };
        let events = granit_parser::Parser::new_from_iter_with_options(&mut lines, options);
        let mut reader = Reader {
            events,
            before,
            line: before + 1,
            anchors: HashMap::new(),
            own_bytes: 0,
            copied_bytes: 0,
        };
        if let Err(cause) = reader.documents(sink) {
            sink.broken(reader.line, cause);
        }
        drop(reader);
        lines.by_ref().for_each(drop);
    }
    lines.failure.map_or(Ok(()), Err)
}

pub fn is_separator(line: &[u8]) -> bool {
    line.strip_prefix(b"---").is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace))
}

/// The characters up to the next `---`, so that one broken document cannot hide the rest.
struct Lines<R> {
    source: R,
    /// The current line. Empty at the end.
    text: String,
    at: usize,
    number: u64,
    is_between: bool,
    failure: Option<io::Error>,
}

impl<R: BufRead> Lines<R> {
    fn advance(&mut self) {
        let follows_a_directive = self.text.starts_with('%');
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.clear();
        let read = self.source.by_ref().take(MAX_OBJECT_BYTES as u64).read_until(b'\n', &mut bytes);
        self.failure = match read {
            Ok(_) if bytes.contains(&0) => {
                Some(io::Error::other("it is not text. Save it as UTF-8"))
            }
            Ok(MAX_OBJECT_BYTES) => Some(io::Error::other("a line is over the limit of 64 MiB")),
            read => read.err(),
        };
        if self.failure.is_none() {
            self.text = String::from_utf8(bytes)
                .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into());
        }
        // In YAML 1.1 these end a comment too.
        if !self.text.is_ascii()
            && let Some((before, comment)) = self.text.split_once('#')
        {
            self.text =
                format!("{before}#{}", comment.replace(['\u{85}', '\u{2028}', '\u{2029}'], "\n"));
        }
        // Files that were joined with cat keep their byte order marks.
        let unmarked = self.text.trim_start_matches('\u{feff}');
        self.is_between =
            self.text.is_empty() || is_separator(unmarked.as_bytes()) && !follows_a_directive;
        (self.at, self.number) = (self.text.len() - unmarked.len(), self.number + 1);
    }
}

impl<R: BufRead> Iterator for Lines<R> {
    type Item = char;

    fn next(&mut self) -> Option<char> {
        while !self.is_between {
            if let Some(next) = self.text.get(self.at..)?.chars().next() {
                self.at += next.len_utf8();
                return Some(next);
            }
            self.advance();
        }
        None
    }
}

/// A value, and what it would cost to copy.
#[derive(Clone)]
struct Tree {
    value: Value,
    bytes: usize,
    depth: usize,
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
                (Some(key), Event::SequenceStart { .. }) if key == "items" => {
                    is_list = true;
                    while let Some(item) = self.member()? {
                        self.item(item, &list, sink)?;
                    }
                }
                (key, start) => {
                    let value = self.tree(start, 1)?.value;
                    list.note(
                        key.as_deref().unwrap_or_default(),
                        value.as_str().unwrap_or_default(),
                    );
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
                let typed = match tag.as_ref().map(|tag| tag.core_suffix()) {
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
                    key_bytes += key.as_ref().map_or(0, String::len);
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

    /// The next key of a mapping, which is `None` for `<<`.
    fn key(&mut self) -> Result<Option<Option<String>>, String> {
        Ok(Some(match self.member()? {
            None => return Ok(None),
            Some(Event::Scalar { value, style: ScalarStyle::Plain { .. }, .. })
                if value == "<<" =>
            {
                None
            }
            Some(start @ (Event::Scalar { .. } | Event::Alias { .. })) => {
                match self.tree(start, 1)?.value {
                    Value::String(key) => Some(key),
                    other => Some(other.to_string()),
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

fn set(fields: &mut Map<String, Value>, key: Option<String>, value: Value) -> Result<(), String> {
    match (key, value) {
        (Some(key), value) => drop(fields.insert(key, value)),
        (None, Value::Object(merged)) => fields.extend(merged),
        (None, Value::Array(all)) => {
            all.into_iter().rev().try_for_each(|one| set(fields, None, one))?
        }
        (None, _) => return Err("\"<<\" takes a mapping, or a list of them".into()),
    }
    Ok(())
}

fn too_deep() -> String {
    format!("this is nested over the limit of {MAX_DEPTH} levels")
}
