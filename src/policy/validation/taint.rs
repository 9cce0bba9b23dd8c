//! Checks `taints` and `tolerations`.

use serde_saphyr::Spanned;

use super::{Problems, per_namespace_label};
use crate::api::{
    Taint, TaintEffect, TaintSyntaxError, Toleration, TolerationOperator, is_node_state_key, names,
};
use crate::policy::{PoolTaint, VALUE, document};

/// `takes_value` says whether one may hold `$(value)`.
pub fn add(
    taints: &mut Vec<PoolTaint>,
    written: &[Spanned<document::Taint>],
    takes_value: bool,
    problems: &mut Problems,
) {
    for place in written {
        match taint(&place.value, taints, takes_value) {
            Ok(taint) => taints.push(PoolTaint::new(taint)),
            Err(message) => problems.report(place, message),
        }
    }
}

fn taint(
    written: &document::Taint,
    earlier: &[PoolTaint],
    takes_value: bool,
) -> Result<Taint, String> {
    let (key, value, effect) = match written {
        document::Taint::Kubectl(text) => {
            Taint::parts_of(text).map_err(|error| error.to_string())?
        }
        document::Taint::Fields(fields) => {
            (&*fields.key, fields.value.as_deref().unwrap_or_default(), &*fields.effect)
        }
    };
    let literal = literal_value(value, takes_value)?;
    let taint = Taint {
        value: value.into(),
        ..Taint::new(key, literal, effect).map_err(|error| error.to_string())?
    };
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

/// The value to check, which is none for `$(value)`.
fn literal_value(value: &str, takes_value: bool) -> Result<&str, String> {
    match per_namespace_label::misplaced(value) {
        _ if takes_value && value == VALUE => Ok(""),
        Some(message) => Err(message),
        None => Ok(value),
    }
}

pub fn tolerations(
    written: &[Spanned<document::Toleration>],
    own_taints: &[PoolTaint],
    takes_value: bool,
    problems: &mut Problems,
) -> Vec<Toleration<'static>> {
    let check = |place: &Spanned<document::Toleration>| {
        toleration(&place.value, own_taints, takes_value)
            .map_err(|message| problems.report(place, message))
            .ok()
    };
    written.iter().filter_map(check).collect()
}

/// Applies the API server's rules too, since it would refuse every pod that got a bad toleration.
fn toleration(
    written: &document::Toleration,
    own_taints: &[PoolTaint],
    takes_value: bool,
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
    } else if !names::is_label_value(literal_value(&toleration.value, takes_value)?) {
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
