//! `poolguard pools`.

mod text;

use std::sync::Arc;

use anyhow::Result;

use super::ExitStatus;
use super::input::{ClusterArguments, PolicyArguments, Wanted};
use super::output::{OutputArguments, OutputBuffer, ReportFormat};
use crate::reports::audit::audit;
use crate::reports::pools::pools;

#[derive(clap::Args)]
pub struct PoolsArguments {
    /// Show only these pools, in the terminal
    #[arg(value_name = "POOL", conflicts_with = "output")]
    names: Vec<String>,

    #[command(flatten)]
    policy: PolicyArguments,

    /// How to write the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: PoolsFormat,

    #[command(flatten)]
    cluster: ClusterArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PoolsFormat {
    Text,
    Json,
    Html,
}

pub fn run(arguments: &PoolsArguments) -> Result<(OutputBuffer, ExitStatus)> {
    let (chosen, source) = arguments.policy.choose(&arguments.cluster)?;
    let (policy, origin, install_namespace) = chosen.or_built_in()?;
    let enforced = Arc::new(policy.clone().enforced());
    let mut snapshot =
        source.read(Wanted { finished_pods: false, ..Wanted::everything_for(&policy) })?;
    snapshot.index_nodes(&enforced);
    let only_namespace = arguments.cluster.only_namespace(&snapshot)?;
    let audited = audit(&enforced, &snapshot, &install_namespace, only_namespace);
    let mut report = pools(&policy, &snapshot, audited, only_namespace);
    text::keep_only(&mut report, &arguments.names)?;
    let format = match arguments.output {
        PoolsFormat::Text => ReportFormat::Text,
        PoolsFormat::Json => ReportFormat::Json,
        PoolsFormat::Html => {
            return Ok((
                OutputBuffer::verbatim(report.to_html(&origin.to_string())?),
                ExitStatus::Fine,
            ));
        }
    };
    Ok((OutputArguments { format }.render(&report, &origin, text::describe)?, ExitStatus::Fine))
}
