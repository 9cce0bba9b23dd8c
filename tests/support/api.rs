//! Direct calls to the API server, for tests that make too many for kubectl.

use serde_json::Value;
use ureq::Agent;
use ureq::http::Request;

use crate::support::local_cluster::LocalCluster;
use crate::support::process::{agent, tls_trusting};
use crate::support::yaml;

pub struct Api {
    agent: Agent,
    pub address: String,
    token: String,
}

/// The object or the Status that came back, and any warnings.
pub struct ApiResponse {
    pub body: Value,
    pub warnings: Vec<String>,
}

impl Api {
    pub fn of(cluster: &LocalCluster, user: &str) -> Self {
        let config = yaml(&std::fs::read_to_string(&cluster.kubeconfig).unwrap());
        let user =
            config["users"].as_array().unwrap().iter().find(|one| one["name"] == user).unwrap();
        Self {
            agent: agent(
                tls_trusting(&[&cluster.kubeconfig.with_file_name("pki/apiserver.crt")]).build(),
            ),
            address: config["clusters"][0]["cluster"]["server"]
                .as_str()
                .unwrap()
                .replace("https://", ""),
            token: user["user"]["token"].as_str().unwrap().into(),
        }
    }

    /// `path` follows the namespace, as in `shop/pods?dryRun=All`.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> ApiResponse {
        self.call(method, &format!("/api/v1/namespaces/{path}"), body)
    }

    /// Creates an object in the namespace that it names, and stores nothing.
    pub fn dry_run(&self, object: &Value) -> ApiResponse {
        let [version, kind, namespace] =
            [&object["apiVersion"], &object["kind"], &object["metadata"]["namespace"]]
                .map(|own| own.as_str().unwrap());
        let root = if version == "v1" { "api" } else { "apis" };
        self.call(
            "POST",
            &format!(
                "/{root}/{version}/namespaces/{namespace}/{}s?dryRun=All",
                kind.to_lowercase()
            ),
            object,
        )
    }

    /// The body of a call that worked.
    #[track_caller]
    pub fn must(&self, method: &str, path: &str, body: &Value) -> Value {
        let answer = self.call(method, path, body);
        assert!(answer.error().is_none(), "{method} {path} {body}: {}", answer.body);
        answer.body
    }

    fn call(&self, method: &str, path: &str, body: &Value) -> ApiResponse {
        let request = Request::builder()
            .method(method)
            .uri(format!("https://{}{path}", self.address))
            .header("authorization", format!("Bearer {}", self.token))
            .header(
                "content-type",
                if method == "PATCH" { "application/merge-patch+json" } else { "application/json" },
            );
        let mut response = self.agent.run(request.body(body.to_string()).unwrap()).unwrap();
        let warnings = response
            .headers()
            .get_all("warning")
            .iter()
            .map(|one| one.to_str().unwrap().into())
            .collect();
        ApiResponse {
            body: serde_json::from_reader(std::io::BufReader::new(response.body_mut().as_reader()))
                .unwrap(),
            warnings,
        }
    }
}

impl ApiResponse {
    /// The message of a failure.
    pub fn error(&self) -> Option<&str> {
        self.body["message"].as_str().filter(|_| self.body["kind"] == "Status")
    }
}
