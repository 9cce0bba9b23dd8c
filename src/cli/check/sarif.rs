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
    summary: &'static str,
    description: &'static str,
    help: &'static str,
}

const TRESPASS: SarifRule = SarifRule {
    id: "trespass",
    summary: "A pod can land on nodes where the policy does not let it.",
    description: "Its tolerations, its RuntimeClass or the node that it names let it onto the control plane or a reserved pool, and no route or allow rule matches it.",
    help: "Remove or narrow the toleration, add required node affinity away from those nodes, or ask a cluster admin for an allow rule.",
};
const CONFINEMENT: SarifRule = SarifRule {
    id: "confinement",
    summary: "A pod is not kept to its own pools.",
    description: "The policy routes it to a Required pool, and its selectors or the node that it names lead elsewhere.",
    help: "Remove the selector or the node name that conflicts with the pool's labels.",
};
const MISSING_FACT: SarifRule = SarifRule {
    id: "missing-fact",
    summary: "The verdict depends on an object that was not given.",
    description: "It depends on a Namespace, a Node, a RuntimeClass or a claim that is in none of the files.",
    help: "Add that object to the files that are checked, or give it with --snapshot.",
};
const OTHER: SarifRule = SarifRule {
    id: "other",
    summary: "Something else that admission would say.",
    description: "Such as a size limit, a selector that conflicts with the RuntimeClass's, or selectors that no node meets.",
    help: "The message names the field, and says what to change.",
};
const BROKEN: SarifRule = SarifRule {
    id: "broken",
    summary: "A document cannot be read.",
    description: "It is not valid YAML or JSON, has a field of the wrong type, or names an API version that Kubernetes does not serve.",
    help: "Correct it. If it is a template, check the rendered output instead, and leave the file out with --exclude.",
};

const POLICY: SarifRule = SarifRule {
    id: "policy",
    summary: "Part of the policy is legal, but probably not meant.",
    description: "Such as a route that another pool always wins, a rule that covers everyone, or an exception near its end.",
    help: "The message says what follows from it, and what to change.",
};

pub fn log(report: &CheckReport) -> Value {
    let findings = report.workloads.iter().flat_map(|Located { location, found }| {
        found.admission.findings.iter().map(move |finding @ Finding { severity, reason, .. }| {
            let rule = match reason {
                Reason::Trespass => TRESPASS,
                Reason::Confinement => CONFINEMENT,
                Reason::MissingFact => MISSING_FACT,
                Reason::DaemonSetRemedy | Reason::NoPods | Reason::Other => OTHER,
            };
            result(rule, *severity, location, &format!("{}: {finding}", found.reference))
        })
    });
    let broken = report
        .errors
        .iter()
        .map(|error| result(BROKEN, Severity::Deny, &error.location, &error.found.message));
    let warnings = report
        .warnings
        .iter()
        .map(|warning| result(POLICY, Severity::Warn, &warning.location, &warning.found.message));
    let rules = [TRESPASS, CONFINEMENT, MISSING_FACT, OTHER, BROKEN, POLICY].map(|rule| {
        json!({
            "id": rule.id,
            "shortDescription": {"text": rule.summary},
            "fullDescription": {"text": format!("{} {}", rule.summary, rule.description)},
            "help": {"text": rule.help},
        })
    });
    json!({
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [{
            "tool": {"driver": {"name": env!("CARGO_PKG_NAME"), "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
            "results": findings.chain(broken).chain(warnings).collect::<Vec<_>>(),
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
