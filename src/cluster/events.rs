//! Kubernetes Events, sent in the background with repeats merged.
//!
//! An Event's name comes from its content, so replicas and restarts add to one count. kube's `Recorder` would merge
//! different notes, and never merge across an object's versions.

use std::sync::Arc;
use std::time::Duration;

use ahash::HashMap;
use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use tokio::sync::Notify;

use super::{Api, Error};
use crate::base::json::json;
use crate::base::kind::Kind;
use crate::base::object::{Object, time_text};
use crate::base::text::{clipped, fingerprint, printable};

const MAX_PENDING: usize = 4096;
/// Repeats gather for this long, so a hot loop costs the API server one Event write a second.
const ROUND: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Event {
    pub subject: Subject,
    pub is_warning: bool,
    pub reason: &'static str,
    pub message: String,
}

#[derive(Clone)]
pub struct Events(Arc<Queue>);

struct Queue {
    /// Each Event with its place in line and its count.
    pending: Mutex<HashMap<Event, (usize, u64)>>,
    wake: Notify,
    dropped: Counter,
}

impl Events {
    pub fn new(dropped: Counter) -> Self {
        Self(Arc::new(Queue { pending: Mutex::default(), wake: Notify::new(), dropped }))
    }

    /// Never waits.
    pub fn publish(&self, mut event: Event) {
        if event.message.len() > 1000 {
            event.message = clipped(&event.message, 1000).into_owned();
        }
        let mut pending = self.0.pending.lock();
        let length = pending.len();
        if length < MAX_PENDING || pending.contains_key(&event) {
            pending.entry(event).or_insert((length, 0)).1 += 1;
        } else {
            self.0.dropped.inc();
        }
        if length == 0 {
            self.0.wake.notify_one();
        }
    }

    pub async fn deliver(self, client: Client) {
        loop {
            self.0.wake.notified().await;
            self.deliver_pending(&client).await;
            tokio::time::sleep(ROUND).await;
        }
    }

    pub async fn deliver_pending(&self, client: &Client) {
        let mut round: Vec<_> = std::mem::take(&mut *self.0.pending.lock()).into_iter().collect();
        round.sort_by_key(|(_, (place, _))| *place);
        for (event, (_, count)) in round {
            if let Err(error) = write(client, &event, count).await {
                tracing::debug!(reason = event.reason, problem = %error, "dropped an Event");
                self.0.dropped.inc_by(count);
            }
        }
    }
}

async fn write(client: &Client, event: &Event, count: u64) -> Result<(), Error> {
    let Subject { api_version, kind, namespace, name, uid } = &event.subject;
    let api = Api::new(client, &Kind::EVENT, Some(if namespace.is_empty() { "default" } else { namespace }));
    let event_name = format!("holdfast.{}", fingerprint(&[kind, name, uid, event.reason, &event.message].join("\n")));
    let now = time_text(Timestamp::now());
    let first = json!({
        "metadata": {"name": event_name},
        "involvedObject": {"apiVersion": api_version, "kind": kind, "namespace": namespace, "name": name, "uid": uid},
        "type": if event.is_warning { "Warning" } else { "Normal" },
        "reason": event.reason,
        "message": printable(&event.message),
        "source": {"component": "holdfast"},
        "reportingComponent": "holdfast",
        "count": count,
        "firstTimestamp": now,
        "lastTimestamp": now,
    });
    let mut outcome = api.create(&first).await;
    for _ in 0..3 {
        if !outcome.as_ref().is_err_and(Error::is_conflict) {
            break;
        }
        let Some(stored) = api.get(&event_name).await? else { break };
        let total = stored["count"].as_u64().unwrap_or(1).saturating_add(count).min(i32::MAX as u64);
        outcome = api.merge(&event_name, &json!({"metadata": {"resourceVersion": stored.resource_version()}, "count": total, "lastTimestamp": now})).await;
    }
    outcome.map(drop)
}
