//! Writes why nodes refuse a pod, in a few lines however many nodes there are.

use itertools::{Either, Itertools};

use super::{CAUTION, DIM, OutputBuffer, PLAIN};
use crate::reports::formatting::{count, short_list_of_total};
use crate::reports::rejected_nodes::{RejectedNode, RejectedNodes};

const MAX_REASONS: usize = 6;

pub fn write_rejected_nodes(out: &mut OutputBuffer, indent: &str, groups: &[RejectedNodes]) {
    // The closest nodes that are not for the pod may be those that its owner meant.
    let closest_other = groups.iter().position(|group| !group.is_deciding);
    let (shown, rest): (Vec<_>, Vec<_>) =
        groups.iter().enumerate().partition_map(|(index, group)| {
            let is_shown = index < MAX_REASONS || group.is_deciding || Some(index) == closest_other;
            if is_shown { Either::Left(group) } else { Either::Right(group) }
        });
    for RejectedNodes { reason, count: number, nodes, .. } in shown {
        out.text(CAUTION, format_args!("{indent}{}: ", count(*number, "node"))).line(PLAIN, reason);
        let names = nodes.iter().map(|RejectedNode { name, detail }| match detail {
            Some(detail) => format!("{name} ({detail})"),
            None => name.clone(),
        });
        out.line(DIM, format_args!("{indent}  {}", short_list_of_total(names, *number)));
    }
    if !rest.is_empty() {
        let nodes = count(rest.iter().map(|group| group.count).sum(), "more node");
        out.line(
            DIM,
            format_args!(
                "{indent}{nodes}, for {}; -o json lists them",
                count(rest.len(), "other reason")
            ),
        );
    }
}
