//! A TCP relay on loopback. It stands in for a Service, or for a network that can fail.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

/// Forwards the connections that it accepts on `port`.
pub struct Relay {
    pub port: u16,
    state: Arc<Mutex<RelayState>>,
}

#[derive(Default)]
struct RelayState {
    targets: Vec<String>,
    open: Vec<TcpStream>,
    /// Shared by the connections that are open.
    is_silent: Arc<AtomicBool>,
}

impl Relay {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = relay.state.clone();
        thread::spawn(move || {
            for (turn, client) in listener.incoming().flatten().enumerate() {
                let mut state = state.lock().unwrap();
                let target = turn
                    .checked_rem(state.targets.len())
                    .map(|index| TcpStream::connect(&state.targets[index]));
                if let Some(Ok(server)) = target {
                    copy(&client, &server, state.is_silent.clone());
                    copy(&server, &client, state.is_silent.clone());
                    state.open.push(client);
                }
            }
        });
        relay
    }

    /// New connections go to each of these in turn. Open ones stay, as with kube-proxy.
    pub fn send_to<'t>(&self, targets: impl IntoIterator<Item = &'t String>) {
        self.state.lock().unwrap().targets = targets.into_iter().cloned().collect();
    }

    /// The open connections carry nothing more and never close, as when a machine dies. New ones work.
    pub fn silence(&self) {
        std::mem::take(&mut self.state.lock().unwrap().is_silent).store(true, Ordering::Relaxed);
    }

    /// Closes the open connections, and drops new ones until [`Self::send_to`] is called again.
    pub fn cut(&self) {
        for stream in std::mem::take(&mut *self.state.lock().unwrap()).open {
            stream.shutdown(Shutdown::Both).ok();
        }
    }
}

fn copy(from: &TcpStream, to: &TcpStream, is_silent: Arc<AtomicBool>) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    thread::spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            while is_silent.load(Ordering::Relaxed) {
                thread::park();
            }
            if length == 0 || to.write_all(&buffer[..length]).is_err() {
                break;
            }
        }
        to.shutdown(Shutdown::Both).ok();
    });
}
