//! Reads manifests as people have them, the way kubectl would. No error quotes a file, which may hold Secrets.

mod documents;
mod files;
mod objects;
mod scalar;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod write;

pub use documents::{Document, Lines, documents};
pub use files::{File, read, read_all, read_each};
pub use objects::{is_list, kind_defined_by, objects, would_be_objects};
pub use syntax::Broken;
pub use write::{Inline, to_yaml};
