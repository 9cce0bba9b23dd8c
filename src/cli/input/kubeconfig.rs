//! Finds a cluster and its credentials as kubectl does.
//!
//! kube's own loader is stricter. It also reads the proxy variables by other rules, and fails on
//! some values, so the `Config` is put together here from the file that kube has parsed.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, anyhow, ensure};
use hyper::Uri;
use kube::Config;
use kube::config::{AuthInfo, Cluster, ExecAuthCluster, Kubeconfig};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::client::first_line;
use super::{oidc, proxy};

/// Whether the process has the environment that a kubelet gives.
pub fn is_in_a_pod() -> bool {
    env::var_os("KUBERNETES_SERVICE_HOST").is_some()
}

/// The pod's own cluster.
pub fn in_cluster_config() -> Result<Config> {
    let mut config =
        Config::incluster().context("cannot use this pod's service account; mount its token")?;
    config.proxy_url = proxy::from_environment(&config.cluster_url)?;
    Ok(config)
}

/// The cluster of one file, which must exist.
pub fn read_kubeconfig(path: &Path, context: Option<&str>) -> Result<Config> {
    let paths = [path.to_owned()];
    config_of(&merged(&paths)?, &paths, context)
}

/// The cluster of `$KUBECONFIG` or `~/.kube/config`, or the pod's own if they choose none.
pub fn default_config(context: Option<&str>) -> Result<Config> {
    let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
    let searched = if listed.is_some() { "$KUBECONFIG" } else { "~/.kube/config" };
    let mut paths: Vec<PathBuf> = match listed {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    // A file that may exist is kept, so that the error in reading it is reported.
    paths.retain(|path| path.try_exists().unwrap_or(true));
    let kubeconfig = merged(&paths)?;
    if context.is_none() && kubeconfig.current_context.is_none() && is_in_a_pod() {
        return in_cluster_config();
    }
    ensure!(
        !paths.is_empty(),
        "found no cluster: there is no file at {searched}. Give --kubeconfig or --snapshot"
    );
    config_of(&kubeconfig, &paths, context)
}

fn cannot_use(paths: &[PathBuf]) -> String {
    format!(
        "cannot use the kubeconfig {}",
        itertools::join(paths.iter().map(|path| path.display()), ", ")
    )
}

/// The first file to set a value wins.
fn merged(paths: &[PathBuf]) -> Result<Kubeconfig> {
    paths.iter().try_fold(Kubeconfig::default(), |earlier, path| {
        Kubeconfig::read_from(path)
            .and_then(|mut next| {
                // kubectl writes `current-context: ""` in a file that has none.
                next.current_context.take_if(|name| name.is_empty());
                earlier.merge(next)
            })
            .map_err(|error| {
                anyhow!(first_line(&error)).context(cannot_use(std::slice::from_ref(path)))
            })
    })
}

fn config_of(kubeconfig: &Kubeconfig, paths: &[PathBuf], context: Option<&str>) -> Result<Config> {
    let load = || -> Result<Config> {
        let context = context
            .filter(|name| !name.is_empty())
            .or(kubeconfig.current_context.as_deref())
            .context("it has no current context. Give --context")?;
        let mut config = context_config(kubeconfig, context)?;
        if oidc::needs_renewal(&config.auth_info) && oidc::renew_with_kubectl(paths, context) {
            config = context_config(&merged(paths)?, context)?;
        }
        oidc::fill_optional_settings(&mut config.auth_info);
        Ok(config)
    };
    load().with_context(|| cannot_use(paths))
}

fn context_config(kubeconfig: &Kubeconfig, name: &str) -> Result<Config> {
    let context = kubeconfig.contexts.iter().find(|named| named.name == name);
    let context = context
        .and_then(|named| named.context.as_ref())
        .with_context(|| format!("it has no context \"{name}\""))?;
    let cluster = kubeconfig.clusters.iter().find(|named| named.name == context.cluster);
    let cluster = cluster
        .and_then(|named| named.cluster.as_ref())
        .with_context(|| format!("it has no cluster \"{}\"", context.cluster))?;
    let user =
        kubeconfig.auth_infos.iter().find(|named| Some(&named.name) == context.user.as_ref());
    let user = user.and_then(|named| named.auth_info.clone()).unwrap_or_default();
    let (cluster, mut user): (Cluster, AuthInfo) = (normalised(cluster)?, normalised(&user)?);

    let mut config = Config::new(server_url(&cluster, &user)?);
    if let Some(namespace) = context.namespace.clone().filter(|name| !name.is_empty()) {
        config.default_namespace = namespace;
    }
    config.proxy_url = match &cluster.proxy_url {
        Some(url) => Some(proxy::parse(url).context("cannot use its proxy-url")?),
        None => proxy::from_environment(&config.cluster_url)?,
    };
    if config.cluster_url.scheme_str() != Some("https") {
        // No credential is sent in the clear.
        config.auth_info = AuthInfo {
            impersonate: user.impersonate,
            impersonate_uid: user.impersonate_uid,
            impersonate_groups: user.impersonate_groups,
            impersonate_user_extra: user.impersonate_user_extra,
            ..AuthInfo::default()
        };
        return Ok(config);
    }

    // The conversion reads the certificate authority, from the kubeconfig or from its own file.
    let loaded =
        ExecAuthCluster::try_from(&cluster).map_err(|error| anyhow!(first_line(&error)))?;
    config.root_cert =
        loaded.certificate_authority_data.as_deref().map(certificates).transpose()?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or_default();
    config.tls_server_name = cluster.tls_server_name;
    if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
        exec.cluster = Some(loaded);
    }
    trim_token_file(&mut user);
    config.auth_info = user;
    Ok(config)
}

