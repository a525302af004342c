//! Defer: applies resources once their kind is served.
//!
//! A Deferred's status is the only record of what was applied. Every replica reconciles every Deferred; the applies
//! are idempotent, and status is written conditionally. Once a resource is applied, a sentry looks out for drift, and
//! nothing is written until there is some.

mod controller;
mod drift;
mod pass;
mod prune;
mod rbac;
mod refusal;
mod select;
mod status;
mod validate;
mod wrap;

use kube::Client;

use crate::cluster::{Error, impersonating};

pub use controller::Controller;
pub use rbac::{Hints, access, account};
pub use select::{Selection, definitions};
pub use validate::validate;
pub use wrap::wrap;

/// The only account that holdfast may impersonate, and the field manager of what it applies.
pub const ACCOUNT: &str = "holdfast-deferred";

/// A client that acts as the account of `namespace`.
fn account_in(namespace: &str, client: &Client) -> Result<Client, Error> {
    impersonating(client, &format!("system:serviceaccount:{namespace}:{ACCOUNT}"))
}
