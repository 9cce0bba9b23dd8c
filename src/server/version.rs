//! This binary's version, for telling an upgrade from a mistake.

use semver::Version;

/// This binary's version.
pub const CURRENT: &str = env!("CARGO_PKG_VERSION");

/// Whether the text names a version after this one.
pub fn is_later(text: &str) -> bool {
    let parse = |text: &str| Version::parse(text.trim_start_matches('v')).ok();
    parse(text) > parse(CURRENT)
}
