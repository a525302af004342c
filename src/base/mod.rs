//! What every layer uses. Nothing here knows of holdfast's labels or jobs.

pub mod certificate;
pub mod json;
pub mod kind;
pub mod object;
pub mod text;
