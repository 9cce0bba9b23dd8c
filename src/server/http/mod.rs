//! Accepts connections, and routes their requests to the webhook and admin endpoints.

pub(crate) mod admin;
mod body;
mod connections;
mod listener;
pub(super) mod webhook;

pub use listener::{Listener, bind};
