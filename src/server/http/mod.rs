//! Connections and endpoints.

pub(super) mod admin;
mod body;
mod connections;
mod listener;
pub(super) mod webhook;

pub use listener::Listener;
