//! Reads a review into plain values. Nothing here decides what happens to a field.

mod change;
mod coverage;
mod history;
mod policy;
mod provenance;
mod writer;

pub use change::{Change, Context, Kind, Webhook};
pub use coverage::Cover;
pub use history::{History, LEDGER_PATH, Sources, UNLOCK_PATH};
pub use policy::{Policy, Source, on_delete};
pub use writer::{Role, Writer};
