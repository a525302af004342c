//! AdmissionReview v1 on the wire. kube's own types drop unknown fields and lose the uid on an error.

mod patch;
mod response;
mod review;

pub use patch::Patch;
pub use response::Response;
pub use review::{Malformed, Operation, Resource, Review, User, uid_of};
