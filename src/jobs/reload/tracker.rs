//! The task of one workload: looks, plans and writes, and then waits for the next change.
//!
//! Every replica runs one. Each write is conditional on the version of the workload that it was planned for, so one
//! replica wins and the others find nothing left to do.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::metrics::gauge::Gauge;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::compare::Scene;
use super::key::{self, Key};
use super::plan::{Burst, Clock, Plan, plan};
use super::pods::Pods;
use super::record::{Names, Record};
use super::sources::{Freshness, Subscription};
use super::standing::{LONGEST_RETRY, Reason};
use super::{MANAGER, Reload, inputs};
use crate::base::kind::Kind;
use crate::base::object::{self, Object};
use crate::base::text::listed;
use crate::cluster::backoff::Backoff;
use crate::cluster::watch::Key as Name;
use crate::cluster::{Api, Error, Selector, pod_selector};
use crate::settings::keys;
use crate::settings::reload::Settings;
use crate::settings::reload::is_opted_in;
use crate::settings::stamp::{self, Stamp};

/// The least time between two steps, which bounds the calls that a busy source or a lost race can cause.
const PACE: Duration = Duration::from_millis(100);
const FIRST_RETRY: Duration = Duration::from_millis(500);
/// A refusal is told at once. An API server that does not answer gets this many tries first.
const QUIET_FAILURES: u32 = 3;

/// What the watches know of the workload.
#[derive(Clone, PartialEq)]
pub struct Wish {
    pub enabled: bool,
    pub namespace: Arc<Value>,
    pub mark: u64,
}

struct Tracker {
    reload: Arc<Reload>,
    api: Api,
    name: Name,
    /// As last read or written. Null if it is gone, and between steps.
    workload: Value,
    /// `workload` between steps. Parsed, it takes twenty times the room.
    resting: String,
    /// The wish that `workload` is at least as new as.
    read_for: Option<Wish>,
    subscription: Subscription,
    burst: Option<Burst>,
    failures: u32,
    has_told_failure: bool,
    told_obstacle: Option<String>,
    /// The gauge that counts this workload.
    counted: Option<Gauge>,
}

pub async fn track(reload: Arc<Reload>, kind: Kind, name: Name, mut wishes: watch::Receiver<Wish>) {
    let mut keys = reload.keeper.changes();
    let _ = timeout(LONGEST_RETRY, keys.wait_for(Option::is_some)).await;
    let mut tracker = Tracker {
        api: reload.api(&kind, &name.namespace),
        subscription: Subscription::new(&reload.sources),
        reload: reload.clone(),
        name,
        workload: Value::Null,
        resting: String::new(),
        read_for: None,
        burst: None,
        failures: 0,
        has_told_failure: false,
        told_obstacle: None,
        counted: None,
    };
    let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
    while wishes.has_changed().is_ok() {
        let turn = reload.turns.acquire().await;
        let (wish, key) = (wishes.borrow_and_update().clone(), keys.borrow_and_update().clone());
        tracker.workload = object::parse(&tracker.resting).unwrap_or_default();
        // Boxed, or each of thousands of resting tasks would keep room for a step.
        let outcome = Box::pin(tracker.step(&wish, key)).await;
        tracker.report(outcome.as_ref().err());
        tracker.resting = tracker.workload.take().to_string();
        tracker.resting.shrink_to_fit();
        drop(turn);
        match outcome {
            Err(error) if is_race(&error) => sleep(PACE).await,
            Err(_) => sleep(backoff.after_failure()).await,
            Ok(next) => {
                backoff.reset();
                sleep(PACE).await;
                tokio::select! {
                    _ = wishes.changed() => {}
                    _ = keys.changed() => {}
                    () = tracker.subscription.changed() => {}
                    () = sleep_until(next.unwrap_or_else(Instant::now)), if next.is_some() => {}
                }
            }
        }
    }
}

/// Somebody else changed or deleted the workload first.
fn is_race(error: &Error) -> bool {
    error.is_conflict() || error.is_not_found()
}

