//! Reads the one value at a dotted path in a JSON document, such as `spec.template`.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{
    Deserialize, DeserializeSeed, Deserializer, Error, IgnoredAny, MapAccess, Visitor,
};

use super::Text;

/// Reads the value and stops, so what follows it costs nothing and may be malformed or cut short.
pub fn peek<'a, T: Deserialize<'a>>(json: &'a [u8], path: &'static str) -> serde_json::Result<T> {
    let mut found = None;
    // The parser takes stopping early for an error, so the value is returned through `found`.
    let parsed = Seek { path, found: &mut found, reads_to_end: false }
        .deserialize(&mut serde_json::Deserializer::from_slice(json));
    found.ok_or_else(|| parsed.err().unwrap_or_else(|| Error::custom("no such field")))
}

/// Reads the value and skips the rest of the object, so it can be part of a larger document.
pub struct AtPath<T>(&'static str, PhantomData<T>);

impl<T> AtPath<T> {
    pub fn new(path: &'static str) -> Self {
        Self(path, PhantomData)
    }
}

impl<T> Clone for AtPath<T> {
    fn clone(&self) -> Self {
        Self::new(self.0)
    }
}

impl<'de, T: Deserialize<'de>> DeserializeSeed<'de> for AtPath<T> {
    type Value = T;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<T, D::Error> {
        let mut found = None;
        Seek { path: self.0, found: &mut found, reads_to_end: true }.deserialize(deserializer)?;
        found.ok_or_else(|| Error::missing_field(self.0))
    }
}

struct Seek<'s, T> {
    /// What is left of the path. Empty at the value.
    path: &'static str,
    found: &'s mut Option<T>,
    reads_to_end: bool,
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
        write!(f, "an object with {}", self.path)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let Self { found, reads_to_end, .. } = self;
        let (wanted, path) = self.path.split_once('.').unwrap_or((self.path, ""));
        while let Some(key) = map.next_key::<Text<'de>>()? {
            if *key != *wanted {
                map.next_value::<IgnoredAny>()?;
            } else if found.is_some() {
                return Err(Error::duplicate_field(wanted));
            } else {
                map.next_value_seed(Seek { path, found, reads_to_end })?;
                if !reads_to_end {
                    break;
                }
            }
        }
        if found.is_some() { Ok(()) } else { Err(Error::missing_field(wanted)) }
    }
}
