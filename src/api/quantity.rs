//! Resource quantities, such as `500m`, `2Gi` and `1e3`.

use std::fmt;
use std::ops::{Add, AddAssign, Sub};
use std::str::FromStr;

use serde::de::{self, Deserialize, Deserializer, Visitor};

use super::Text;

const BINARY_SUFFIXES: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// Kubernetes caps a quantity here too.
const MAX_THOUSANDTHS: u128 = i64::MAX as u128 * 1_000;
/// With this many, the largest binary suffix cannot overflow.
const SIGNIFICANT_DIGITS: usize = 19;

/// An amount in thousandths, rounded up as the API server rounds it. It is never negative.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Quantity(u128);

/// Text that is not a quantity.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("\"{0}\" is not a quantity. Write it as 2, 500m or 4Gi")]
pub struct QuantitySyntaxError(Text<'static>);

impl Quantity {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(1_000);

    /// The scheduler counts CPU in thousandths, and everything else in whole units.
    pub fn step_of(resource: &str) -> Self {
        if resource == "cpu" { Self(1) } else { Self::ONE }
    }

    /// Rounds up to the resource's step.
    pub fn as_counted(self, resource: &str) -> Self {
        let Self(step) = Self::step_of(resource);
        Self(self.0.div_ceil(step).saturating_mul(step))
    }

    pub fn times(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }

    /// The largest multiple of `step` of which these rooms hold `count` between them.
    pub fn largest_share(rooms: &[Self], count: usize, step: Self) -> Option<Self> {
        let is_held = |steps: u128| {
            rooms.iter().filter_map(|room| room.0.checked_div(steps * step.0)).sum::<u128>()
                >= count as u128
        };
        let (mut held, mut too_large) = (0, rooms.iter().max()?.0.checked_div(step.0)? + 1);
        while held + 1 < too_large {
            let middle = held.midpoint(too_large);
            *if is_held(middle) { &mut held } else { &mut too_large } = middle;
        }
        (held > 0).then_some(Self(held * step.0))
    }

    /// The whole units in it.
    pub fn units(self) -> u64 {
        u64::try_from(self.0 / 1_000).unwrap_or(u64::MAX)
    }

    fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.bytes().position(|byte| !byte.is_ascii_digit() && byte != b'.');
        let (number, suffix) = unsigned.split_at(end.unwrap_or(unsigned.len()));
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.len() + fraction.len() == 0 || fraction.contains('.') {
            return None;
        }
        let (factor, exponent) = scale(suffix)?;

        let mut digits = whole.bytes().chain(fraction.bytes()).skip_while(|digit| *digit == b'0');
        let kept = digits.by_ref().take(SIGNIFICANT_DIGITS);
        let mantissa = kept.fold(0, |sum, digit| sum * 10 + u128::from(digit - b'0'));
        let (dropped, is_inexact) =
            digits.fold((0, false), |(count, any), digit| (count + 1, any || digit != b'0'));
        let mantissa = (mantissa + u128::from(is_inexact)) * factor;

        let exponent = i64::from(exponent) + 3 + dropped - i64::try_from(fraction.len()).ok()?;
        let power = 10u128.saturating_pow(exponent.unsigned_abs().try_into().unwrap_or(u32::MAX));
        let thousandths =
            if exponent < 0 { mantissa.div_ceil(power) } else { mantissa.saturating_mul(power) };
        // The API server refuses a negative amount, but only after mutation.
        Some(if text.starts_with('-') {
            Self::ZERO
        } else {
            Self(thousandths.min(MAX_THOUSANDTHS))
        })
    }
}

/// What a suffix multiplies by: a factor, and a power of ten.
fn scale(suffix: &str) -> Option<(u128, i32)> {
    let exponent = match suffix {
        "n" => -9,
        "u" => -6,
        "m" => -3,
        "" => 0,
        "k" => 3,
        "M" => 6,
        "G" => 9,
        "T" => 12,
        "P" => 15,
        "E" => 18,
        _ => match BINARY_SUFFIXES.iter().position(|known| *known == suffix) {
            Some(index) => return Some((1 << (10 * (index + 1)), 0)),
            None => suffix.strip_prefix(['e', 'E'])?.parse().ok()?,
        },
    };
    Some((1, exponent))
}

impl FromStr for Quantity {
    type Err = QuantitySyntaxError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Self::parse(text.trim()).ok_or_else(|| QuantitySyntaxError(text.to_owned().into()))
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.0.is_multiple_of(1_000) {
            return write!(f, "{}m", self.0);
        }
        let (mut number, mut suffix) = (self.0 / 1_000, "");
        for larger in BINARY_SUFFIXES {
            if number == 0 || !number.is_multiple_of(1_024) {
                break;
            }
            (number, suffix) = (number / 1_024, larger);
        }
        write!(f, "{number}{suffix}")
    }
}

impl Add for Quantity {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Quantity {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

/// Stops at zero.
impl Sub for Quantity {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl<'de> Deserialize<'de> for Quantity {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(QuantityVisitor)
    }
}

struct QuantityVisitor;

impl Visitor<'_> for QuantityVisitor {
    type Value = Quantity;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a quantity such as \"1\" or \"500m\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Quantity, E> {
        text.parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        self.visit_str(&number.to_string())
    }

    fn visit_unit<E: de::Error>(self) -> Result<Quantity, E> {
        Ok(Quantity::ZERO)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(json: &str) -> Quantity {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn every_spelling_of_zero_is_no_request() {
        for zero in [r#""0""#, r#""0m""#, r#""0.00Gi""#, r#""0e9""#, r#""-0""#, "0", "0.0", "null"]
        {
            assert_eq!(read(zero), Quantity::ZERO, "{zero}");
        }
    }

    #[test]
    fn the_smallest_amount_is_a_request() {
        for some in [r#""1000m""#, r#""+1""#, r#"".5""#, r#""1e-99""#, r#""010""#, "2", "0.5"] {
            assert!(read(some) > Quantity::ZERO, "{some}");
        }
    }

    #[test]
    fn amounts_are_exact_to_a_thousandth_and_rounded_up() {
        for (written, shown) in [
            ("1.5Gi", "1536Mi"),
            ("0.1", "100m"),
            ("1e3", "1000"),
            ("1E", "976562500000000Ki"),
            ("1500u", "2m"),
            ("1.00000000000000000000000001", "1001m"),
            ("1e999999", "9223372036854775807"),
        ] {
            assert_eq!(written.parse::<Quantity>().unwrap().to_string(), shown, "{written}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for bad in ["", ".", "1K", "1GB", "1 Gi", "1.2.3", "1e", "Gi", "--1"] {
            assert_eq!(bad.parse::<Quantity>(), Err(QuantitySyntaxError(bad.into())));
        }
    }
}
