//! Checks `taints` and `tolerations`.

use serde_saphyr::Spanned;

use super::Problems;
use crate::api::{
    Taint, TaintEffect, TaintSyntaxError, Toleration, TolerationOperator, is_node_state_key, names,
};
use crate::policy::{PoolTaint, document};

pub fn add(
    taints: &mut Vec<PoolTaint>,
    written: &[Spanned<document::Taint>],
    problems: &mut Problems,
) {
    for place in written {
        match taint(&place.value, taints) {
            Ok(taint) => taints.push(PoolTaint::new(taint)),
            Err(message) => problems.report(place, message),
        }
    }
}

fn taint(written: &document::Taint, earlier: &[PoolTaint]) -> Result<Taint, String> {
    let taint = match written {
        document::Taint::Kubectl(text) => text.parse(),
        document::Taint::Fields(fields) => {
            Taint::new(&fields.key, fields.value.as_deref().unwrap_or_default(), &fields.effect)
        }
    }
    .map_err(|error| error.to_string())?;
    let key = &taint.key;
    if is_node_state_key(key) {
        return Err(format!(
            "{key} comes and goes with a node's state, so it cannot mark a pool. To tolerate it, list it under tolerations"
        ));
    }
    if earlier.iter().any(|other| other.taint.key == *key && other.taint.effect == taint.effect) {
        return Err(format!(
            "{key} is listed twice with one effect, and a node can carry it only once. Keep one; leave its value out to mean any"
        ));
    }
    Ok(taint)
}

pub fn tolerations(
    written: &[Spanned<document::Toleration>],
    own_taints: &[PoolTaint],
    problems: &mut Problems,
) -> Vec<Toleration<'static>> {
    let check = |place: &Spanned<document::Toleration>| {
        toleration(&place.value, own_taints).map_err(|message| problems.report(place, message)).ok()
    };
    written.iter().filter_map(check).collect()
}

/// Applies the API server's rules too, since it would refuse every pod that got a bad toleration.
fn toleration(
    written: &document::Toleration,
    own_taints: &[PoolTaint],
) -> Result<Toleration<'static>, String> {
    let exists = written.operator == Some(document::TolerationOperator::Exists);
    let effect = written.effect.as_deref().filter(|effect| !effect.is_empty());
    let toleration = Toleration {
        key: written.key.clone().unwrap_or_default().into(),
        operator: if exists { TolerationOperator::Exists } else { TolerationOperator::Equal },
        value: written.value.clone().unwrap_or_default().into(),
        effect: effect
            .map(str::parse::<TaintEffect>)
            .transpose()
            .map_err(|error| error.to_string())?,
        toleration_seconds: written.toleration_seconds,
    };
    let is_timed = toleration.toleration_seconds.is_some();
    if toleration.key.is_empty() {
        Err("a toleration with no key would open every tainted node to routed pods. Name the taint"
            .into())
    } else if !names::is_qualified_name(&toleration.key) {
        Err(TaintSyntaxError::Key(toleration.key).to_string())
    } else if !names::is_label_value(&toleration.value) {
        Err(TaintSyntaxError::Value(toleration.value).to_string())
    } else if exists && !toleration.value.is_empty() {
        Err("Exists takes no value. Remove the value, or use Equal".into())
    } else if is_timed && toleration.effect != Some(TaintEffect::NoExecute) {
        Err("tolerationSeconds counts only for NoExecute. Add effect: NoExecute, or remove it"
            .into())
    } else if is_timed && own_taints.iter().any(|listed| toleration.tolerates(listed.pattern())) {
        Err("tolerationSeconds on the pool's own taint would have its pods evicted and routed back for ever. Remove this toleration".into())
    } else {
        Ok(toleration)
    }
}
