//! What an unquoted YAML scalar means to kubectl, which follows YAML 1.1.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Number, Value};

/// The null, boolean or number that the scalar stands for. `None` if it is a string.
pub fn resolve(plain: &str) -> Option<Value> {
    match plain {
        "" | "~" | "null" | "Null" | "NULL" => Some(Value::Null),
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => {
            Some(true.into())
        }
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => {
            Some(false.into())
        }
        _ if plain.starts_with(|c: char| c.is_ascii_digit() || "+-.".contains(c)) => {
            number(&plain.replace('_', "")).map(Value::Number)
        }
        _ => None,
    }
}

/// The text of a scalar that is tagged `!!binary`.
pub fn decode(base64: &str) -> Result<Value, &'static str> {
    let bytes = BASE64_STANDARD.decode(base64.split_whitespace().collect::<String>());
    Ok(String::from_utf8_lossy(&bytes.map_err(|_| "this !!binary value is not base64")?).into())
}

fn number(text: &str) -> Option<Number> {
    let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
    let (radix, digits) = match digits.split_at_checked(2) {
        Some(("0x" | "0X", rest)) => (16, rest),
        Some(("0o" | "0O", rest)) => (8, rest),
        Some(("0b" | "0B", rest)) => (2, rest),
        _ => (if digits.starts_with('0') { 8 } else { 10 }, digits),
    };
    let sign = if text.starts_with('-') { -1 } else { 1 };
    let magnitude = u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'));
    magnitude.and_then(|magnitude| Number::from_i128(sign * i128::from(magnitude))).or_else(|| {
        let float: f64 = text.parse().ok()?;
        // On its way to JSON, 1.0 becomes an integer.
        float.to_string().parse::<i64>().map(Number::from).ok().or(Number::from_f64(float))
    })
}
