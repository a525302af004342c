//! Puts a plan into words and audit records.

pub mod messages;
mod summary;
mod verdict;

pub use summary::Summary;
pub use verdict::{Pending, Verdict};
