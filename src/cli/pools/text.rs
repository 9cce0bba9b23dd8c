//! The pools, for a person at a terminal.

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::cli::output::{
    BAD, BOLD, CAUTION, DIM, NO_POOL, OutputBuffer, PLAIN, describe_accelerators, write_findings,
};
use crate::policy::{Mode, VALUE};
use crate::reports::formatting::{count, short_list};
use crate::reports::pool_usage::NamespaceUsage;
use crate::reports::pools::{NamespaceAccess, PoolSummary, PoolsReport, RuleKind, RuleSummary};

/// Those with the most accelerators and pods come first, and `-o json` has them all.
const MAX_NAMESPACES: usize = 10;

/// With no names, it keeps them all. A typo must not pass for a pool that nobody uses.
pub fn keep_only(report: &mut PoolsReport<'_>, names: &[String]) -> Result<()> {
    let is_named = |pool: &PoolSummary<'_>, name: &String| {
        [&pool.name, &pool.entry].into_iter().flatten().contains(name)
    };
    for name in names {
        let known = short_list(report.pools.iter().filter_map(|pool| pool.name.as_ref()));
        ensure!(
            report.pools.iter().any(|pool| is_named(pool, name)),
            "there is no pool \"{name}\"{}. There are {known}",
            report
                .namespace
                .map(|only| format!(" that namespace {only} may use"))
                .unwrap_or_default()
        );
    }
    if !names.is_empty() {
        report.pools.retain(|pool| names.iter().any(|name| is_named(pool, name)));
        report.findings.retain(|finding| report.pools.iter().any(|pool| pool.name == finding.pool));
    }
    Ok(())
}

pub fn describe(out: &mut OutputBuffer, report: &PoolsReport<'_>) {
    match report.namespace.zip(report.access.first()) {
        Some((namespace, access)) => describe_namespace(out, report, namespace, access),
        None => describe_all(out, report),
    }
    write_findings(out, &report.findings);
    for note in &report.notes {
        out.blank_line().line(CAUTION, note);
    }
}

fn describe_all(
    out: &mut OutputBuffer,
    PoolsReport { pools, rules, access, .. }: &PoolsReport<'_>,
) {
    let by_entry = rules.iter().into_group_map_by(|rule| rule.pool.as_ref());
    for pool in pools.iter().filter(|pool| pool.name.is_some() || !pool.usage.nodes.is_empty()) {
        write_heading(out, pool);
        for rule in pool.entry.iter().filter_map(|entry| by_entry.get(&Some(entry))).flatten() {
            write_rule(out, rule, Some(pool));
        }
        write_usage(out, pool);
    }
    let exempt =
        access.iter().filter(|row| row.rights.is_exempt).flat_map(|row| &row.namespaces).join(", ");
    if by_entry.contains_key(&None) || !exempt.is_empty() {
        out.blank_line().line(BOLD, "On every node");
        by_entry.get(&None).into_iter().flatten().for_each(|rule| write_rule(out, rule, None));
    }
    if !exempt.is_empty() {
        write_field(out, "Exempt").line(PLAIN, exempt);
    }
}

fn describe_namespace(
    out: &mut OutputBuffer,
    report: &PoolsReport<'_>,
    namespace: &str,
    access: &NamespaceAccess<'_>,
) {
    let shown =
        report.pools.iter().filter(|pool| pool.name.is_some() || !pool.usage.nodes.is_empty());
    let (usable, closed): (Vec<_>, Vec<_>) =
        shown.partition(|pool| access.may_use(pool, &report.rules));
    match access.rights.is_exempt {
        true => out.line(
            CAUTION,
            format_args!("Namespace {namespace} is exempt, so it may use any node."),
        ),
        false => out.line(PLAIN, format_args!("Namespace {namespace} may use only these.")),
    };
    for pool in usable {
        write_heading(out, pool);
        access.rules_for(pool, &report.rules).for_each(|rule| write_rule(out, rule, Some(pool)));
        write_usage(out, pool);
    }
    if !closed.is_empty() {
        let names = short_list(closed.iter().map(|pool| pool.name.as_deref().unwrap_or(NO_POOL)));
        out.blank_line().line(CAUTION, format_args!("It also has pods on {names}."));
    }
}

fn write_heading(out: &mut OutputBuffer, pool: &PoolSummary<'_>) {
    let PoolSummary { name, mode, selector, taints, usage, .. } = pool;
    let reservation = match (pool.is_reserved, pool.is_default) {
        (true, _) => "reserved",
        (false, true) => "the default pool",
        (false, false) => "not reserved",
    };
    out.blank_line().text(BOLD, name.as_deref().unwrap_or(NO_POOL));
    out.text(
        PLAIN,
        format_args!(
            ": {}, {}, {reservation}",
            count(usage.nodes.len(), "node"),
            count(usage.pods, "pod")
        ),
    );
    match mode.filter(|mode| *mode != Mode::Enforce) {
        Some(mode) => {
            out.line(CAUTION, format_args!(", but in {mode:?} mode, which keeps nobody out"))
        }
        None => out.line(PLAIN, ""),
    };
    let fields = [
        ("Nodes", short_list(usage.nodes.iter().map(|node| node.name))),
        ("Labels", selector.clone().unwrap_or_default()),
        ("Taints", taints.join(", ")),
        ("Devices", describe_accelerators(&usage.accelerators)),
    ];
    for (field, value) in fields.into_iter().filter(|(_, value)| !value.is_empty()) {
        write_field(out, field).line(PLAIN, value);
    }
}

fn write_rule(
    out: &mut OutputBuffer,
    RuleSummary { by, pods, place, expires, has_expired, reason, .. }: &RuleSummary,
    pool: Option<&PoolSummary<'_>>,
) {
    let pods = pods.replace(VALUE, pool.and_then(|pool| pool.value.as_deref()).unwrap_or(VALUE));
    write_field(out, if *by == RuleKind::Route { "Routed" } else { "Allowed" }).text(PLAIN, pods);
    if let Some(moment) = expires {
        out.text(
            CAUTION,
            format_args!(", {} {moment}", if *has_expired { "but that ended at" } else { "until" }),
        );
    }
    if let Some(reason) = reason {
        out.text(PLAIN, format_args!(": {reason}"));
    }
    out.line(DIM, format_args!(" ({place})"));
}

fn write_usage(
    out: &mut OutputBuffer,
    PoolSummary { usage, misplaced_pods, .. }: &PoolSummary<'_>,
) {
    let weight = |(_, used): &(_, &NamespaceUsage<'_>)| {
        Reverse((used.accelerators.values().max().copied(), used.pods))
    };
    for (namespace, used) in usage.namespaces.iter().sorted_by_key(weight).take(MAX_NAMESPACES) {
        let accelerators =
            used.accelerators.iter().map(|(name, amount)| format!(", {amount} {name}")).join("");
        write_field(out, "In use")
            .line(PLAIN, format_args!("{namespace}: {}{accelerators}", count(used.pods, "pod")));
    }
    if let more @ 1.. = usage.namespaces.len().saturating_sub(MAX_NAMESPACES) {
        write_field(out, "In use")
            .line(DIM, format_args!("{}; -o json lists them", count(more, "more namespace")));
    }
    if *misplaced_pods > 0 {
        write_field(out, "Misplaced").line(
            BAD,
            format_args!("{}, on it with no rule or outside it", count(*misplaced_pods, "pod")),
        );
    }
}

fn write_field<'o>(out: &'o mut OutputBuffer, name: &str) -> &'o mut OutputBuffer {
    out.text(DIM, format_args!("  {name:<11}"))
}
