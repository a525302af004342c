//! Puts Protections in force. Protect and Reload do the judging; this job makes the API server ask them.
//!
//! An unlabelled object reaches no webhook, so holdfast keeps webhooks of its own making that match just the named
//! objects. They live in configurations that ship empty, one for each `stage`.
//!
//! 1. `validate` refuses a Protection with a mistake.
//! 2. `limits` picks the Protections that fit, with each namespace's `patterns`.
//! 3. `webhooks` writes the patterns into webhooks, and `controller` stores those.
//! 4. `probe` waits until the API server uses them, and only then does `status` say Ready.

mod controller;
mod limits;
mod patterns;
mod probe;
mod stage;
mod status;
#[cfg(test)]
mod tests;
mod validate;
mod webhooks;

pub use controller::Controller;
pub use probe::answer as answer_probe;
pub use validate::validate;
