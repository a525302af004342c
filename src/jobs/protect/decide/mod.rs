//! Makes the plan: for each field, who wrote it and what happens to it.

mod author;
mod companions;
mod plan;
mod ruling;

pub use author::{Author, author};
pub use companions::TLS_KEYS;
pub use plan::{FieldPlan, Plan};
#[cfg(test)]
pub use ruling::{Case, ruling};
pub use ruling::{Reason, Ruling};
