//! Making, renewing and serving certificates.

mod credentials;
mod development;
mod files;
mod issue;
mod serving;

pub use credentials::Credentials;
pub use development::development_pair;
pub use files::{KeyPairFiles, TlsFiles};
pub use serving::{KeyPair, Tls};
