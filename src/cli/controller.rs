//! `poolguard controller`.

use anyhow::{Context, Result};

use super::process::ProcessArguments;
use crate::controller::{self, ControllerOptions};

pub fn run(arguments: &ProcessArguments) -> Result<()> {
    let _log = arguments.start_log();
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let cluster = arguments.connect().await?;
        let policy = arguments.policy_location(&cluster)?;
        let client = cluster
            .client
            .context("the controller needs a cluster; run it in a pod, or give --kubeconfig")?;
        controller::run(ControllerOptions { admin_listen: arguments.admin_listen, policy, client })
            .await
    })
}
