//! `poolguard controller`.

use std::net::SocketAddr;

use anyhow::{Context, Result};

use super::process::ProcessArguments;
use crate::controller::{self, ControllerOptions};

#[derive(clap::Args)]
pub struct ControllerArguments {
    /// Where to serve the page of pools, which must be on loopback
    #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:8081", value_parser = loopback)]
    page_listen: SocketAddr,

    #[command(flatten)]
    process: ProcessArguments,
}

fn loopback(text: &str) -> Result<SocketAddr> {
    let address = Some(text.parse::<SocketAddr>()?).filter(|address| address.ip().is_loopback());
    address.context("the page names every tenant's workloads, so use 127.0.0.1 or [::1], and kubectl port-forward")
}

pub fn run(ControllerArguments { page_listen, process }: &ControllerArguments) -> Result<()> {
    let _log = process.start_log();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let cluster = process.connect().await?;
        let policy = process.policy_location(&cluster)?;
        let client = cluster
            .client
            .context("the controller needs a cluster; run it in a pod, or give --kubeconfig")?;
        controller::run(ControllerOptions {
            admin_listen: process.admin_listen,
            page_listen: *page_listen,
            policy,
            own_namespace: cluster.own_namespace,
            client,
        })
        .await
    })
}
