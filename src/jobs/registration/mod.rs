//! Makes the API server ask holdfast. The other jobs do the judging.
//!
//! The manifests ship only public webhooks. This job keeps configurations of holdfast's own beside them:
//!
//! - `shipped`: copies of the shipped webhooks that fail open and have the secret path, whose tokens `rotation` renews;
//! - `named`: webhooks for the unlabelled objects that Protections name, as far as `limits` allow, by their `patterns`;
//! - `expected`: the same for a Protection that is being written;
//! - `returning`: a webhook for the deleted objects whose copy waits.
//!
//! `plan` says what each should hold, `store` writes it, and `probe` waits until the API server uses it. The `controller`
//! does that on every change, and then writes each Protection's `status`. A review that cannot wait for it calls the
//! `registrar`. `hand_over` is the step from an install in which the public routes did the work.

mod callee;
mod controller;
mod expected;
mod hand_over;
mod limits;
mod named;
mod patterns;
mod plan;
mod probe;
mod registrar;
mod returning;
mod rotation;
mod shipped;
mod stage;
mod status;
mod store;
#[cfg(test)]
mod tests;
mod validate;

pub use controller::Controller;
pub use expected::Expected;
pub use probe::answer as answer_probe;
pub use registrar::Registrar;
pub use validate::validate;
