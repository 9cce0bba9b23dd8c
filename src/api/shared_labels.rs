//! Copies labels out of their document. Thousands of nodes repeat the same few dozen keys, so each
//! key is stored once.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::api::{Labels, Text};

/// These are never freed, so their number is bounded. Later keys are simply not shared.
const MAX_SHARED_KEYS: usize = 2_000;
static SHARED_KEYS: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());

pub fn to_owned<'a>(
    pairs: impl IntoIterator<Item = (impl Into<Text<'a>>, impl Into<Text<'a>>)>,
) -> Labels<'static> {
    let mut shared = SHARED_KEYS.lock();
    let mut share = |key: Text<'_>| {
        if shared.len() < MAX_SHARED_KEYS && !shared.contains(&*key) {
            shared.insert(String::from(&*key).leak());
        }
        shared.get(&*key).map_or_else(|| key.into_owned(), |known| Text::from(*known))
    };
    pairs.into_iter().map(|(key, value)| (share(key.into()), value.into().into_owned())).collect()
}
