//! `poolguard init`.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;

use super::ExitStatus;
use super::input::{ClusterArguments, InstallNamespace, Wanted};
use super::output::OutputBuffer;
use crate::api::{CustomKinds, ObjectKind};
use crate::reports::init::init;
use crate::snapshot::OptionalKind;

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
    let source = arguments.cluster.open()?;
    let install_namespace = arguments.install_namespace.within(&source);
    let snapshot = source.read(Wanted {
        kinds: ObjectKind::all().collect(),
        optional_kinds: &[OptionalKind::NodePool],
        custom_kinds: CustomKinds::built_in(),
        finished_pods: true,
    })?;
    let policy = init(&snapshot, &install_namespace, Timestamp::now())?;
    let out = match arguments.output {
        PolicyFormat::Yaml => OutputBuffer::verbatim(policy),
        PolicyFormat::Json => {
            OutputBuffer::json(&serde_saphyr::from_str::<serde_json::Value>(&policy)?)?
        }
    };
    Ok((out, ExitStatus::Fine))
}
