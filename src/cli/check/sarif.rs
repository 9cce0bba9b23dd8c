//! A check's findings in SARIF 2.1.0, which code review tools show beside the lines.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

use super::{CheckReport, FileLocation, Located};
use crate::admission::{Finding, Reason, Severity};

const ESCAPED_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');

#[derive(Clone, Copy)]
struct SarifRule {
    id: &'static str,
    description: &'static str,
}

const TRESPASS: SarifRule = SarifRule {
    id: "trespass",
    description: "A pod can land on nodes where the policy does not let it.",
};
const CONFINEMENT: SarifRule =
    SarifRule { id: "confinement", description: "A pod is not kept to its own pools." };
const MISSING_FACT: SarifRule = SarifRule {
    id: "missing-fact",
    description: "The verdict depends on an object that was not given.",
};
const OTHER: SarifRule =
    SarifRule { id: "other", description: "Something else that admission would say." };
const BROKEN: SarifRule = SarifRule { id: "broken", description: "A document cannot be read." };

pub fn log(report: &CheckReport) -> Value {
    let findings = report.workloads.iter().flat_map(|Located { location, found }| {
        found.admission.findings.iter().map(move |finding @ Finding { severity, reason, .. }| {
            let rule = match reason {
                Reason::Trespass => TRESPASS,
                Reason::Confinement => CONFINEMENT,
                Reason::MissingFact => MISSING_FACT,
                Reason::DaemonSetRemedy | Reason::Other => OTHER,
            };
            result(rule, *severity, location, &format!("{}: {finding}", found.reference))
        })
    });
    let broken = report
        .errors
        .iter()
        .map(|error| result(BROKEN, Severity::Deny, &error.location, &error.found.message));
    let rules = [TRESPASS, CONFINEMENT, MISSING_FACT, OTHER, BROKEN]
        .map(|rule| json!({"id": rule.id, "shortDescription": {"text": rule.description}}));
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "results": findings.chain(broken).collect::<Vec<_>>(),
        }],
    })
}

fn result(
    rule: SarifRule,
    severity: Severity,
    FileLocation { file, line }: &FileLocation,
    text: &str,
) -> Value {
    let level = match severity {
        Severity::Deny => "error",
        Severity::Warn => "warning",
        Severity::Audit => "note",
    };
    let scheme = if file.starts_with('/') { "file://" } else { "" };
    let uri =
        format!("{scheme}{}", utf8_percent_encode(file.trim_start_matches("./"), ESCAPED_IN_PATHS));
    json!({
        "ruleId": rule.id,
        "level": level,
        // In a SARIF message, "[text](target)" is a link.
        "message": {"text": text.replace("](", "] (")},
        "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": line}}}],
    })
}
