//! Reads one field of a JSON document and stops, so that what follows may be anything.

use std::fmt;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor,
};

use crate::api::Text;

/// The value at `path`, or why it cannot be had.
pub fn peek<'a, T: Deserialize<'a>>(
    json: &'a [u8],
    path: &[&'static str],
) -> serde_json::Result<T> {
    let mut found = None;
    // Stopping early is an error to the parser, so the value leaves by the side.
    let outcome = Seek { path, found: &mut found }
        .deserialize(&mut serde_json::Deserializer::from_slice(json));
    found.ok_or_else(|| outcome.err().unwrap_or_else(|| Error::custom("no such field")))
}

struct Seek<'s, T> {
    path: &'s [&'static str],
    found: &'s mut Option<T>,
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for Seek<'_, T> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        if !self.path.is_empty() {
            return deserializer.deserialize_map(self);
        }
        *self.found = Some(T::deserialize(deserializer)?);
        Ok(())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Seek<'_, T> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "an object with {}", self.path.join("."))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Some((wanted, path)) = self.path.split_first() else { return Ok(()) };
        while let Some(key) = map.next_key::<Text<'de>>()? {
            if *key == **wanted {
                return map.next_value_seed(Seek { path, found: self.found });
            }
            map.next_value::<IgnoredAny>()?;
        }
        Err(Error::missing_field(wanted))
    }
}
