//! Fits a verdict's findings into a denial and into warnings, the worst first.

use itertools::Itertools;

use crate::admission::{Reason, Severity, Verdict};
use crate::api::cut_to;

/// A denial ends up in Events and conditions, and its reader stops long before this.
const MAX_DENIAL_BYTES: usize = 3_900;
/// The API server drops the warnings past 4,096 characters, those of other webhooks included.
const MAX_WARNINGS_BYTES: usize = 3_500;
/// Clients may cut a warning of 256 characters or more.
const MAX_WARNING_BYTES: usize = 255;

pub fn denial(verdict: &Verdict) -> String {
    lines(verdict, Severity::Deny, MAX_DENIAL_BYTES).join("\n")
}

/// A long line becomes several warnings, so that clients cut none of it.
pub fn warnings(verdict: &Verdict) -> Vec<String> {
    let mut warnings = Vec::new();
    for line in lines(verdict, Severity::Warn, MAX_WARNINGS_BYTES) {
        let mut rest = &*line;
        while !rest.is_empty() {
            let longest = cut_to(rest, MAX_WARNING_BYTES);
            let sentence_end = longest.rfind(". ").filter(|_| longest.len() < rest.len());
            let (piece, after) = rest.split_at(sentence_end.map_or(longest.len(), |dot| dot + 1));
            warnings.push(piece.to_owned());
            rest = if sentence_end.is_some() { after.trim_start() } else { after };
        }
    }
    warnings
}

/// The findings that fit in `room` bytes, and a short line that counts the rest.
fn lines(verdict: &Verdict, severity: Severity, mut room: usize) -> Vec<String> {
    let (mut lines, mut left_out) = (Vec::new(), 0);
    for finding in verdict.findings_of(severity).sorted_by_key(|finding| finding.reason) {
        let mut line = finding.to_string();
        // Half of the JSON to paste is of no use, but the start of anything else is.
        if lines.is_empty() && finding.reason != Reason::DaemonSetRemedy {
            line.truncate(line.floor_char_boundary(room - 1));
        }
        match room.checked_sub(line.len() + 1) {
            Some(left) => {
                room = left;
                lines.push(line);
            }
            None => left_out += 1,
        }
    }
    lines.extend((left_out > 0).then(|| {
        format!("Left out for length: {left_out} more. poolguard check prints them all.")
    }));
    lines
}
