//! The binary over real TLS, with no cluster.

mod bad_input;
mod operation;
mod reviews;
mod stalls;
mod start_up;

use std::io::{self, Read, Write};

use serde_json::Value;

/// HTTP written directly to a stream, for tests that must know which connection a request takes.
trait RawClient: Read + Write {
    fn try_validate(&mut self, body: &str) -> io::Result<String> {
        write!(self, "POST /validate HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len())?;
        Ok(self.read_response())
    }

    fn validate(&mut self, body: &str) -> String {
        self.try_validate(body).unwrap()
    }

    /// A short answer comes in one TLS record.
    fn read_response(&mut self) -> String {
        let mut answer = [0; 4_096];
        let length = self.read(&mut answer).unwrap();
        String::from_utf8_lossy(&answer[..length]).into()
    }
}

impl<S: Read + Write> RawClient for S {}

/// The message of a denial or a refusal.
fn message(response: &Value) -> &str {
    response["status"]["message"].as_str().unwrap_or_else(|| panic!("no message in {response}"))
}
