//! The log of `serve` and `controller`, on standard error.
//!
//! A line is added to a buffer, which a thread of its own writes out ten times a second. So a review
//! never waits for a slow reader: once the buffer is full, lines are dropped and counted. A channel
//! that wakes that thread for each line would cost a tenth of a review.

use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::metrics::METRICS;

const WRITE_EVERY: Duration = Duration::from_millis(100);
/// Several times what the busiest replica logs between two writes.
const MAX_BUFFER_BYTES: usize = 4 << 20;
/// How long the process waits for its last lines to be taken.
const LAST_WRITE_TIME: Duration = Duration::from_secs(1);

static BUFFER: Mutex<Vec<u8>> = Mutex::new(Vec::new());

pub enum LogFormat {
    Text,
    Json,
}

/// Writes what is left when it is dropped.
pub struct LogGuard {
    stop: Sender<()>,
    stopped: Receiver<()>,
}

/// The logger hands it one whole line at a time.
struct LineWriter;

impl LogGuard {
    /// `RUST_LOG` chooses what is logged.
    pub fn start(format: LogFormat) -> Self {
        let chosen = std::env::var("RUST_LOG").ok().and_then(|text| text.parse().ok());
        let filter = chosen.unwrap_or_else(|| Targets::new().with_target("poolguard", Level::INFO));
        let (subscriber, logger) =
            (tracing_subscriber::registry().with(filter), tracing_subscriber::fmt::layer());
        let logger =
            logger.with_writer(|| LineWriter).with_target(false).log_internal_errors(false);
        let is_coloured = io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        match format {
            LogFormat::Text => subscriber.with(logger.with_ansi(is_coloured)).init(),
            LogFormat::Json => subscriber.with(logger.json().flatten_event(true)).init(),
        }
        // The default hook writes to standard error itself, and could block.
        std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "panicked")));

        let ((stop, told_to_stop), (has_stopped, stopped)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            let mut goes_on = true;
            while goes_on {
                goes_on = told_to_stop.recv_timeout(WRITE_EVERY) == Err(RecvTimeoutError::Timeout);
                let lines = std::mem::take(&mut *BUFFER.lock());
                io::stderr().write_all(&lines).ok();
            }
            has_stopped.send(()).ok();
        });
        Self { stop, stopped }
    }
}

impl Drop for LogGuard {
    fn drop(&mut self) {
        self.stop.send(()).ok();
        self.stopped.recv_timeout(LAST_WRITE_TIME).ok();
    }
}

impl Write for LineWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let mut buffer = BUFFER.lock();
        if buffer.len() + line.len() <= MAX_BUFFER_BYTES {
            buffer.extend_from_slice(line);
        } else {
            METRICS.log_lines_dropped.inc();
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
