//! Marks: what a render generates, and how a write keeps that while all else lands. Pure functions only.
//!
//! `mark` compares renders, for `scan` and `render`. `keep` applies the marks to one write, for Protect. Both find
//! tokens with the same code, and `mark` tries each mark on the renders that it came from. `settings::marks` has the
//! written form.

mod certificates;
mod changing;
mod checksums;
mod compare;
mod digest;
mod hashes;
mod keep;
mod make;
mod pairing;
mod passwords;
mod renewal;
mod sets;
mod slots;
mod swaps;
#[cfg(test)]
mod tests;
mod text;
mod tokens;

pub use certificates::Authorities;
pub use keep::{Kept, MarkedWrite, Misfit, Outcome, authorities, keep};
pub use make::{MarkOptions, Marked, mark};
pub use renewal::{Renewal, SetHistory, SetMember};
