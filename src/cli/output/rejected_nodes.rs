//! Writes why nodes refuse a pod, in a few lines however many nodes there are.

use super::{DIM, PLAIN, Page, WARY};
use crate::reports::phrasing::{count, first_of};
use crate::reports::rejected_nodes::{RejectedNode, RejectedNodes};

const MAX_REASONS: usize = 6;

pub fn write_rejected_nodes(page: &mut Page, indent: &str, refusals: &[RejectedNodes]) {
    let (shown, rest) = refusals.split_at(refusals.len().min(MAX_REASONS));
    for RejectedNodes { reason, count: number, nodes } in shown {
        page.put(WARY, format_args!("{indent}{}: ", count(*number, "node"))).line(PLAIN, reason);
        let names = nodes.iter().map(|RejectedNode { name, detail }| match detail {
            Some(detail) => format!("{name} ({detail})"),
            None => name.clone(),
        });
        page.line(DIM, format_args!("{indent}  {}", first_of(names, *number)));
    }
    if !rest.is_empty() {
        let nodes = count(rest.iter().map(|one| one.count).sum(), "more node");
        page.line(
            DIM,
            format_args!(
                "{indent}{nodes}, for {}; -o json lists them",
                count(rest.len(), "other reason")
            ),
        );
    }
}
