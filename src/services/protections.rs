//! The Protections of the cluster. A watch writes this index; admission, Reload and the controller read it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use parking_lot::RwLock;
use serde_json::Value;
use tokio::sync::watch;

use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::backoff::Backoff;
use crate::cluster::watch::{Change, Key, Projection, Watcher};
use crate::cluster::{Api, Error, Selector};
use crate::settings::assigned::Assigned;
use crate::settings::protection::{Protection, assign};

/// The reasons of a `Ready` condition which say that no entry of the Protection is in force.
pub const OVER_LIMIT: &str = "OverLimit";
pub const EXCLUDED_NAMESPACE: &str = "ExcludedNamespace";

const ASK_AGAIN: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(5));
const CRD_CHECK: Duration = Duration::from_secs(30);

/// A Protection as the API server has it.
#[derive(Debug)]
pub struct Stored {
    pub protection: Protection,
    pub generation: i64,
    pub resource_version: String,
    pub created: Option<Timestamp>,
    pub status: Value,
}

impl Stored {
    pub fn read(object: &Value) -> Self {
        Self {
            protection: Protection::read(object),
            generation: object["metadata"]["generation"].as_i64().unwrap_or_default(),
            resource_version: object.resource_version().into(),
            created: object.created(),
            status: object["status"].clone(),
        }
    }

    /// The condition, of whatever generation. Null if there is none.
    pub fn ready(&self) -> &Value {
        self.status["conditions"].items().iter().find(|condition| condition["type"] == "Ready").unwrap_or(&Value::Null)
    }

    pub fn is_observed(&self) -> bool {
        self.status["observedGeneration"] == self.generation
    }

    pub fn is_left_out(&self) -> bool {
        matches!(self.ready()["reason"].text(), OVER_LIMIT | EXCLUDED_NAMESPACE)
    }

    /// Of `namespace`, or else of the whole cluster. Without the CRD there are none.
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
    /// False before the first list, and while we lack the right to one. The index then stays as it last was.
    is_complete: bool,
    by_key: BTreeMap<Key, Arc<Stored>>,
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
        let known = self.assigned(object);
        let will_do = self.state.read().is_complete && known.as_ref().is_some_and(Assigned::protects);
        match self.watcher.as_ref().filter(|_| !will_do && !object.namespace().is_empty()) {
            Some(watcher) => {
                Ok(assigned_by(&Stored::list(&watcher.clients.calls, Some(object.namespace())).await?, object))
            }
            None => Ok(known),
        }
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

    /// Keeps the index current. An install without the CRD or its rights is no fault, so it watches only when it can.
    pub async fn follow(self: Arc<Self>) {
        let Some(watcher) = &self.watcher else { return std::future::pending().await };
        let mut retry = ASK_AGAIN;
        loop {
            match may_watch(&watcher.clients.calls).await {
                Ok(()) => {
                    retry.reset();
                    self.watch_while_possible(watcher).await;
                }
                Err(error) if error.is_not_found() => self.complete(BTreeMap::new()),
                Err(error) if error.is_forbidden() => self.state.write().is_complete = false,
                Err(_) => {}
            }
            tokio::time::sleep(retry.after_failure()).await;
        }
    }

    async fn watch_while_possible(&self, watcher: &Watcher) {
        // Only a whole list replaces the index, which may hold what an earlier watch saw.
        let mut first_list = Some(BTreeMap::new());
        let watch = watcher.follow(Kind::PROTECTION, None, "", |change| match (change, &mut first_list) {
            (Change::Put(key, stored), Some(list)) => _ = list.insert(key, stored),
            (Change::Remove(key), Some(list)) => _ = list.remove(&key),
            (Change::Put(key, stored), None) => self.edit(|state| _ = state.by_key.insert(key, stored)),
            (Change::Remove(key), None) => self.edit(|state| _ = state.by_key.remove(&key)),
            (Change::Synced, list) => match list.take() {
                Some(list) => self.complete(list),
                None => self.edit(|state| state.is_complete = true),
            },
            (Change::Forbidden, _) => self.state.write().is_complete = false,
        });
        let impossible = async {
            loop {
                tokio::time::sleep(CRD_CHECK).await;
                if may_watch(&watcher.clients.calls)
                    .await
                    .is_err_and(|error| error.is_not_found() || error.is_forbidden())
                {
                    return;
                }
            }
        };
        tokio::select! {
            () = watch => {}
            () = impossible => {}
        }
    }

    fn edit(&self, edit: impl FnOnce(&mut State)) {
        edit(&mut self.state.write());
        self.changed.send_replace(());
    }

    /// Hearing again that there are none wakes nobody.
    fn complete(&self, by_key: BTreeMap<Key, Arc<Stored>>) {
        let is_known = by_key.is_empty() && self.all().is_some_and(|all| all.is_empty());
        if !is_known {
            self.edit(|state| *state = State { is_complete: true, by_key });
        }
    }
}

async fn may_watch(client: &Client) -> Result<(), Error> {
    let names = Selector { metadata_only: true, ..Selector::default() };
    Api::new(client, &Kind::PROTECTION, None).pages(names).of_size(1).next().await.map(drop)
}
