//! `poolguard controller`, which keeps the pools' nodes tainted, and audits the cluster all the time. It is a
//! process of its own, so that the one which answers reviews keeps its few rights. Admission works without it.

mod audit;
mod events;
mod page;
mod taints;

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::Result;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::Client;
use tokio::sync::watch;

use crate::critical_tasks::{self, run_critical};
use crate::metrics::ProcessRole;
use crate::policy::Policy;
use crate::server::http::{admin, bind};
use crate::server::{Lifecycle, PolicyLoader, PolicyLocation, Signals, StartupStep};

/// As Events and managed fields name it.
const NAME: &str = "poolguard-controller";

/// How to run the controller.
pub struct ControllerOptions {
    pub admin_listen: SocketAddr,
    pub page_listen: SocketAddr,
    pub policy: PolicyLocation,
    pub own_namespace: Option<String>,
    pub client: Client,
}

#[derive(Clone)]
struct PolicyInForce {
    policy: Arc<Policy>,
    /// Where it is from, unless that is a file.
    config_map: Option<ObjectReference>,
}

type Policies = watch::Receiver<PolicyInForce>;

/// Runs until a signal.
pub async fn run(settings: ControllerOptions) -> Result<()> {
    let ControllerOptions { admin_listen, page_listen, policy, own_namespace, client } = settings;
    let config_map = match &policy {
        PolicyLocation::ConfigMap { namespace, name, .. } => {
            Some(events::reference("v1", "ConfigMap", Some(namespace), name))
        }
        _ => None,
    };
    let mut loader = PolicyLoader::open(policy, own_namespace)?;
    let mut signals = Signals::listen()?;
    let (admin_socket, page_socket) =
        (bind(admin_listen, "--admin-listen").await?, bind(page_listen, "--page-listen").await?);
    tracing::info!(page_listen = %page_socket.local_addr()?, admin_listen = %admin_socket.local_addr()?, version = env!("CARGO_PKG_VERSION"), "listening");
    let lifecycle = Arc::new(Lifecycle::waiting_for([StartupStep::Policy, StartupStep::Watches]));
    let (outputs, changes) = audit::start()?;
    critical_tasks::spawn(
        "the probes",
        admin::serve(admin_socket, lifecycle.clone(), ProcessRole::Controller),
    );
    critical_tasks::spawn("the page", page::serve(page_socket, lifecycle.clone(), outputs.clone()));
    critical_tasks::spawn("the Events", events::write(client.clone(), outputs));

    let mut next_policy = async || {
        let (policy, revision) = loader.next_valid().await;
        let uid = revision.map(|revision| revision.uid);
        PolicyInForce {
            policy: Arc::new(policy),
            config_map: config_map.clone().map(|known| ObjectReference { uid, ..known }),
        }
    };
    let work = async {
        let (latest, policies) = watch::channel(next_policy().await);
        lifecycle.complete(StartupStep::Policy);
        tokio::join!(
            run_critical("the policy", async { while latest.send(next_policy().await).is_ok() {} }),
            run_critical("the taints", taints::keep(client.clone(), policies.clone(), &lifecycle)),
            run_critical("the audit's watches", audit::watch_cluster(&client, policies, changes)),
        )
    };
    tokio::select! {
        _ = work => Ok(()),
        error = critical_tasks::failure() => Err(error),
        _ = signals.next() => Ok(()),
    }
}
