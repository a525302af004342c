//! The Protections of the cluster. A watch writes this index; admission, Reload and the controller read it.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, OnceLock};

use jiff::Timestamp;
use kube::Client;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use crate::base::json::Value;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::base::text::fingerprint;
use crate::cluster::watch::{Change, Key, Projection, Watcher};
use crate::cluster::{Api, Error, Selector};
use crate::settings::assigned::Assigned;
use crate::settings::protection::{Protection, assign};

/// The reasons of a `Ready` condition which say that no entry of the Protection is in force.
pub const OVER_LIMIT: &str = "OverLimit";
pub const EXCLUDED_NAMESPACE: &str = "ExcludedNamespace";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Status {
    pub observed_generation: i64,
    pub entries: usize,
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Condition {
    #[serde(rename = "type")]
    pub name: String,
    pub status: String,
    pub reason: String,
    pub message: String,
    pub observed_generation: i64,
    pub last_transition_time: String,
}

impl Status {
    /// Of whatever generation.
    pub fn ready(&self) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.name == "Ready")
    }
}

/// Stands for one generation of every Protection. A webhook's path has the view that it was made from, so a replica can
/// tell that its index differs, even if its watch has gone silent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct View(u64);

impl View {
    /// What follows this in a path is a view.
    pub const MARK: &str = "/at/";

    /// No index has this one. It is for while a Protection is being written.
    pub const CHANGING: Self = Self(0);

    pub fn of<'a>(all: impl IntoIterator<Item = &'a Arc<Stored>>) -> Self {
        let mut each: Vec<String> =
            all.into_iter().map(|one| format!("{}:{}", one.protection.uid, one.generation)).collect();
        each.sort_unstable();
        Self::from_path(&fingerprint(&each.join(",")))
    }

    pub fn from_path(text: &str) -> Self {
        u64::from_str_radix(text, 16).map_or(Self::CHANGING, Self)
    }

    pub fn after(self, route: &str) -> String {
        format!("{route}{}{self}", Self::MARK)
    }
}

impl fmt::Display for View {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{:016x}", self.0)
    }
}

/// A Protection as the API server has it.
#[derive(Debug)]
pub struct Stored {
    pub protection: Protection,
    pub generation: i64,
    pub resource_version: String,
    pub created: Option<Timestamp>,
    pub status: Status,
}

impl Stored {
    pub fn read(object: &Value) -> Self {
        Self {
            protection: Protection::read(object),
            generation: object["metadata"]["generation"].as_i64().unwrap_or_default(),
            resource_version: object.resource_version().into(),
            created: object.created(),
            status: object["status"].to_typed().unwrap_or_default(),
        }
    }

    /// Whether the status is about this generation.
    pub fn is_reported(&self) -> bool {
        self.status.observed_generation == self.generation
    }

    pub fn is_left_out(&self) -> bool {
        self.status.ready().is_some_and(|ready| matches!(ready.reason.as_str(), OVER_LIMIT | EXCLUDED_NAMESPACE))
    }

    /// Of `namespace`, or else of the whole cluster. Deleting the CRD deletes them all.
    pub async fn list(client: &Client, namespace: Option<&str>) -> Result<Vec<Arc<Self>>, Error> {
        let (mut pages, mut all) =
            (Api::new(client, &Kind::PROTECTION, namespace).pages(Selector::default()), Vec::new());
        loop {
            match pages.next().await {
                Ok(Some(page)) => all.extend(page.iter().map(Self::read).map(Arc::new)),
                Err(error) if !error.is_not_found() => return Err(error),
                _ => return Ok(all),
            }
        }
    }
}

impl Projection for Arc<Stored> {
    fn project(object: Value) -> Self {
        Arc::new(Stored::read(&object))
    }
}

/// What those of `stored` that are in force give to `object`.
pub fn assigned_by<'a>(stored: impl IntoIterator<Item = &'a Arc<Stored>>, object: &Value) -> Option<Assigned> {
    assign(stored.into_iter().filter(|one| !one.is_left_out()).map(|one| &one.protection), object)
}

#[derive(Default)]
struct State {
    /// False before the first list.
    is_complete: bool,
    by_key: BTreeMap<Key, Arc<Stored>>,
    /// Made when it is first asked for after a change.
    view: OnceLock<View>,
}

#[derive(Default)]
pub struct Protections {
    /// `None` without a cluster.
    watcher: Option<Watcher>,
    state: RwLock<State>,
    changed: watch::Sender<()>,
}

impl Protections {
    /// It is empty until `follow` runs.
    pub fn new(watcher: Option<Watcher>) -> Arc<Self> {
        Arc::new(Self { watcher, ..Self::default() })
    }

    /// What the index says of `object`, which needs only its `apiVersion`, `kind`, `type` and `metadata`.
    pub fn assigned(&self, object: &Value) -> Option<Assigned> {
        assigned_by(&self.within(object.namespace()), object)
    }

    /// For an object that the API server says is named by a Protection, which this replica may not have seen yet.
    pub async fn assigned_live(&self, object: &Value) -> Result<Option<Assigned>, Error> {
        self.assigned_in(object, None).await
    }

    /// Like `assigned`, but no older than the `view` of the webhook that was called. Without one, the index will do only
    /// if it protects the object.
    pub async fn assigned_in(&self, object: &Value, view: Option<View>) -> Result<Option<Assigned>, Error> {
        let is_current = view.map(|view| self.has(view));
        let known = self.assigned(object);
        let will_do = is_current.unwrap_or_else(|| known.as_ref().is_some_and(Assigned::protects));
        match self.watcher.as_ref().filter(|_| !will_do && !object.namespace().is_empty()) {
            Some(watcher) => {
                Ok(assigned_by(&Stored::list(&watcher.clients.calls, Some(object.namespace())).await?, object))
            }
            None => Ok(known),
        }
    }

    /// Whether the index is just what `view` stands for.
    pub fn has(&self, view: View) -> bool {
        let state = self.state.read();
        state.is_complete && *state.view.get_or_init(|| View::of(state.by_key.values())) == view
    }

    /// Fires when any Protection changes, and when the index becomes complete.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    /// `None` unless these are truly all.
    pub fn all(&self) -> Option<Vec<Arc<Stored>>> {
        let state = self.state.read();
        state.is_complete.then(|| state.by_key.values().cloned().collect())
    }

    pub fn within(&self, namespace: &str) -> Vec<Arc<Stored>> {
        let first = Key { namespace: namespace.into(), name: String::new() };
        let state = self.state.read();
        state
            .by_key
            .range(first..)
            .take_while(|(key, _)| key.namespace == namespace)
            .map(|(_, one)| one.clone())
            .collect()
    }

    /// Keeps the index current.
    pub async fn follow(self: Arc<Self>) {
        let Some(watcher) = &self.watcher else { return std::future::pending().await };
        let on_change = |change: Change<Arc<Stored>>| {
            let mut state = self.state.write();
            match change {
                Change::Put(key, stored) => _ = state.by_key.insert(key, stored),
                Change::Remove(key) => _ = state.by_key.remove(&key),
                Change::Synced => state.is_complete = true,
                Change::Forbidden => return,
            }
            state.view.take();
            if state.is_complete {
                self.changed.send_replace(());
            }
        };
        watcher.follow(Kind::PROTECTION, None, "", on_change).await;
    }
}
