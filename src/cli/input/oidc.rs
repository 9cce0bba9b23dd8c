//! The kubeconfig's `oidc` auth provider.
//!
//! kube can renew an ID token, but does not save the result. An issuer that rotates refresh tokens
//! would then refuse the one in the kubeconfig, and the user would be logged out of kubectl. So
//! kubectl renews the token where it can, and kube only where it cannot.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use kube::config::AuthInfo;
use serde_json::Value;
use time::OffsetDateTime;

const PROVIDER: &str = "oidc";
const ID_TOKEN: &str = "id-token";
/// kubectl and kube both renew a token this long before it expires.
const MARGIN_SECONDS: f64 = 10.0;

/// Whether the user has this provider, and no ID token that is still good.
pub fn needs_renewal(user: &AuthInfo) -> bool {
    let provider = user.auth_provider.as_ref().filter(|provider| provider.name == PROVIDER);
    let now = OffsetDateTime::now_utc().unix_timestamp() as f64;
    provider.is_some_and(|provider| {
        let expiry = provider.config.get(ID_TOKEN).and_then(|token| expiry_of(token));
        expiry.is_none_or(|expiry| expiry <= now + MARGIN_SECONDS)
    })
}

fn expiry_of(token: &str) -> Option<f64> {
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    serde_json::from_slice::<Value>(&claims).ok()?.get("exp")?.as_f64()
}

/// Has kubectl make a request, before which it saves new tokens in the files. False if it did not run.
pub fn renew_with_kubectl(paths: &[PathBuf], context: &str) -> bool {
    // A pipe cannot be read again.
    paths.iter().all(|path| path.is_file())
        && env::join_paths(paths).is_ok_and(|list| {
            Command::new("kubectl")
                .env("KUBECONFIG", list)
                .arg(format!("--context={context}"))
                .args(["--request-timeout=10s", "get", "--raw=/version"])
                .stdin(Stdio::null())
                .output()
                .is_ok()
        })
}

/// kube demands two settings that kubectl does without. An expired token makes it fetch the first.
pub fn fill_optional_settings(user: &mut AuthInfo) {
    let Some(provider) = user.auth_provider.as_mut().filter(|provider| provider.name == PROVIDER)
    else {
        return;
    };
    let expired = format!(".{}.", BASE64_URL_SAFE_NO_PAD.encode(r#"{"exp":0}"#));
    provider.config.retain(|_, value| !value.is_empty());
    provider.config.entry(ID_TOKEN.into()).or_insert(expired);
    provider.config.entry("client-secret".into()).or_default();
}
