//! What admission and the task of each held Pod share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use super::exemptions::Exemptions;
use super::jobs::PastGate;
use super::rights::Rights;
use super::shared_set::SharedSet;
use crate::cluster::events::Events;
use crate::cluster::watch::Watcher;
use crate::model::needs::owner::Owner;
use crate::services::index::{Index, OnDemand};
use crate::services::metrics::Metrics;

pub(super) struct Context {
    pub watcher: Watcher,
    pub index: Arc<Index>,
    pub events: Events,
    pub metrics: Arc<Metrics>,
    /// How long a Pod waits for what it might run without.
    pub soft_wait: Duration,
    pub timed_out: SharedSet,
    pub passed_jobs: SharedSet,
    pub exemptions: Exemptions,
    pub owners: Arc<OnDemand<Owner>>,
    pub past_gate: Arc<OnDemand<PastGate>>,
    pub rights: Rights,
    pub may_not_watch_pods: AtomicBool,
}