impl Tracker {
    /// Returns when to look again even if nothing changes.
    async fn step(&mut self, wish: &Wish, key: Option<Key>) -> Result<Option<Instant>, Error> {
        if self.read_for.as_ref() != Some(wish) {
            self.read_workload().await?;
            self.read_for = Some(wish.clone());
        }
        if !wish.enabled {
            return self.forget().await.map(|()| None);
        }
        let key = key.ok_or_else(|| {
            Error::unanswered(format!("holdfast cannot read or create its Secret {}", key::SECRET_NAME))
        })?;
        if let Plan::Rest(until) = self.plan(wish, &key, Freshness::Cached).await? {
            return Ok(until);
        }
        // The workload first: then the sources are at least as new as whatever its record was made from.
        self.read_workload().await?;
        match self.plan(wish, &key, Freshness::Live).await? {
            Plan::Rest(until) => return Ok(until),
            Plan::Write(record) => self.write(&record, &key).await?,
            Plan::Roll { changed, stamps } => self.roll(&changed, &stamps).await?,
        }
        Ok(Some(Instant::now()))
    }

    async fn read_workload(&mut self) -> Result<(), Error> {
        let stored = self.api.get(&self.name.name).await?;
        self.keep(stored.filter(|stored| !stored.is_being_deleted()).unwrap_or_default());
        Ok(())
    }

    fn keep(&mut self, mut workload: Value) {
        object::remove(&mut workload, &["metadata", "managedFields"]);
        object::remove(&mut workload, &["metadata", "annotations", object::LAST_APPLIED]);
        object::remove(&mut workload, &["status", "conditions"]);
        self.workload = workload;
    }

    async fn plan(&mut self, wish: &Wish, key: &Key, freshness: Freshness) -> Result<Plan, Error> {
        let (workload, namespace) = (&self.workload, self.name.namespace.as_str());
        // The workload may have opted out since the wish was made.
        if workload.is_null() || !self.reload.is_enabled(workload, &wish.namespace) {
            return Ok(Plan::Rest(None));
        }
        let inputs = inputs::of(workload, &wish.namespace);
        let contents = self.subscription.read(namespace, &inputs, freshness).await?;
        let mut scene = Scene { key, namespace, inputs, contents, pods: Pods::default() };
        if scene.turns_on_pods(Record::of(workload).as_ref()) {
            scene.pods = self.list_pods().await?;
            // A Pod that was released for a value must not seem to have passed the gate without it.
            scene.contents = self.subscription.read(namespace, &scene.inputs, freshness).await?;
        }
        let quiet = Settings::layered(&[workload, &wish.namespace]).quiet;
        Ok(plan(workload, &scene, &mut self.burst, Clock { now: Instant::now(), date: Timestamp::now(), quiet }))
    }

    async fn list_pods(&self) -> Result<Pods, Error> {
        let labels = pod_selector(&self.workload).unwrap_or_default();
        let pods = self.reload.api(&Kind::POD, &self.name.namespace);
        Ok(Pods::of(&self.workload, &pods.list(Selector { labels: &labels, ..Selector::default() }).await?))
    }

    async fn write(&mut self, record: &Record, key: &Key) -> Result<(), Error> {
        let is_new_key = Record::of(&self.workload).is_some_and(|before| before.key != record.key);
        if is_new_key && !self.reload.keeper.confirms(key).await? {
            return Err(Error::unanswered(format!("this replica has not seen the latest {}", key::SECRET_NAME)));
        }
        self.put_record(Some(record)).await?;
        if is_new_key {
            let message = "The fingerprint key is new, so a change made just before now cannot be found. If there was one, run holdfast rollout";
            self.reload.tell(&self.workload, Reason::KeyChanged, message.into());
        }
        Ok(())
    }

    /// Only stamps. Admission renews the record in the same write, or else the next step does, so a stamp that another
    /// webhook takes off never leaves a record that claims a rollout.
    async fn roll(&mut self, changed: &Names, stamps: &[Stamp]) -> Result<(), Error> {
        self.patch(stamp::patch(stamps)).await?;
        if !stamps.iter().all(|stamp| stamp.has_reached(&self.workload["spec"]["template"])) {
            return Err(undone("the stamp on its Pod template"));
        }
        let (namespace, changed) = (&self.name.namespace, listed(changed));
        tracing::info!(namespace, workload = self.workload.reference(), changed, "reloaded");
        self.reload.metrics.reloads.inc();
        self.reload.tell(&self.workload, Reason::Reloaded, format!("Rolling out because {changed} changed"));
        Ok(())
    }

