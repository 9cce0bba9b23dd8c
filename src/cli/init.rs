//! `poolguard init`.

use anyhow::Result;

use super::ExitStatus;
use super::input::{ClusterArguments, InstallNamespace};
use super::output::OutputBuffer;
use crate::api::{CustomKinds, ObjectKind};
use crate::reports::init::init;

#[derive(clap::Args)]
pub struct InitArguments {
    #[command(flatten)]
    install_namespace: InstallNamespace,

    /// How to write the policy. JSON has no comments
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: PolicyFormat,

    #[command(flatten)]
    cluster: ClusterArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum PolicyFormat {
    Yaml,
    Json,
}

pub fn run(arguments: &InitArguments) -> Result<(OutputBuffer, ExitStatus)> {
    let mut snapshot =
        arguments.cluster.read(&Vec::from_iter(ObjectKind::all()), &CustomKinds::built_in())?;
    let policy = init(&mut snapshot, &arguments.install_namespace.poolguard_namespace)?;
    let out = match arguments.output {
        PolicyFormat::Yaml => OutputBuffer::verbatim(policy),
        PolicyFormat::Json => {
            OutputBuffer::json(&serde_saphyr::from_str::<serde_json::Value>(&policy)?)?
        }
    };
    Ok((out, ExitStatus::Fine))
}
