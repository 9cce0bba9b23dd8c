//! Cuts a YAML stream into documents as kubectl does, before any of it is parsed.

use std::io::{self, BufRead, Read};

use super::MAX_OBJECT_BYTES;

/// Whether the line is a `---`, which starts a document.
pub fn is_separator(line: &[u8]) -> bool {
    line.strip_prefix(b"---").is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace))
}

/// Iterates over the characters of one document at a time. Each gets a parser of its own, so one
/// broken document cannot hide the rest.
pub struct DocumentSplitter<R> {
    source: R,
    /// The current line. Empty at the end.
    line: String,
    /// How much of `line` has been returned, in bytes.
    offset: usize,
    line_number: u64,
    is_between_documents: bool,
    failure: Option<io::Error>,
}

impl<R: BufRead> DocumentSplitter<R> {
    pub fn new(source: R) -> Self {
        let mut splitter = Self {
            source,
            line: String::new(),
            offset: 0,
            line_number: 0,
            is_between_documents: true,
            failure: None,
        };
        splitter.read_line();
        Self { is_between_documents: true, ..splitter }
    }

    /// Skips what is left of this document, and returns the number of the next one's first line.
    pub fn next_document(&mut self) -> io::Result<Option<u64>> {
        self.by_ref().for_each(drop);
        self.is_between_documents = false;
        self.failure.take().map_or(Ok((!self.line.is_empty()).then_some(self.line_number)), Err)
    }

    fn read_line(&mut self) {
        let follows_a_directive = self.line.starts_with('%');
        let mut bytes = std::mem::take(&mut self.line).into_bytes();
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
            self.line = String::from_utf8(bytes)
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into());
        }
        // In YAML 1.1 these end a comment too.
        if !self.line.is_ascii()
            && let Some((before, comment)) = self.line.split_once('#')
        {
            self.line =
                format!("{before}#{}", comment.replace(['\u{85}', '\u{2028}', '\u{2029}'], "\n"));
        }
        // Files that were joined with cat keep their byte order marks.
        let without_bom = self.line.trim_start_matches('\u{feff}');
        self.is_between_documents =
            self.line.is_empty() || is_separator(without_bom.as_bytes()) && !follows_a_directive;
        (self.offset, self.line_number) =
            (self.line.len() - without_bom.len(), self.line_number + 1);
    }
}

impl<R: BufRead> Iterator for DocumentSplitter<R> {
    type Item = char;

    fn next(&mut self) -> Option<char> {
        while !self.is_between_documents {
            if let Some(next) = self.line.get(self.offset..)?.chars().next() {
                self.offset += next.len_utf8();
                return Some(next);
            }
            self.read_line();
        }
        None
    }
}
