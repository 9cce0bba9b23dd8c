//! An API server with one node, which is also an OIDC issuer, and a proxy to it. Both are on loopback.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use rcgen::{CertificateParams, IsCa, KeyPair};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::json;

use super::command::{host, list};

/// A name in the certificate that only the proxy can reach.
pub const PROXIED_HOST: &str = "api.cluster.test";

pub struct MockApi {
    pub address: SocketAddr,
    pub proxy: SocketAddr,
    /// In PEM. It signs itself.
    pub certificate: String,
    requests: Arc<Mutex<String>>,
}

impl MockApi {
    pub fn start(is_ca: IsCa) -> Self {
        let key = KeyPair::generate().unwrap();
        let mut parameters =
            CertificateParams::new([PROXIED_HOST, "127.0.0.1"].map(String::from)).unwrap();
        parameters.is_ca = is_ca;
        let certificate = parameters.self_signed(&key).unwrap();
        let tls = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![certificate.der().clone()], key.into());
        let (tls, requests) = (Arc::new(tls.unwrap()), Arc::new(Mutex::default()));
        let (api_requests, proxy_requests) = (requests.clone(), requests.clone());
        let address = listen(move |socket| {
            let (address, mut first_byte) = (socket.local_addr()?, [0]);
            socket.peek(&mut first_byte)?;
            if first_byte[0].is_ascii_uppercase() {
                return answer(socket, address, &api_requests);
            }
            let session = ServerConnection::new(tls.clone()).unwrap();
            answer(StreamOwned::new(session, socket), address, &api_requests)
        });
        let proxy = listen(move |mut client| {
            read_request(&mut client, &proxy_requests)?;
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            let mut server = TcpStream::connect(address)?;
            let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
            thread::spawn(move || io::copy(&mut from, &mut to));
            io::copy(&mut server, &mut client).map(drop)
        });
        Self { address, proxy, certificate: certificate.pem(), requests }
    }

    /// The text of all that the server and the proxy were asked since the last call.
    pub fn take_requests(&self) -> String {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

/// An unsigned ID token that expires at this Unix time. The issuer gives out `id_token(u32::MAX)`.
pub fn id_token(expiry: u32) -> String {
    format!("e30.{}.c2ln", BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string()))
}

fn listen(serve: impl Fn(TcpStream) -> io::Result<()> + Clone + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let serve = serve.clone();
            thread::spawn(move || serve(socket));
        }
    });
    address
}

fn read_request(stream: impl Read, requests: &Mutex<String>) -> io::Result<String> {
    let (mut reader, mut request) = (BufReader::new(stream), String::new());
    while reader.read_line(&mut request)? > "\r\n".len() {}
    let length = request
        .to_lowercase()
        .lines()
        .find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    reader.take(length.unwrap_or(0)).read_to_string(&mut request)?;
    requests.lock().unwrap().push_str(&request);
    Ok(request)
}

fn answer(
    mut stream: impl Read + Write,
    address: SocketAddr,
    requests: &Mutex<String>,
) -> io::Result<()> {
    let request = read_request(&mut stream, requests)?;
    let mut body = match request.split([' ', '?']).nth(1).unwrap_or_default() {
        "/.well-known/openid-configuration" => {
            json!({"token_endpoint": format!("https://{address}/token")})
        }
        "/token" => {
            json!({"access_token": "unused", "id_token": id_token(u32::MAX), "refresh_token": "rotated"})
        }
        "/apis" => json!({"groups": []}),
        "/api/v1/nodes" => list(&[host("worker")]),
        _ => list(&[]),
    };
    body["metadata"] = json!({"resourceVersion": "1"});
    let body = body.to_string();
    let headers = format!(
        "content-type: application/json\r\nconnection: close\r\ncontent-length: {}",
        body.len()
    );
    stream.write_all(format!("HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{body}").as_bytes())?;
    stream.flush()
}
