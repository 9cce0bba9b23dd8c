//! Cuts a JSON stream into objects. serde_json reads a slice several times faster than a stream,
//! and only a slice tells an item's line, so each value is parsed from a sliding window.

use std::io::{self, Read};
use std::ops::Range;

use serde::de::IgnoredAny;

use super::{BUFFER_BYTES, EntryEmitter, ListItemType, MAX_OBJECT_BYTES, NOT_IN_A_LIST};
use crate::snapshot::ParseError;

pub fn read(source: impl Read, emitter: &mut EntryEmitter<'_>) -> io::Result<()> {
    let mut window =
        Window { source, bytes: Vec::new(), offset: 0, keep_from: 0, position: 0, line: 1 };
    let mut documents = || {
        while window.peek()?.is_some() {
            window.read_document(emitter)?;
        }
        Ok(())
    };
    match documents() {
        // Nothing marks where the next document would start.
        Err(StreamError::Syntax(line, cause)) => {
            emitter.broken(line, format!("this is not valid JSON: {cause}"))
        }
        Err(StreamError::Read(error)) => return Err(error),
        Ok(()) => {}
    }
    Ok(())
}

/// Why the rest of the stream cannot be read.
enum StreamError {
    Read(io::Error),
    /// The line, and the cause.
    Syntax(u64, String),
}

/// The part of the stream that is in memory. Positions count from the start of the stream.
struct Window<R> {
    source: R,
    bytes: Vec<u8>,
    /// The position of the first of `bytes`.
    offset: usize,
    /// The start of the object being read. What lies before it may be dropped.
    keep_from: usize,
    /// The next byte to read.
    position: usize,
    /// The line of `position`.
    line: u64,
}

impl<R: Read> Window<R> {
    /// An object with `items` is a list, and its items are handed on as they come.
    fn read_document(&mut self, emitter: &mut EntryEmitter<'_>) -> Result<(), StreamError> {
        let (start, line) = (self.position, self.line);
        let (mut list, mut is_list) = (ListItemType::default(), false);
        self.keep_from = start;
        self.read_members(b'{', b'}', |window| {
            let key = window.skip_value()?;
            let key = window
                .string(key)
                .ok_or_else(|| window.syntax_error("a key in quotes belongs here"))?;
            window.expect(b':')?;
            if key == "items" && window.peek()? == Some(b'[') {
                is_list = true;
                return window.read_members(b'[', b']', |window| window.read_item(&list, emitter));
            }
            let value = window.skip_value()?;
            list.record_field(&key, &window.string(value).unwrap_or_default());
            Ok(())
        })?;
        if !is_list {
            self.emit(start..self.position, line, &NOT_IN_A_LIST, emitter);
        }
        emitter.end_document(if is_list { &list } else { &NOT_IN_A_LIST });
        Ok(())
    }

    fn read_item(
        &mut self,
        list: &ListItemType,
        emitter: &mut EntryEmitter<'_>,
    ) -> Result<(), StreamError> {
        self.peek()?;
        let line = self.line;
        self.keep_from = self.position;
        let item = self.skip_value()?;
        self.emit(item, line, list, emitter);
        Ok(())
    }

    fn emit(
        &self,
        object: Range<usize>,
        line: u64,
        list: &ListItemType,
        emitter: &mut EntryEmitter<'_>,
    ) {
        match simdutf8::basic::from_utf8(self.slice(object)) {
            Ok(json) => emitter.item(line, json, list),
            Err(_) => {
                emitter.broken(line, "this object is not valid UTF-8. Save the file as UTF-8")
            }
        }
    }

    /// Reads the members of an object or an array.
    fn read_members(
        &mut self,
        open: u8,
        close: u8,
        mut member: impl FnMut(&mut Self) -> Result<(), StreamError>,
    ) -> Result<(), StreamError> {
        self.expect(open)?;
        if self.peek()? != Some(close) {
            member(self)?;
            while self.peek()? == Some(b',') {
                self.position += 1;
                member(self)?;
            }
        }
        self.expect(close)
    }

    fn expect(&mut self, wanted: u8) -> Result<(), StreamError> {
        if self.peek()? != Some(wanted) {
            return Err(self.syntax_error(format!("\"{}\" belongs here", char::from(wanted))));
        }
        self.position += 1;
        Ok(())
    }

    /// Moves past one value, and returns where it was.
    fn skip_value(&mut self) -> Result<Range<usize>, StreamError> {
        self.peek()?;
        loop {
            let rest = self.rest();
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
            let (outcome, length) = (values.next(), values.byte_offset());
            match outcome {
                // A number may go on past the window's end, and something must follow any value.
                Some(Ok(_)) if length < rest.len() => {
                    let value = self.position..self.position + length;
                    self.line += bytecount::count(self.slice(value.clone()), b'\n') as u64;
                    self.position = value.end;
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() => {
                    let line = self.line + error.line().saturating_sub(1) as u64;
                    return Err(StreamError::Syntax(line, ParseError::from(error).to_string()));
                }
                _ if !self.read_more()? => {
                    return Err(
                        self.syntax_error("the file ends inside the value that starts here")
                    );
                }
                _ => {}
            }
        }
    }

    /// Skips white space, and returns the next byte without consuming it.
    fn peek(&mut self) -> Result<Option<u8>, StreamError> {
        loop {
            match self.rest().first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => {
                    self.line += u64::from(byte == b'\n');
                    self.position += 1;
                }
                None if self.read_more()? => {}
                next => return Ok(next),
            }
        }
    }

    /// Reads more of the stream, and returns false at its end. The window at least doubles, so that
    /// parsing a long value again after each read takes linear time in all.
    fn read_more(&mut self) -> Result<bool, StreamError> {
        self.bytes.drain(..self.keep_from - self.offset);
        self.offset = self.keep_from;
        if self.bytes.len() >= MAX_OBJECT_BYTES {
            return Err(self.syntax_error("an object is over the limit of 64 MiB"));
        }
        let wanted = self.bytes.len().max(BUFFER_BYTES) as u64;
        let read = self.source.by_ref().take(wanted).read_to_end(&mut self.bytes);
        Ok(read.map_err(StreamError::Read)? > 0)
    }

    fn string(&self, value: Range<usize>) -> Option<String> {
        serde_json::from_slice(self.slice(value)).ok()
    }

    fn rest(&self) -> &[u8] {
        self.bytes.get(self.position - self.offset..).unwrap_or_default()
    }

    fn slice(&self, range: Range<usize>) -> &[u8] {
        self.bytes.get(range.start - self.offset..range.end - self.offset).unwrap_or_default()
    }

    fn syntax_error(&self, cause: impl Into<String>) -> StreamError {
        StreamError::Syntax(self.line, cause.into())
    }
}
