//! A pod may not reach an area where no `route` or `allow` rule lets it in.

use super::fencing::{self, Obstacle, Whom};
use super::reach::Reach;
use crate::admission::context::Case;
use crate::admission::placement::Draft;
use crate::admission::violation::{Trespass, TrespassCause, Violation};
use crate::policy::Mode;

pub fn check<'a>(case: &Case<'a>, draft: &Draft<'a>, level: Mode) -> Vec<Violation<'a>> {
    let reach = Reach::of(case, draft);
    let trespass = |area| {
        let entrances = Some(reach.entrances(area)).filter(|entrances| !entrances.is_empty())?;
        let cause = match case.is_welcome(area) {
            Ok(true) => return None,
            Ok(false) => fencing::fence(case, &draft.filter, area, &entrances, Whom::TheBlameless)
                .map_or_else(TrespassCause::Unfenceable, |_| TrespassCause::Unfenced),
            Err(gap) => TrespassCause::Undecided(gap),
        };
        let is_blamed = matches!(cause, TrespassCause::Unfenceable(Obstacle::Blame));
        let taints = entrances.iter().flat_map(|entrance| entrance.taints.iter().copied());
        let taints: Vec<_> =
            taints.filter(|taint| !(is_blamed && fencing::is_imposed(case, *taint))).collect();
        let tolerations = draft.tolerations.iter().copied().enumerate();
        Some(Violation::Trespass(Trespass {
            area,
            tolerations: tolerations
                .filter(|(_, one)| taints.iter().any(|taint| one.tolerates(*taint)))
                .collect(),
            labels: fencing::labels(&entrances).collect(),
            cause,
        }))
    };
    reach.foreign_areas(level).into_iter().filter_map(trespass).collect()
}
