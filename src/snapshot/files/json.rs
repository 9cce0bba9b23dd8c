//! Cuts a JSON stream into objects. serde_json reads a slice several times faster than a stream,
//! and only a slice tells an item's line, so each value is parsed from a sliding window.

use std::io::{self, Read};
use std::ops::Range;

use serde::de::IgnoredAny;

use super::{BUFFER_BYTES, ListType, MAX_OBJECT_BYTES, Sink, UNLISTED};
use crate::snapshot::ParseError;

pub fn read(source: impl Read, sink: &mut Sink<'_>) -> io::Result<()> {
    let mut window = Window { source, bytes: Vec::new(), offset: 0, held: 0, at: 0, line: 1 };
    let mut documents = || {
        while window.peek()?.is_some() {
            window.document(sink)?;
        }
        Ok(())
    };
    match documents() {
        // Nothing marks where the next document would start.
        Err(Stop::Syntax(line, cause)) => {
            sink.broken(line, format!("this is not valid JSON: {cause}"))
        }
        Err(Stop::Read(error)) => return Err(error),
        Ok(()) => {}
    }
    Ok(())
}

enum Stop {
    Read(io::Error),
    Syntax(u64, String),
}

/// Positions count from the start of the stream.
struct Window<R> {
    source: R,
    bytes: Vec<u8>,
    /// The position of the first of `bytes`.
    offset: usize,
    /// What lies before this may be dropped.
    held: usize,
    at: usize,
    /// The line of `at`.
    line: u64,
}

impl<R: Read> Window<R> {
    /// An object with `items` is a list, and its items are handed on as they come.
    fn document(&mut self, sink: &mut Sink<'_>) -> Result<(), Stop> {
        let (start, line) = (self.at, self.line);
        let (mut list, mut is_list) = (ListType::default(), false);
        self.held = start;
        self.each(b'{', b'}', |window| {
            let key = window.value()?;
            let key =
                window.string(key).ok_or_else(|| window.stop("a key in quotes belongs here"))?;
            window.expect(b':')?;
            if key == "items" && window.peek()? == Some(b'[') {
                is_list = true;
                return window.each(b'[', b']', |window| window.item(&list, sink));
            }
            let value = window.value()?;
            list.note(&key, &window.string(value).unwrap_or_default());
            Ok(())
        })?;
        if !is_list {
            self.hand_on(start..self.at, line, &UNLISTED, sink);
        }
        sink.end_of(if is_list { &list } else { &UNLISTED });
        Ok(())
    }

    fn item(&mut self, list: &ListType, sink: &mut Sink<'_>) -> Result<(), Stop> {
        self.peek()?;
        let line = self.line;
        self.held = self.at;
        let item = self.value()?;
        self.hand_on(item, line, list, sink);
        Ok(())
    }

    fn hand_on(&self, object: Range<usize>, line: u64, list: &ListType, sink: &mut Sink<'_>) {
        match simdutf8::basic::from_utf8(self.slice(object)) {
            Ok(json) => sink.item(line, json, list),
            Err(_) => sink.broken(line, "this object is not valid UTF-8. Save the file as UTF-8"),
        }
    }

    /// Reads the members of an object or an array.
    fn each(
        &mut self,
        open: u8,
        close: u8,
        mut member: impl FnMut(&mut Self) -> Result<(), Stop>,
    ) -> Result<(), Stop> {
        self.expect(open)?;
        if self.peek()? != Some(close) {
            member(self)?;
            while self.peek()? == Some(b',') {
                self.at += 1;
                member(self)?;
            }
        }
        self.expect(close)
    }

    fn expect(&mut self, wanted: u8) -> Result<(), Stop> {
        if self.peek()? != Some(wanted) {
            return Err(self.stop(format!("\"{}\" belongs here", char::from(wanted))));
        }
        self.at += 1;
        Ok(())
    }

    /// Passes over one value.
    fn value(&mut self) -> Result<Range<usize>, Stop> {
        self.peek()?;
        loop {
            let rest = self.rest();
            let mut values = serde_json::Deserializer::from_slice(rest).into_iter::<IgnoredAny>();
            let (outcome, length) = (values.next(), values.byte_offset());
            match outcome {
                // A number may go on past the window's end, and something must follow any value.
                Some(Ok(_)) if length < rest.len() => {
                    let value = self.at..self.at + length;
                    self.line += bytecount::count(self.slice(value.clone()), b'\n') as u64;
                    self.at = value.end;
                    return Ok(value);
                }
                Some(Err(error)) if !error.is_eof() => {
                    let line = self.line + error.line().saturating_sub(1) as u64;
                    return Err(Stop::Syntax(line, ParseError::from(error).to_string()));
                }
                _ if !self.widen()? => {
                    return Err(self.stop("the file ends inside the value that starts here"));
                }
                _ => {}
            }
        }
    }

    /// Passes over white space, and shows what comes next.
    fn peek(&mut self) -> Result<Option<u8>, Stop> {
        loop {
            match self.rest().first().copied() {
                Some(byte) if byte.is_ascii_whitespace() => {
                    self.line += u64::from(byte == b'\n');
                    self.at += 1;
                }
                None if self.widen()? => {}
                next => return Ok(next),
            }
        }
    }

    /// At least doubles what is held, so that parsing a long value anew stays linear. False at the end.
    fn widen(&mut self) -> Result<bool, Stop> {
        self.bytes.drain(..self.held - self.offset);
        self.offset = self.held;
        if self.bytes.len() >= MAX_OBJECT_BYTES {
            return Err(self.stop("an object is over the limit of 64 MiB"));
        }
        let wanted = self.bytes.len().max(BUFFER_BYTES) as u64;
        let read = self.source.by_ref().take(wanted).read_to_end(&mut self.bytes);
        Ok(read.map_err(Stop::Read)? > 0)
    }

    fn string(&self, value: Range<usize>) -> Option<String> {
        serde_json::from_slice(self.slice(value)).ok()
    }

    fn rest(&self) -> &[u8] {
        self.bytes.get(self.at - self.offset..).unwrap_or_default()
    }

    fn slice(&self, range: Range<usize>) -> &[u8] {
        self.bytes.get(range.start - self.offset..range.end - self.offset).unwrap_or_default()
    }

    fn stop(&self, cause: impl Into<String>) -> Stop {
        Stop::Syntax(self.line, cause.into())
    }
}
