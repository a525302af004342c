//! Fields of an object: finding them by pattern or by name, and putting their stored values back.
//!
//! A field is always seen in two objects at once, the stored and the incoming one. For a single object, use `Pair::same`.

mod field;
mod finder;
pub mod managed;
mod name;
mod pairing;
mod path;
pub mod pattern;
mod put_back;

pub use field::{Field, Item, Pair, Place, Step};
pub use finder::{Finder, TOO_MANY_FIELDS, is_bookkeeping, resolve};
pub use path::{Label, Segment};
pub use put_back::{put_back, with_values_of};
