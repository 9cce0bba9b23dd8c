//! Kubeconfigs and proxy variables that kubectl takes, against servers on loopback.

use std::fs;
use std::process::Command;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{BasicConstraints, IsCa};
use serde_json::{Value, json};

use crate::support::assert_mentions;
use crate::support::command::WorkDir;
use crate::support::local_cluster::CommandOutput;
use crate::support::mock_api::{MockApi, PROXIED_HOST, id_token};
use crate::support::process::{Server, poolguard};

const SECRET: &str = "hunter2";

struct Workstation {
    api: MockApi,
    dir: WorkDir,
}

impl Workstation {
    fn new() -> Self {
        Self::of(MockApi::start(IsCa::NoCa))
    }

    fn of(api: MockApi) -> Self {
        let workstation = Self { dir: WorkDir::new().with("ca.crt", &api.certificate), api };
        workstation.configure(json!({}), json!({"token": SECRET}));
        workstation
    }

    /// Writes `config`, with these changes to its cluster.
    fn configure(&self, changes: Value, user: Value) {
        let mut cluster = json!({"server": format!("https://{}", self.api.address), "certificate-authority": "ca.crt"});
        json_patch::merge(&mut cluster, &changes);
        let config = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a", "user": "a", "namespace": ""}}],
            "clusters": [{"name": "a", "cluster": cluster}],
            "users": [{"name": "a", "user": user}],
        });
        self.dir.write("config", config.to_string());
    }

    fn configure_oidc(&self, mut settings: Value) {
        settings["idp-issuer-url"] = format!("https://{}", self.api.address).into();
        settings["client-id"] = "kubernetes".into();
        self.configure(json!({}), json!({"auth-provider": {"name": "oidc", "config": settings}}));
    }

    /// With no kubectl on its `PATH`, unless the variables give one.
    fn init(&self, variables: &[(&str, &str)]) -> CommandOutput {
        let mut command = poolguard(self.dir.0.path());
        command.arg("init").env("KUBECONFIG", "config").env("PATH", self.dir.0.path());
        let output = CommandOutput::of(command.envs(variables.iter().copied()), "");
        assert!(!output.stderr.contains(SECRET), "{}", output.stderr);
        output
    }

    /// The requests of an `init` that worked.
    #[track_caller]
    fn requests(&self, variables: &[(&str, &str)]) -> String {
        self.init(variables).ok();
        self.api.take_requests()
    }
}

#[test]
fn missing_and_empty_files_in_the_list_are_skipped() {
    let workstation = Workstation::new();
    workstation.dir.write("empty", "");
    workstation.dir.write("unset", "{current-context: '', clusters: null}");
    workstation.dir.write("broken", format!("users: [{{name: a, user: {SECRET}}}]"));
    let requests = workstation.requests(&[("KUBECONFIG", "absent::empty:unset:config:")]);
    assert_mentions(&requests, &[SECRET]);
    workstation.init(&[("KUBECONFIG", "absent")]).failed(&["no file at $KUBECONFIG"]);
    workstation.init(&[("KUBECONFIG", "unset")]).failed(&["no current context"]);
    workstation.init(&[("KUBECONFIG", "config:broken")]).failed(&["kubeconfig broken", "line 1"]);
}

#[test]
fn fields_are_read_as_kubectl_reads_them() {
    let workstation = Workstation::new();
    let mut wrapped = BASE64_STANDARD.encode(&workstation.api.certificate);
    wrapped.insert(64, '\n');
    workstation.dir.write("token", format!("{SECRET}\n"));
    let token = json!({"token": SECRET});
    for (cluster, user) in [
        (json!({"server": workstation.api.address.to_string()}), token.clone()),
        (
            json!({"certificate-authority": null, "certificate-authority-data": wrapped}),
            token.clone(),
        ),
        (
            json!({"certificate-authority-data": "", "tls-server-name": "", "proxy-url": ""}),
            token.clone(),
        ),
        (
            json!({}),
            json!({"token": "", "tokenFile": "token", "client-certificate": "", "client-key": ""}),
        ),
    ] {
        workstation.configure(cluster, user);
        assert_mentions(&workstation.requests(&[]), &[&format!("Bearer {SECRET}\r\n")]);
    }
    workstation.configure(
        json!({"server": workstation.api.address.to_string(), "certificate-authority": null}),
        token,
    );
    assert!(!workstation.requests(&[]).contains(SECRET), "a token went over plain HTTP");
}

