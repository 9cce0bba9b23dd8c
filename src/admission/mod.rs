//! From a policy, a request and facts about the cluster to a verdict. Does no I/O.

mod case;
mod creation;
mod draft;
mod facts;
mod judge;
mod patch;
pub mod prefilter;
mod rehearsal;
mod request;
mod rules;
mod standing;
mod verdict;
mod violation;
mod wording;
mod workload;

pub use case::Setting;
pub use creation::as_created;
pub use facts::{DeviceClasses, Fact, Facts, Inventory, ObjectName, RuntimeClass, Snapshot};
pub use judge::{mutate, validate};
pub use patch::Patch;
pub use rehearsal::Rehearsal;
pub use request::{Binding, Caller, Request, Subject};
pub use standing::{Misplacement, Standing};
pub use verdict::{Ground, Objection, Outcome, Severity, Verdict};
pub use workload::{Workload, WorkloadKind};
