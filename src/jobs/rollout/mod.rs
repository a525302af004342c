//! Roll out: tells when objects are ready and their old Pods gone, and restarts the consumers of a credential.
//!
//! It runs in the command line, with the user's own rights. A stamp on each Pod template is the only state.

mod consumers;
mod kstatus;
mod pods;
mod probe;
#[cfg(test)]
mod tests;

pub use consumers::{Action, Consumer, Credential, consumers};
pub use kstatus::Progress;
pub use probe::{Target, blockers, pods_of, probe};
