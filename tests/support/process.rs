//! The real binary, serving on loopback ports of the kernel's choice.

use std::fs::{self, File};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::Value;
use tempfile::TempDir;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::{eventually, until};

/// The binary, out of reach of whatever cluster the tests themselves run in.
pub fn poolguard(folder: &Path) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_poolguard"));
    command.current_dir(folder).env_clear();
    command
}

pub struct Server {
    pub process: Child,
    /// Stops the server if the tests end without dropping it, as they do a shared one.
    tether: Child,
    pub folder: TempDir,
    pub address: String,
    admin_address: String,
}

impl Server {
    /// With `None`, the built-in policy.
    pub fn start(policy: Option<&str>, flags: &[&str]) -> Self {
        Self::run(policy, &[&["serve"], flags].concat(), &[])
    }

    /// `arguments` start with `serve` or `controller`. The controller's `address` is that of its page.
    pub fn run(policy: Option<&str>, arguments: &[&str], environment: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        let mut command = poolguard(folder.path());
        command.envs(environment.iter().copied()).args(arguments).arg("--admin-listen=127.0.0.1:0");
        command.arg(if arguments[0] == "serve" {
            "--listen=127.0.0.1:0"
        } else {
            "--page-listen=127.0.0.1:0"
        });
        if let Some(policy) = policy {
            fs::write(folder.path().join("policy.yaml"), policy).unwrap();
            command.args(["--policy", "policy.yaml"]);
        }
        let log = File::create(folder.path().join("log")).unwrap();
        let process =
            command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log).spawn().unwrap();
        let mut tether = Command::new("sh");
        tether
            .args(["-c", r#"read -r _; kill -KILL "$0"; rm -r "$1""#, &process.id().to_string()])
            .arg(folder.path());
        let tether = tether
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut server =
            Self { process, tether, folder, address: String::new(), admin_address: String::new() };
        (server.address, server.admin_address) = eventually("the server's addresses", || {
            let log = server.log();
            assert!(server.process.try_wait().unwrap().is_none(), "the server stopped: {log}");
            // In the text log and in the JSON log alike, the admin address comes last.
            let line = log.lines().find(|line| line.contains("listening"))?;
            let mut addresses =
                line.split([' ', '=', '"']).filter(|word| word.starts_with("127.0.0.1:"));
            let admin_address = addresses.next_back()?.to_owned();
            Some((addresses.next().unwrap_or_default().to_owned(), admin_address))
        });
        server
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    /// The first line of the log that holds this text. The log is written a moment late.
    #[track_caller]
    pub fn log_line(&self, text: &str) -> String {
        eventually(text, || self.log().lines().find(|line| line.contains(text)).map(String::from))
    }

    pub fn certificate_file(&self, name: &str) -> PathBuf {
        self.folder.path().join("certs").join(name)
    }

    /// The status and body of a page on the admin port.
    pub fn probe(&self, path: &str) -> (u16, String) {
        let mut response = agent(tls_trusting(&[]).build())
            .get(format!("http://{}{path}", self.admin_address))
            .call()
            .unwrap();
        (response.status().as_u16(), response.body_mut().read_to_string().unwrap())
    }

    /// The status and body of the controller's page, asked for under this host name.
    pub fn page(&self, host: &str) -> (u16, String) {
        let request = agent(tls_trusting(&[]).build())
            .get(format!("http://{}/", self.address))
            .header("Host", host);
        let mut response = request.call().unwrap();
        (
            response.status().as_u16(),
            response.body_mut().with_config().limit(1 << 28).read_to_string().unwrap(),
        )
    }

    /// The value of one series, or 0 if there is none yet.
    pub fn metric(&self, series: &str) -> f64 {
        let (_, page) = self.probe("/metrics");
        let value = page.lines().find_map(|line| {
            line.strip_prefix("poolguard_")?.strip_prefix(series)?.strip_prefix(' ')
        });
        value.map_or(0.0, |value| value.parse().unwrap())
    }

    pub fn terminate(&self) {
        assert!(
            Command::new("sh")
                .args(["-c", "kill $0", &self.process.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn wait_until_ready(&self) {
        until("readiness", || self.probe("/readyz").0 == 200);
    }

    /// One TLS connection, for tests that must know it is not replaced.
    pub fn connect(&self) -> StreamOwned<ClientConnection, TcpStream> {
        connect(&self.address, &self.certificate_file("ca.crt"))
    }

    /// The HTTP status, and the `response` of the answering review.
    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> (u16, Value) {
        let client = agent(tls_trusting(&[&self.certificate_file("ca.crt")]).build());
        let (status, mut review) = self.post_with(&client, path, body).unwrap();
        (status, review["response"].take())
    }

    /// The HTTP status, and the whole answering review.
    pub fn post_with(
        &self,
        client: &Agent,
        path: &str,
        body: impl AsRef<[u8]>,
    ) -> Result<(u16, Value), ureq::Error> {
        let mut response = client
            .post(format!("https://{}{path}?timeout=10s", self.address))
            .send(body.as_ref())?;
        let review = serde_json::from_reader(response.body_mut().as_reader()).unwrap();
        Ok((response.status().as_u16(), review))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        for child in [&mut self.tether, &mut self.process] {
            child.kill().ok();
            child.wait().ok();
        }
    }
}

pub fn connect(address: &str, authority: &Path) -> StreamOwned<ClientConnection, TcpStream> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(
        CertificateDer::pem_file_iter(authority).unwrap().map(Result::unwrap),
    );
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .unwrap();
    let config = config.with_root_certificates(roots).with_no_client_auth();
    let connection =
        ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    StreamOwned::new(connection, TcpStream::connect(address).unwrap())
}

pub fn tls_trusting(authorities: &[&Path]) -> ureq::tls::TlsConfigBuilder {
    let roots = authorities.iter().flat_map(|path| CertificateDer::pem_file_iter(path).unwrap());
    let roots = roots.map(|der| Certificate::from_der(&der.unwrap()).to_owned());
    TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots.collect::<Vec<_>>()))
        .unversioned_rustls_crypto_provider(provider())
}

pub fn agent(tls: TlsConfig) -> Agent {
    Agent::config_builder().tls_config(tls).proxy(None).http_status_as_error(false).build().into()
}

pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}
