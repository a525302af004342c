//! Roll out: tells when objects are ready and their old Pods gone, and restarts the consumers of a credential.
//!
//! It runs in the command line, with the user's own rights. A stamp on each Pod template is the only state.

mod consumers;
mod kstatus;
mod pods;
mod probe;
mod restart;
mod target;
#[cfg(test)]
mod tests;
mod wait;

pub use consumers::{Action, Consumer};
pub use kstatus::Progress;
pub use probe::pods_of;
pub use restart::{WORKLOADS, find_consumers, read_credential, restart};
pub use target::{Target, targets_in_files};
pub use wait::{Readiness, Reloading, Waited, await_matches, in_time, wait};
