//! Resource quantities, read only as far as "some" or "none".

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, Visitor};

/// Whether a quantity such as `1`, `1000m` or `0.0Gi` asks for anything.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quantity {
    Zero,
    Positive,
}

impl Quantity {
    /// No suffix or exponent makes a positive number zero, since Kubernetes rounds up.
    fn parse(text: &str) -> Self {
        let unsigned = text.trim_start().trim_start_matches('+');
        let mut number = unsigned.bytes().take_while(|b| b.is_ascii_digit() || *b == b'.');
        Self::positive_if(number.any(|b| matches!(b, b'1'..=b'9')))
    }

    fn positive_if(positive: bool) -> Self {
        if positive { Self::Positive } else { Self::Zero }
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
        Ok(Quantity::parse(text))
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<Quantity, E> {
        Ok(Quantity::positive_if(number > 0))
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Result<Quantity, E> {
        Ok(Quantity::positive_if(number > 0.0))
    }

    fn visit_unit<E: de::Error>(self) -> Result<Quantity, E> {
        Ok(Quantity::Zero)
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
            assert_eq!(read(zero), Quantity::Zero, "{zero}");
        }
    }

    #[test]
    fn the_smallest_amount_is_a_request() {
        for some in [r#""1000m""#, r#""+1""#, r#"".5""#, r#""1e-99""#, r#""010""#, "2", "0.5"] {
            assert_eq!(read(some), Quantity::Positive, "{some}");
        }
    }
}
