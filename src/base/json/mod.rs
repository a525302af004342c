//! The JSON tree that holds every object, and the limits on what is read into one.
//!
//! It reads like `serde_json::Value`, which takes 640 bytes for the smallest map and copies every string. The crates with
//! a leaner tree search a map key by key, or keep its keys in no fixed order, and stored digests depend on that order.

mod convert;
pub mod limits;
mod map;
mod parse;
#[cfg(test)]
pub mod tests;
mod value;

pub use map::Text;
pub use parse::{parse, parse_sharing};
pub use value::{Map, Value};

/// `serde_json::json!`, for our tree.
macro_rules! json {
    ($($json:tt)+) => {
        $crate::base::json::Value::from(serde_json::json!($($json)+))
    };
}
pub(crate) use json;
