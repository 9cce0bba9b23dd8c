//! An HTTP/1.1 client that keeps a request in flight on each of its connections.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::time::Duration;

use rustls::{ClientConnection, StreamOwned};

use crate::support::process::connect;

pub const CONNECTIONS: usize = 16;

/// It sleeps while it waits, as an API server does, so each answer pays for waking it.
pub struct HttpsConnection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

pub fn request(path: &str, body: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        body.len()
    )
}

impl HttpsConnection {
    pub fn open(address: &str, ca_file: &Path) -> Self {
        let stream = connect(address, ca_file);
        stream.sock.set_nodelay(true).unwrap();
        stream.sock.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
        Self(BufReader::new(stream))
    }

    pub fn send(&mut self, request: &str) {
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        self.0.get_mut().flush().unwrap();
    }

    /// The body of an answer with status 200.
    pub fn receive(&mut self) -> String {
        let head: Vec<_> = self
            .0
            .by_ref()
            .lines()
            .map(Result::unwrap)
            .take_while(|line| !line.is_empty())
            .collect();
        assert!(head.first().is_some_and(|status| status.starts_with("HTTP/1.1 200")), "{head:?}");
        let length = head
            .iter()
            .find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
        let mut body = String::new();
        self.0.by_ref().take(length.unwrap()).read_to_string(&mut body).unwrap();
        body
    }

    /// The serving certificate.
    pub fn certificate(&self) -> Vec<u8> {
        self.0.get_ref().conn.peer_certificates().unwrap()[0].to_vec()
    }
}

/// Sends the request while `should_continue` says so, and counts the answers. Each must contain
/// `expected`.
pub fn flood(
    address: &str,
    ca_file: &Path,
    request: &str,
    expected: &str,
    mut should_continue: impl FnMut(usize) -> bool,
) -> usize {
    let mut connections: Vec<_> =
        (0..CONNECTIONS).map(|_| HttpsConnection::open(address, ca_file)).collect();
    connections.iter_mut().for_each(|connection| connection.send(request));
    let (mut answered, mut is_last_round) = (0, false);
    loop {
        for connection in &mut connections {
            let answer = connection.receive();
            assert!(answer.contains(expected), "{answer}");
            if !is_last_round {
                connection.send(request);
            }
        }
        answered += CONNECTIONS;
        if is_last_round {
            return answered;
        }
        is_last_round = !should_continue(answered);
    }
}
