//! Collects a command's output, escaped so that no name from a manifest or a cluster can send
//! control sequences to the terminal.

use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write as _};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use anyhow::{Context, Result};
use serde::Serialize;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

pub struct OutputBuffer {
    text: String,
    is_coloured: bool,
}

impl Default for OutputBuffer {
    fn default() -> Self {
        Self {
            text: String::new(),
            is_coloured: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
        }
    }
}

impl OutputBuffer {
    /// For text that is escaped already.
    pub fn verbatim(text: String) -> Self {
        Self { text, is_coloured: false }
    }

    pub fn json(report: &impl Serialize) -> Result<Self> {
        Ok(Self::verbatim(serde_json::to_string_pretty(report)? + "\n"))
    }

    /// Adds to the current line.
    pub fn text(&mut self, style: Style, text: impl Display) -> &mut Self {
        let (style, text) = (if self.is_coloured { style } else { PLAIN }, text.to_string());
        let is_safe = text.bytes().all(|byte| (b' '..=b'~').contains(&byte));
        write!(self.text, "{style}{}{style:#}", if is_safe { text } else { printable(&text) }).ok();
        self
    }

    /// Adds to the current line, and ends it.
    pub fn line(&mut self, style: Style, text: impl Display) -> &mut Self {
        self.text(style, text).text.push('\n');
        self
    }

    /// Adds an empty line, unless the output is empty or already ends with one.
    pub fn blank_line(&mut self) -> &mut Self {
        if !self.text.is_empty() && !self.text.ends_with("\n\n") {
            self.text.push('\n');
        }
        self
    }

    /// The first row is the heading.
    pub fn table<const COLUMNS: usize>(&mut self, rows: &[[String; COLUMNS]]) {
        let width = |column: usize| {
            rows.iter().filter_map(|row| Some(row.get(column)?.chars().count())).max()
        };
        let widths: [usize; COLUMNS] =
            std::array::from_fn(|column: usize| width(column).unwrap_or(0));
        for (index, row) in rows.iter().enumerate() {
            let padded = |(cell, width): (&String, usize)| {
                cell.clone() + &" ".repeat(width - cell.chars().count())
            };
            let cells = itertools::join(row.iter().zip(widths).map(padded), "   ");
            self.line(if index == 0 { BOLD } else { PLAIN }, cells.trim_end());
        }
    }

    /// A reader that has seen enough, as `head` does, is no error.
    pub fn print(self) -> Result<()> {
        let mut output = io::stdout().lock();
        match output.write_all(self.text.as_bytes()).and_then(|()| output.flush()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
            written => written.context("cannot write to standard output"),
        }
    }
}

/// Escapes control characters, and those that reorder or hide text.
pub fn printable(text: &str) -> String {
    let pieces = text.chars().map(|character| match character {
        '"' | '\'' | '\\' => character.to_string(),
        _ => character.escape_debug().to_string(),
    });
    pieces.collect()
}
