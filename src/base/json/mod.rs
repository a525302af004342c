//! JSON that is parsed only as far as someone needs it, within limits on its size and depth.

mod document;
mod fold;
pub mod limits;
mod parts;

pub use document::Document;
pub use fold::{folded_text, holds_folds, unfold, unfolded_text};
pub use limits::{MAX_BODY_BYTES, MAX_WEIGHT, STACK_BYTES, weight};
pub use parts::{Parts, Unreadable, Wanted};
