//! `poolguard init`.

use anyhow::Result;

use super::ExitStatus;
use super::input::{ClusterArguments, InstallNamespace};
use super::output::Page;
use crate::api::ObjectKind;
use crate::reports::init::init;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    home: InstallNamespace,

    /// How to write the policy. JSON has no comments
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,

    #[command(flatten)]
    cluster: ClusterArguments,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub fn run(arguments: &Arguments) -> Result<(Page, ExitStatus)> {
    let mut snapshot = arguments.cluster.read(&Vec::from_iter(ObjectKind::all()))?;
    let policy = init(&mut snapshot, &arguments.home.poolguard_namespace)?;
    let page = match arguments.output {
        Format::Yaml => Page::verbatim(policy),
        Format::Json => Page::json(&serde_saphyr::from_str::<serde_json::Value>(&policy)?)?,
    };
    Ok((page, ExitStatus::Fine))
}
