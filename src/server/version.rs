//! This binary's version, for telling an upgrade from a mistake.

use semver::Version;

/// This binary's version.
pub const CURRENT: &str = env!("CARGO_PKG_VERSION");

/// The label that names the release of each of the chart's objects.
pub const LABEL: &str = "app.kubernetes.io/version";

/// Whether the text names a version after this one.
pub fn is_later(text: &str) -> bool {
    let parse = |text: &str| Version::parse(text.trim_start_matches('v')).ok();
    parse(text) > parse(CURRENT)
}
