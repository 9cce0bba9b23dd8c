//! The client for a cluster, with errors that name their cause and hold no credential.

use std::error::Error;
use std::fmt::Display;

use anyhow::{Result, anyhow};
use hyper::Uri;
use kube::client::{AuthError, ClientBuilder};
use kube::config::ExecConfig;
use kube::{Client, Config};
use tower::BoxError;
use tower::util::MapErrLayer;

/// What Go accepts and rustls does not, by rustls' words for it. It gives these no types of their own.
const TLS_LIMITS: [(&str, &str); 3] = [
    (
        "UnsupportedCertVersion",
        "a certificate is X.509 version 1, which poolguard cannot use. Issue it again as version 3, with an extension such as extendedKeyUsage",
    ),
    (
        "CaUsedAsEndEntity",
        "the server presents a CA's certificate as its own, which poolguard cannot verify. Give it one with CA:FALSE",
    ),
    (
        "failed to parse private key",
        "poolguard cannot use the client key. It takes RSA of 2048 bits or more, ECDSA and Ed25519",
    ),
];

/// Errors are reworded both here and in each request, since credentials are renewed on the way.
pub fn client_for(config: Config) -> Result<Client> {
    let plugin = config.auth_info.exec.clone();
    let builder = ClientBuilder::try_from(config).map_err(|error| {
        anyhow!(known_cause(&error, plugin.as_ref()).unwrap_or_else(|| first_line(&error)))
    })?;
    let reword =
        move |error: BoxError| known_cause(&*error, plugin.as_ref()).map_or(error, BoxError::from);
    Ok(builder.with_layer(&MapErrLayer::new(reword)).build())
}

/// Where requests go, for messages, without any user and password in the URLs.
pub fn destination(config: &Config) -> String {
    let address = |url: &Uri| {
        let authority = url.authority().and_then(|authority| authority.as_str().rsplit('@').next());
        authority.unwrap_or_default().to_owned()
    };
    let proxy = config.proxy_url.as_ref().map(|url| format!(" through the proxy {}", address(url)));
    format!("the cluster at {}{}", address(&config.cluster_url), proxy.unwrap_or_default())
}

/// An error's later lines may quote the kubeconfig, which holds credentials.
pub fn first_line(error: &impl Display) -> String {
    error.to_string().lines().next().unwrap_or_default().to_owned()
}

fn known_cause(error: &(dyn Error + 'static), plugin: Option<&ExecConfig>) -> Option<String> {
    anyhow::Chain::new(error).find_map(|cause| {
        if let Some(error) = cause.downcast_ref() {
            return authentication_cause(error, plugin);
        }
        let text = cause.to_string();
        TLS_LIMITS
            .iter()
            .find(|(name, _)| text.contains(name))
            .map(|(_, advice)| advice.to_string())
    })
}

/// kube's own messages quote a plugin's output, which may hold a token.
fn authentication_cause(error: &AuthError, plugin: Option<&ExecConfig>) -> Option<String> {
    let command = plugin.and_then(|plugin| plugin.command.as_deref()).unwrap_or_default();
    Some(match error {
        AuthError::AuthExecStart(cause) => {
            let hint = plugin.and_then(|plugin| plugin.install_hint.as_ref());
            let hint =
                hint.map(|hint| format!(". {}", itertools::join(hint.split_whitespace(), " ")));
            format!(
                "cannot run the credential plugin {command}: {cause}{}",
                hint.unwrap_or_default()
            )
        }
        AuthError::AuthExecRun { cmd, out } => {
            format!("the credential plugin {cmd} failed with {}", out.status)
        }
        AuthError::AuthExecParse(_) => {
            format!("the credential plugin {command} did not print an ExecCredential")
        }
        AuthError::Oidc(cause) => {
            let root_cause = anyhow::Chain::new(cause).last()?;
            format!(
                "cannot renew the OIDC token: {root_cause}. Run any kubectl command to renew it, or log in again"
            )
        }
        _ => return None,
    })
}
