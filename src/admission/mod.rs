//! From a policy, a request and facts about the cluster to a verdict. Does no I/O.

mod case;
mod draft;
mod facts;
mod judge;
mod patch;
pub mod prefilter;
mod request;
mod rules;
mod verdict;
mod violation;
mod wording;
mod workload;

pub use facts::{DeviceClasses, Fact, Facts, Inventory, ObjectName, RuntimeClass, Snapshot};
pub use judge::{mutate, validate};
pub use request::{Binding, Caller, Request, Subject};
pub use verdict::{Objection, Outcome, Severity, Verdict};
pub use workload::{Template, Workload, WorkloadKind};
