//! The `poolguard` binary.

fn main() -> std::process::ExitCode {
    poolguard::cli::run()
}