    /// Removes the record, so that opting in again rolls nothing. The watches may only be behind, as after a start.
    async fn forget(&mut self) -> Result<(), Error> {
        self.read_workload().await?;
        if keys::get(&self.workload, keys::RELOAD_RECORD).is_none() || self.is_opted_in_now().await? {
            return Ok(());
        }
        self.put_record(None).await
    }

    async fn is_opted_in_now(&self) -> Result<bool, Error> {
        if self.reload.is_exempt(&self.name.namespace) {
            return Ok(false);
        }
        let namespace = self.reload.api(&Kind::NAMESPACE, "").get_metadata(&self.name.namespace).await?;
        let assigned = match self.reload.protections.assigned_live(&self.workload).await {
            Err(error) if error.is_forbidden() => self.reload.protections.assigned(&self.workload),
            assigned => assigned?,
        };
        Ok(is_opted_in(&self.workload, assigned, &namespace.unwrap_or_default()))
    }

    async fn put_record(&mut self, record: Option<&Record>) -> Result<(), Error> {
        self.patch(json!({"metadata": {"annotations": {keys::RELOAD_RECORD: record.map(Record::to_text)}}})).await?;
        if Record::of(&self.workload).as_ref() == record { Ok(()) } else { Err(undone(keys::RELOAD_RECORD)) }
    }

    async fn patch(&mut self, mut patch: Value) -> Result<(), Error> {
        object::set(&mut patch, &["metadata", "resourceVersion"], self.workload.resource_version().into());
        let stored = self.api.merge_as(&self.name.name, &patch, MANAGER).await?;
        self.keep(stored);
        Ok(())
    }

    /// Tells of the last step in Events, the log and the metrics.
    fn report(&mut self, error: Option<&Error>) {
        let reload = self.reload.clone();
        let tell = |reason, message| {
            if !self.workload.is_null() {
                reload.tell(&self.workload, reason, message);
            }
        };
        match error {
            Some(error) if is_race(error) => return,
            Some(error) => {
                self.failures = self.failures.saturating_add(1);
                reload.metrics.reload_failures.inc();
                if (400..429).contains(&error.code) || self.failures >= QUIET_FAILURES {
                    if !std::mem::replace(&mut self.has_told_failure, true) {
                        let Name { namespace, name } = &self.name;
                        tracing::warn!(namespace, name, problem = %error, "cannot reload; retrying");
                    }
                    tell(Reason::Failed, format!("holdfast keeps trying after: {error}"));
                }
            }
            None => {
                self.failures = 0;
                if std::mem::take(&mut self.has_told_failure) {
                    tell(Reason::Recovered, "Reload works again for this workload".into());
                }
            }
        }
        let due = Record::of(&self.workload).and_then(|record| record.due);
        let obstacle = due.as_ref().and_then(|due| due.obstacle.clone());
        if let Some(why) = obstacle.as_ref().filter(|_| obstacle != self.told_obstacle) {
            tell(Reason::Blocked, format!("A change has not reached every Pod: {why}"));
        }
        let gauge = if obstacle.is_some() || self.has_told_failure {
            Some(reload.metrics.reloads_blocked(&self.name.namespace))
        } else {
            due.map(|_| reload.metrics.reloads_due.clone())
        };
        self.told_obstacle = obstacle;
        self.count_in(gauge);
    }

    fn count_in(&mut self, gauge: Option<Gauge>) {
        gauge.iter().for_each(|gauge| _ = gauge.inc());
        std::mem::replace(&mut self.counted, gauge).iter().for_each(|gauge| _ = gauge.dec());
    }
}

impl Drop for Tracker {
    fn drop(&mut self) {
        self.count_in(None);
    }
}

fn undone(what: &str) -> Error {
    let message = format!(
        "a webhook undid {what}; if that is protected, narrow holdfast.dev/fields or add holdfast's ServiceAccount to holdfast.dev/writers"
    );
    Error { code: 403, message }
}
