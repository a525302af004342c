//! Puts a plan into words and audit records.

mod advice;
pub mod messages;
mod summary;
mod verdict;

pub use advice::{advice, why_unreachable};
pub use summary::Summary;
pub use verdict::Verdict;