/// A cluster or a user as Go reads it: an empty string is an unset field, and base64 may be wrapped.
fn normalised<T: Serialize + DeserializeOwned>(section: &T) -> Result<T> {
    let mut fields: serde_json::Map<String, Value> =
        serde_json::from_value(serde_json::to_value(section)?)?;
    for (name, value) in &mut fields {
        let Value::String(text) = value else { continue };
        if name.ends_with("-data") {
            text.retain(|character| !character.is_ascii_whitespace());
        }
        // kube panics on a token that cannot go in a header.
        ensure!(
            name != "token" || !text.contains(char::is_control),
            "its token holds a line break or another control character"
        );
    }
    fields.retain(|_, value| value != "");
    Ok(serde_json::from_value(fields.into())?)
}

/// With no scheme, the server speaks HTTPS if the cluster or the user has a setting for TLS.
fn server_url(cluster: &Cluster, user: &AuthInfo) -> Result<Uri> {
    let server = cluster.server.as_deref().context("its cluster has no server")?;
    let url = if server.contains("://") {
        server.to_owned()
    } else {
        let certificates = [
            &cluster.certificate_authority,
            &cluster.certificate_authority_data,
            &user.client_certificate,
            &user.client_certificate_data,
        ];
        let has_tls = cluster.insecure_skip_tls_verify == Some(true)
            || certificates.into_iter().any(Option::is_some);
        format!("{}://{server}", if has_tls { "https" } else { "http" })
    };
    url.parse().context("its cluster's server is not a URL")
}

fn certificates(bundle: &[u8]) -> Result<Vec<Vec<u8>>> {
    let blocks = pem::parse_many(bundle).unwrap_or_default().into_iter();
    let found: Vec<_> =
        blocks.filter(|block| block.tag() == "CERTIFICATE").map(pem::Pem::into_contents).collect();
    ensure!(!found.is_empty(), "its certificate authority is not a bundle of PEM certificates");
    Ok(found)
}

/// kube sends a token file as it is, and a header cannot hold its final line break. Such a file is
/// read here, once. Any other is left to kube, which reads it again as it is rotated.
fn trim_token_file(user: &mut AuthInfo) {
    let Some(Ok(text)) = user.token_file.as_ref().map(fs::read_to_string) else { return };
    let token = text.trim();
    if token != text && !token.contains(char::is_control) {
        user.token = Some(token.into());
    }
}
