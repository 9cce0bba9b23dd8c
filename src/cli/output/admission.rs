//! Writes what admission says and does to one pod or workload.

use std::collections::HashMap;

use serde_json::Value;
use similar::ChangeTag;
use similar::algorithms::{Capture, Compact, Replace, myers};

use super::{BAD, CAUTION, DIM, GOOD, OutputBuffer, PLAIN};
use crate::admission::{Reason, Severity};
use crate::reports::check::{AdmissionResult, Decision};
use crate::reports::formatting::inline_yaml;

/// Writes admission results. Workloads mostly get the same few patches, so it caches their diffs.
#[derive(Default)]
pub struct AdmissionWriter<'a>(HashMap<&'a (Value, Value), Vec<(ChangeTag, String)>>);

impl<'a> AdmissionWriter<'a> {
    /// Ends the current line with the verdict, and goes on with the reasons and the change.
    pub fn write(&mut self, out: &mut OutputBuffer, admission: &'a AdmissionResult) {
        match admission.verdict {
            Decision::Allowed => out.text(GOOD, "allowed"),
            Decision::Undecided => out.text(CAUTION, "undecided"),
            Decision::Denied => out.text(BAD, "denied"),
        };
        for (verb, pools) in [("routed to", &admission.routed), ("kept off", &admission.fenced)] {
            if !pools.is_empty() {
                out.text(PLAIN, format_args!(", {verb} {}", pools.join(" and ")));
            }
        }
        out.line(DIM, if admission.exempt { " (exempt namespace)" } else { "" });
        for finding in &admission.findings {
            match (finding.severity, finding.reason) {
                (Severity::Deny, Reason::MissingFact) => out.text(CAUTION, "  unknown: "),
                (Severity::Deny, _) => out.text(BAD, "  error: "),
                (Severity::Warn, _) => out.text(CAUTION, "  warning: "),
                (Severity::Audit, _) => out.text(DIM, "  audit: "),
            };
            out.line(PLAIN, finding);
        }
        let Some(change) = &admission.change else { return };
        for (tag, line) in self.0.entry(change).or_insert_with(|| diff(change)) {
            let style = match tag {
                ChangeTag::Insert => GOOD,
                ChangeTag::Delete => BAD,
                ChangeTag::Equal => DIM,
            };
            out.line(style, format_args!("  {tag} {line}"));
        }
    }
}

/// The changed lines, with their parent keys for context. Going from the last line up, an unchanged
/// line is a parent if it is indented less than the last line kept.
fn diff((before, after): &(Value, Value)) -> Vec<(ChangeTag, String)> {
    let [before, after] = [before, after].map(|pod| {
        let mut lines = Vec::new();
        write_yaml_lines(pod, "", &mut lines);
        lines
    });
    // `TextDiff` would put every one of the crate's algorithms into the binary, half a megabyte in all.
    let mut diff = Compact::new(Replace::new(Capture::new()), &before, &after);
    let Ok(()) = myers::diff(&mut diff, &before, 0..before.len(), &after, 0..after.len());
    let operations = diff.into_inner().into_inner().into_ops();
    let changes = operations.iter().flat_map(|operation| operation.iter_changes(&before, &after));
    let (mut shown, mut indent_below) = (Vec::new(), 0);
    for change in changes.collect::<Vec<_>>().into_iter().rev() {
        let line = change.value_ref().trim_end();
        // A list item is not indented under its key, so its dash counts as half a column.
        let indent = 2 * (line.len() - line.trim_start().len())
            + usize::from(line.trim_start().starts_with('-'));
        if change.tag() != ChangeTag::Equal || indent < indent_below {
            shown.push((change.tag(), line.to_owned()));
            indent_below = indent;
        }
    }
    shown.reverse();
    shown
}

/// YAML with one toleration or requirement to a line, so that a change is never half of one.
fn write_yaml_lines(value: &Value, indent: &str, lines: &mut Vec<String>) {
    let (Value::Object(fields), deeper) = (value, format!("{}  ", indent.replace('-', " "))) else {
        return;
    };
    for (index, (key, value)) in fields.iter().enumerate() {
        let indent = if index == 0 { indent.to_owned() } else { indent.replace('-', " ") };
        match value {
            Value::Object(_) => {
                lines.push(format!("{indent}{key}:"));
                write_yaml_lines(value, &deeper, lines);
            }
            Value::Array(items) => {
                lines.push(format!("{indent}{key}:"));
                let dash = format!("{}- ", indent.replace('-', " "));
                for item in items {
                    match item.get("operator") {
                        Some(_) => lines.push(format!("{dash}{}", inline_yaml(item))),
                        None => write_yaml_lines(item, &dash, lines),
                    }
                }
            }
            _ => lines.push(format!("{indent}{key}: {value}")),
        }
    }
}
