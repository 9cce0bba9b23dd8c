//! Reads files of Kubernetes objects as kubectl does, one object at a time, so that a list of any
//! length takes the memory of one item.

mod document_splitter;
mod emitter;
mod json;
mod resemblance;
mod scalar;
mod yaml;

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::snapshot::{OtherObject, RawObject};
use emitter::{EntryEmitter, ListItemType, NOT_IN_A_LIST};
pub use resemblance::{Resemblance, SOPS_VALUE_PREFIX, resemblance};

/// The API server takes 3 MiB, which indentation can make several times longer.
const MAX_OBJECT_BYTES: usize = 64 << 20;
const BUFFER_BYTES: usize = 256 << 10;

/// One document or list item.
pub enum ManifestEntry<'a> {
    /// An object of a kind that poolguard reads.
    Object(RawObject<'a>),
    /// An object of any other kind.
    Other(OtherObject<'a>),
    /// Something that cannot be read, with the reason.
    Broken(String),
}

/// Calls `on_entry` with each entry and its line. Reading goes on after a broken document.
pub fn read(source: impl Read, on_entry: &mut dyn FnMut(u64, ManifestEntry<'_>)) -> io::Result<()> {
    let mut text = BufReader::with_capacity(BUFFER_BYTES, decoded(source));
    let mut start = Vec::new();
    text.by_ref().take(BUFFER_BYTES as u64).read_to_end(&mut start)?;
    // As for kubectl, JSON is a stream of values with no "---" between them.
    let is_json = start.iter().filter(|byte| !byte.is_ascii_whitespace()).take(2).eq(b"{\"")
        && !start.as_slice().split(|byte| *byte == b'\n').any(document_splitter::is_separator);
    let (stream, mut emitter) = (io::Cursor::new(start).chain(text), EntryEmitter::new(on_entry));
    let stream: &mut dyn BufRead = &mut { stream };
    if is_json { json::read(stream, &mut emitter) } else { yaml::read(stream, &mut emitter) }?;
    emitter.end_document(&NOT_IN_A_LIST);
    Ok(())
}

fn decoded(source: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}
