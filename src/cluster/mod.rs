//! Talks to the API server: calls with deadlines, watches, and Events.

mod api;
pub mod connect;
pub mod discovery;
mod error;
pub mod events;
mod lines;
mod projection;
pub mod tasks;
pub mod watch;

use std::time::Duration;

use backon::ExponentialBuilder;
use kube::Client;

pub use api::{Api, Selector, field_value, impersonating, pod_selector};
pub use error::{Error, NoCluster};
pub use lines::JsonLines;

/// The clients of a replica. They share no connection, so a call that a review waits for is never behind a large list.
#[derive(Clone)]
pub struct Clients {
    pub calls: Client,
    /// Also for the lists that they start from.
    pub watches: Client,
}

/// Pauses for `backon` that double up to `longest`, and never run out.
pub const fn doubling(first: Duration, longest: Duration) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest).without_max_times()
}
