//! The command line: arguments in, output and an exit code out.

mod audit;
mod check;
mod controller;
mod diff;
mod explain;
mod init;
mod input;
mod log;
mod output;
mod pools;
mod preview;
mod process;
mod serve;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use clap_complete::Shell;

use crate::policy::Policy;
use output::OutputBuffer;

/// kubectl runs a program of this name for `kubectl poolguard`.
const PLUGIN_NAME: &str = "kubectl-poolguard";

#[derive(Parser)]
#[command(version, about, args_override_self = true)]
#[command(after_help = "Exit codes: 0 fine, 1 findings, 2 could not run.")]
struct CommandLine {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the admission webhook
    Serve(serve::ServeArguments),
    /// Keep the pools' nodes tainted, and audit the cluster into metrics, Events and a page
    Controller(controller::ControllerArguments),
    /// Show what admission would do to manifests, with no cluster
    Check(check::CheckArguments),
    /// Print a policy that fits a cluster as it is
    Init(init::InitArguments),
    /// Hold a cluster's pods, workloads and nodes against a policy
    Audit(audit::AuditArguments),
    /// Show each pool's nodes, who may enter, and who is there
    Pools(pools::PoolsArguments),
    /// Show who gains or loses each pool between two policies, and which workloads that affects
    Diff(diff::DiffArguments),
    /// Show which nodes a pod or a workload fits, and why not the others
    Explain(explain::ExplainArguments),
    /// Show what a change would do, without making it
    #[command(subcommand)]
    Preview(preview::PreviewCommand),
    /// Print the policy's JSON Schema
    Schema,
    /// Print a script that completes poolguard's arguments
    Completions {
        /// The shell to write it for
        shell: Shell,
    },
}

/// How a command ended. The value is its exit code.
#[derive(Clone, Copy)]
enum ExitStatus {
    Fine = 0,
    Findings = 1,
    CouldNotRun = 2,
}

impl ExitStatus {
    fn with_findings(any: bool) -> Self {
        if any { Self::Findings } else { Self::Fine }
    }
}

/// Every command and flag, for the reference.
pub fn command() -> clap::Command {
    CommandLine::command()
}

/// Runs the command in the process's arguments.
pub fn run() -> ExitCode {
    let is_plugin = std::env::args_os()
        .next()
        .is_some_and(|program| Path::new(&program).ends_with(PLUGIN_NAME));
    let parser = if is_plugin { command().bin_name("kubectl poolguard") } else { command() };
    let arguments =
        CommandLine::from_arg_matches(&parser.get_matches()).unwrap_or_else(|error| error.exit());
    let status = dispatch(arguments.command).unwrap_or_else(|error| {
        let lines =
            format!("{error:#}").lines().map(output::printable).collect::<Vec<_>>().join("\n");
        writeln!(io::stderr(), "error: {lines}").ok();
        ExitStatus::CouldNotRun
    });
    ExitCode::from(status as u8)
}

fn dispatch(chosen: Command) -> Result<ExitStatus> {
    let (out, status) = match chosen {
        Command::Serve(arguments) => return serve::run(arguments).map(|()| ExitStatus::Fine),
        Command::Controller(arguments) => {
            return controller::run(&arguments).map(|()| ExitStatus::Fine);
        }
        Command::Check(arguments) => check::run(&arguments)?,
        Command::Init(arguments) => init::run(&arguments)?,
        Command::Audit(arguments) => audit::run(&arguments)?,
        Command::Pools(arguments) => pools::run(&arguments)?,
        Command::Diff(arguments) => diff::run(&arguments)?,
        Command::Explain(arguments) => explain::run(&arguments)?,
        Command::Preview(preview::PreviewCommand::Taint(arguments)) => preview::run(&arguments)?,
        Command::Schema => (OutputBuffer::json(&Policy::schema())?, ExitStatus::Fine),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command(), env!("CARGO_PKG_NAME"), &mut script);
            (OutputBuffer::verbatim(String::from_utf8(script)?), ExitStatus::Fine)
        }
    };
    out.print().map(|()| status)
}