#[test]
fn a_proxy_is_used_where_kubectl_would_use_it() {
    let workstation = Workstation::new();
    let proxy = format!("me:p@{SECRET}@{}", workstation.api.proxy);
    let variables = [("HTTPS_PROXY", &*proxy), ("NO_PROXY", "other.test,")];
    assert!(!workstation.requests(&variables).contains("CONNECT"), "loopback was proxied");

    workstation.configure(json!({"proxy-url": format!("http://{proxy}")}), json!({}));
    assert_mentions(&workstation.requests(&[("NO_PROXY", "*")]), &["CONNECT 127.0.0.1"]);

    let server = format!("https://{PROXIED_HOST}");
    workstation.configure(json!({"server": server}), json!({}));
    let credentials = BASE64_STANDARD.encode(format!("me:p@{SECRET}"));
    assert_mentions(
        &workstation.requests(&variables),
        &["CONNECT api.cluster.test:443", &credentials],
    );
    workstation
        .init(&[("HTTPS_PROXY", &format!("ftp://{proxy}"))])
        .failed(&["$HTTPS_PROXY", "scheme"]);

    workstation.configure(json!({"server": server, "tls-server-name": "other.test"}), json!({}));
    workstation.init(&variables).failed(&[&format!("through the proxy {}", workstation.api.proxy)]);
}

#[test]
fn serve_and_the_controller_read_a_kubeconfig_the_same_way() {
    let workstation = Workstation::new();
    let proxy = workstation.api.proxy;
    workstation
        .configure(json!({"proxy-url": format!("me:{SECRET}@{proxy}")}), json!({"token": SECRET}));
    let path = workstation.dir.0.path().join("config");
    for command in ["serve", "controller"] {
        let server = Server::run(None, &[command, "--kubeconfig", path.to_str().unwrap()], &[]);
        server.wait_until_ready();
        server.log_line(&format!("through the proxy {proxy}"));
        assert!(!server.log().contains(SECRET), "{}", server.log());
    }
}

#[test]
fn an_oidc_token_is_renewed_only_if_it_has_expired() {
    let workstation = Workstation::new();
    let (trust, bearer) = ([("SSL_CERT_FILE", "ca.crt")], format!("Bearer {}", id_token(u32::MAX)));
    workstation.configure_oidc(json!({"id-token": id_token(u32::MAX), "refresh-token": SECRET}));
    let requests = workstation.requests(&trust);
    assert!(requests.contains(&bearer) && !requests.contains(SECRET), "{requests}");
    for settings in [
        json!({"id-token": id_token(1), "refresh-token": SECRET, "client-secret": SECRET}),
        json!({"refresh-token": SECRET}),
    ] {
        workstation.configure_oidc(settings);
        assert_mentions(&workstation.requests(&trust), &["POST /token", &bearer]);
    }
    workstation.configure_oidc(json!({"id-token": id_token(1)}));
    workstation.init(&trust).failed(&["cannot renew the OIDC token", "refresh-token"]);
}

#[test]
#[ignore = "needs kubectl; use tests/run"]
fn kubectl_renews_an_oidc_token_so_that_the_rotated_one_is_saved() {
    let workstation = Workstation::new();
    workstation.configure_oidc(json!({"id-token": id_token(1), "refresh-token": SECRET, "idp-certificate-authority": "ca.crt"}));
    let requests = workstation.requests(&[("PATH", &std::env::var("PATH").unwrap())]);
    assert_eq!(requests.matches("POST /token").count(), 1, "{requests}");
    let saved = fs::read_to_string(workstation.dir.0.path().join("config")).unwrap();
    assert_mentions(&saved, &["refresh-token: rotated"]);
}

#[test]
fn a_credential_that_fails_is_named_and_not_printed() {
    let workstation = Workstation::new();
    let plugin = |script: &str| json!({"exec": {"command": "/bin/sh", "args": ["-c", script]}});
    let credential =
        json!({"status": {"token": SECRET, "expirationTimestamp": "2001-01-01T00:00:00Z"}});
    for (user, cause) in [
        (plugin(&format!("echo {SECRET}; exit 3")), "plugin /bin/sh failed with exit status: 3"),
        (plugin(&format!("echo {SECRET}")), "did not print an ExecCredential"),
        (
            plugin(&format!("echo '{credential}'; test ! -e ran && : >ran")),
            "failed with exit status: 1",
        ),
        (json!({"exec": {"command": "absent", "installHint": "Install\nit."}}), "Install it."),
        (json!({"token": format!("{SECRET}\n")}), "token holds a line break"),
    ] {
        workstation.configure(json!({}), user);
        workstation.init(&[]).failed(&[cause]);
    }
}

#[test]
#[ignore = "needs openssl; use tests/run"]
fn a_certificate_that_only_go_accepts_is_named() {
    let with_ca = Workstation::of(MockApi::start(IsCa::Ca(BasicConstraints::Unconstrained)));
    with_ca.init(&[]).failed(&["presents a CA's certificate"]);

    let workstation = Workstation::new();
    workstation.dir.write("me.crt", include_str!("../data/version-1.crt"));
    workstation
        .configure(json!({}), json!({"client-certificate": "me.crt", "client-key": "me.key"}));
    for (bits, cause) in [("2048", "X.509 version 1"), ("1024", "2048 bits or more")] {
        let key = CommandOutput::of(Command::new("openssl").args(["genrsa", bits]), "").ok();
        workstation.dir.write("me.key", key);
        workstation.init(&[]).failed(&[cause]);
    }
}
