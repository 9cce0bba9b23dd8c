//! The server's log, on standard error.

use std::io::{self, BufWriter, IsTerminal, Stderr, Write};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::writer::MakeWriter;
use tracing_subscriber::prelude::*;

/// A system call for each line would cost a tenth of a review, so lines wait this long at most.
const FLUSH_EVERY: Duration = Duration::from_millis(100);
const BUFFER_BYTES: usize = 64 << 10;

static OUTPUT: LazyLock<Mutex<BufWriter<Stderr>>> =
    LazyLock::new(|| Mutex::new(BufWriter::with_capacity(BUFFER_BYTES, io::stderr())));

pub enum LogFormat {
    Text,
    Json,
}

/// Writes what is left when it is dropped.
pub struct LogGuard;

impl LogGuard {
    /// `RUST_LOG` chooses what is logged.
    pub fn start(format: LogFormat) -> Self {
        let chosen = std::env::var("RUST_LOG").ok().and_then(|text| text.parse().ok());
        let filter = chosen.unwrap_or_else(|| Targets::new().with_target("poolguard", Level::INFO));
        let (subscriber, logger) =
            (tracing_subscriber::registry().with(filter), tracing_subscriber::fmt::layer());
        let logger = logger
            .with_writer(|| OUTPUT.make_writer())
            .with_target(false)
            .log_internal_errors(false);
        let is_coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        match format {
            LogFormat::Text => subscriber.with(logger.with_ansi(is_coloured)).init(),
            LogFormat::Json => subscriber.with(logger.json().flatten_event(true)).init(),
        }
        thread::spawn(|| {
            loop {
                thread::sleep(FLUSH_EVERY);
                flush();
            }
        });
        Self
    }
}

impl Drop for LogGuard {
    fn drop(&mut self) {
        flush();
    }
}

fn flush() {
    OUTPUT.lock().unwrap_or_else(PoisonError::into_inner).flush().ok();
}
