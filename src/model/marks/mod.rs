//! Marks: what a render generates, and what becomes of it in a write.
