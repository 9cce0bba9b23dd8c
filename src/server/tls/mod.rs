//! Making, renewing and serving certificates.

mod bundle;
mod development;
mod files;
mod issue;
mod serving;

pub use bundle::CertBundle;
pub use development::development_pair;
pub use files::{KeyPairFiles, TlsFiles};
pub use serving::{KeyPair, ServingTls};
