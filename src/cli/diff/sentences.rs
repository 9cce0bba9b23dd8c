//! A diff in words. Whatever comes from a policy or a cluster goes through `quote`.

use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

use super::DiffReport;
use crate::policy::ProtectedNodes;
use crate::reports::diff::{
    Access, AccessChange, Difference, Direction, Effect, Outcome, Presence, SettingChange,
    WorkloadChange,
};
use crate::reports::formatting::count;

pub struct Section {
    pub heading: String,
    pub lines: Vec<(Mark, String)>,
}

pub enum Mark {
    Gain,
    Loss,
    Change,
    None,
}

type Quote = fn(&str) -> String;

pub fn sections(report: &DiffReport, max_workloads: usize, quote: Quote) -> Vec<Section> {
    let sentence = |heading: &str| Section { heading: heading.into(), lines: Vec::new() };
    if report.differences.is_empty() {
        return vec![sentence("No difference: both policies give every pod the same verdict.")];
    }
    let mut sections =
        report.differences.iter().map(|difference| section(difference, quote)).collect_vec();
    sections.extend(report.workloads.as_ref().map(|changes| {
        if changes.is_empty() {
            return sentence("No workload would move or be denied.");
        }
        let mut lines =
            changes.iter().take(max_workloads).map(|change| workload(change, quote)).collect_vec();
        let rest = changes.len() - lines.len();
        lines.extend(
            (rest > 0)
                .then(|| (Mark::None, format!("{rest} more, which {} lists.", quote("-o json")))),
        );
        Section { heading: format!("{} affected", count(changes.len(), "workload")), lines }
    }));
    sections.extend(report.notes.iter().map(|note| sentence(&quote(note))));
    sections
}

fn section(
    Difference { pool, presence, is_per_label, settings, access: changes }: &Difference,
    quote: Quote,
) -> Section {
    let mut heading = match (pool.as_deref(), presence) {
        (None, _) => "The whole policy".into(),
        (Some(ProtectedNodes::CONTROL_PLANE), Presence::Added) => {
            "The control plane is now guarded".into()
        }
        (Some(ProtectedNodes::CONTROL_PLANE), Presence::Removed) => {
            "The control plane is no longer guarded".into()
        }
        (Some(ProtectedNodes::CONTROL_PLANE), Presence::Changed) => "The control plane".into(),
        (Some(name), Presence::Added) => format!("New pool {}", quote(name)),
        (Some(name), Presence::Removed) => format!("Removed pool {}", quote(name)),
        (Some(name), Presence::Changed) => format!("Pool {}", quote(name)),
    };
    if *is_per_label {
        heading += ", for every value of its label";
    }
    // Where nothing is guarded any more, nobody loses access with an allow rule.
    let is_gone = *presence == Presence::Removed;
    let opened = is_gone.then(|| {
        (
            Mark::Gain,
            "Any pod that tolerates these nodes may use them, unless another pool reserves them."
                .to_owned(),
        )
    });
    let changes = changes.iter().filter(|change| !is_gone || change.by == Access::Route);
    let lines = changes
        .map(|change| access(change, pool.is_none(), quote))
        .chain(settings.iter().map(|change| setting(change, *presence, quote)));
    Section { heading, lines: opened.into_iter().chain(lines).collect() }
}

fn access(
    AccessChange { change, by, namespaces, rest, is_covered }: &AccessChange,
    is_top_level: bool,
    quote: Quote,
) -> (Mark, String) {
    let (mark, tense) =
        if *change == Direction::Gains { (Mark::Gain, "Now") } else { (Mark::Loss, "No longer") };
    let what = match by {
        Access::Route => "routed here",
        Access::Allow if is_top_level => "allowed in every pool and on the control plane",
        Access::Allow => "allowed in",
        Access::Exempt => "exempt, and free to use any node",
    };
    let mut line = format!("{tense} {what}: {}", rest.describe_pods(namespaces, quote));
    line.extend(rest.reason.iter().map(|reason| format!(". Reason: {}", quote(reason))));
    let mut ends = rest
        .conditions
        .get("expires")
        .into_iter()
        .flatten()
        .filter_map(|moment| moment.parse::<Timestamp>().ok());
    let wider = match (is_covered, change) {
        _ if ends.any(|moment| moment <= Timestamp::now()) => {
            " That time has passed, so it matches nothing."
        }
        (false, _) => "",
        (true, Direction::Gains) => " Another entry covered them already.",
        (true, Direction::Loses) => " Another entry still covers them.",
    };
    (mark, format!("{line}.{wider}"))
}

fn setting(
    SettingChange { field, before, after }: &SettingChange,
    presence: Presence,
    quote: Quote,
) -> (Mark, String) {
    let meaning = match (&**field, before, after) {
        ("default", None, _) => " Every pod that has no Required pool is now kept to it.",
        _ => "",
    };
    let (field, [before, after]) =
        (quote(field), [before, after].map(|value| value.as_deref().map(quote)));
    match (presence, before, after) {
        (Presence::Changed, Some(before), Some(after)) if before == after => {
            (Mark::Change, format!("{field} stays {after}, whatever the whole policy's is."))
        }
        (Presence::Changed, before, after) => {
            let [before, after] = [before, after].map(|value| value.unwrap_or("not set".into()));
            (Mark::Change, format!("{field} was {before}, and is now {after}.{meaning}"))
        }
        (_, before, after) => (
            Mark::None,
            format!(
                "{field}: {}{}",
                before.or(after).unwrap_or_default(),
                if meaning.is_empty() { String::new() } else { format!(".{meaning}") }
            ),
        ),
    }
}

fn workload(
    WorkloadChange { workload, effect, before, after, displaced_pods }: &WorkloadChange,
    quote: Quote,
) -> (Mark, String) {
    let (name, denial) =
        (quote(&workload.to_string()), quote(after.denial.as_deref().unwrap_or_default()));
    let [was, is] = [before, after].map(|outcome| steering(outcome, quote));
    match effect {
        Effect::Denied => (Mark::Loss, format!("{name} would be denied: {denial}")),
        Effect::Undecided => (Mark::Loss, format!("{name} may be denied: {denial}")),
        Effect::Admitted => (Mark::Gain, format!("{name} would no longer be denied.")),
        Effect::Moved => {
            let change = if was == is {
                format!("would still be {is}, with another patch")
            } else {
                format!("would be {is}, and was {was}")
            };
            let displaced = (*displaced_pods > 0).then(|| {
                format!(" It would lose the nodes of {}.", count(*displaced_pods, "running pod"))
            });
            (Mark::Change, format!("{name} {change}.{}", displaced.unwrap_or_default()))
        }
    }
}

fn steering(Outcome { routed, fenced, .. }: &Outcome, quote: Quote) -> String {
    let parts = [("routed to", routed), ("kept off", fenced)]
        .into_iter()
        .filter(|(_, pools)| !pools.is_empty());
    let words = parts
        .map(|(verb, pools)| {
            format!("{verb} {}", pools.iter().map(|pool| quote(pool)).join(" and "))
        })
        .join(" and ");
    if words.is_empty() { "left as it is written".into() } else { words }
}
