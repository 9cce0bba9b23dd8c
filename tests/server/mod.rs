//! The binary over real TLS, with no cluster.

mod bad_input;
mod reviews;
mod start_up;

use serde_json::Value;

fn message(response: &Value) -> &str {
    response["status"]["message"].as_str().unwrap_or_else(|| panic!("no message in {response}"))
}
