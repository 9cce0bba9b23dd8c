//! The rules, one to a file. Each is a pure function of a case and a draft.

pub mod binding;
pub mod confinement;
pub mod fencing;
pub mod reach;
pub mod routing;
pub mod size;
pub mod trespass;
