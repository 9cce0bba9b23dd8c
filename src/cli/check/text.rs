//! A check's report, for a person.

use super::{CheckReport, CheckSummary, Located};
use crate::cli::output::{AdmissionWriter, BAD, BOLD, CAUTION, DIM, GOOD, OutputBuffer, PLAIN};
use crate::reports::formatting::count;

impl CheckReport {
    pub(super) fn describe(&self, is_policy_only: bool) -> OutputBuffer {
        let (mut out, mut writer) = (OutputBuffer::default(), AdmissionWriter::default());
        for Located { location, found } in &self.workloads {
            out.text(PLAIN, format_args!("{location}: ")).text(BOLD, &found.reference);
            if let Some(template) = &found.template {
                out.text(PLAIN, format_args!(", {template}"));
            }
            writer.write(out.text(PLAIN, ": "), &found.admission);
        }
        for (style, label, messages) in
            [(CAUTION, "warning: ", &self.warnings), (BAD, "error: ", &self.errors)]
        {
            for Located { location, found } in messages {
                out.text(PLAIN, format_args!("{location}: "))
                    .text(style, label)
                    .line(PLAIN, &found.message);
            }
        }
        if is_policy_only {
            if self.errors.is_empty() {
                out.line(GOOD, "The policy is valid.");
            }
            for note in &self.notes {
                out.line(PLAIN, note);
            }
            return out;
        }
        let CheckSummary { allowed, denied, undecided, broken, facts, skipped } = self.summary;
        let rest = [
            (denied, "denied"),
            (undecided, "undecided"),
            (broken, "broken"),
            (facts, "used as facts"),
            (skipped, "skipped"),
        ];
        out.blank_line().text(
            BOLD,
            format_args!(
                "{}: {allowed} allowed",
                count(allowed + denied + undecided + broken + facts + skipped, "object")
            ),
        );
        for (number, what) in rest.into_iter().filter(|(number, _)| *number > 0) {
            out.text(BOLD, format_args!(", {number} {what}"));
        }
        out.line(BOLD, ".");
        for note in &self.notes {
            out.line(DIM, note);
        }
        out
    }
}
