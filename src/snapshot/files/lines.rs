//! Cuts a YAML stream into documents as kubectl does, before any of it is parsed.

use std::io::{self, BufRead, Read};

use super::MAX_OBJECT_BYTES;

pub fn is_separator(line: &[u8]) -> bool {
    line.strip_prefix(b"---").is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_whitespace))
}

/// The characters up to the next `---`, so that one broken document cannot hide the rest.
pub struct Lines<R> {
    source: R,
    /// The current line. Empty at the end.
    text: String,
    at: usize,
    number: u64,
    is_between: bool,
    failure: Option<io::Error>,
}

impl<R: BufRead> Lines<R> {
    pub fn new(source: R) -> Self {
        let mut lines =
            Self { source, text: String::new(), at: 0, number: 0, is_between: true, failure: None };
        lines.advance();
        Self { is_between: true, ..lines }
    }

    /// Passes over what is left of this document, and gives the next one's first line.
    pub fn next_document(&mut self) -> io::Result<Option<u64>> {
        self.by_ref().for_each(drop);
        self.is_between = false;
        self.failure.take().map_or(Ok((!self.text.is_empty()).then_some(self.number)), Err)
    }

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
