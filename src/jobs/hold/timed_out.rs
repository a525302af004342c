//! The soft needs that a Pod has already waited for in vain. A ConfigMap shares them among replicas and restarts.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tokio::sync::watch;

use super::recent::Recent;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::base::text::{clipped, fingerprint};
use crate::cluster::watch::{Change, Watcher};
use crate::cluster::{Api, Error};
use crate::model::needs::Need;

const NAME: &str = "holdfast-timed-out";
/// Beyond this the oldest are forgotten, which costs their next Pod one more wait.
const MAX_ENTRIES: usize = 2000;

pub struct TimedOut {
    own_namespace: String,
    config_maps: Api,
    /// Null while there is none.
    mirror: watch::Sender<Value>,
    /// A workload's Pods time out together, and the watch lags behind.
    just_written: Recent<String, Result<(), Error>>,
}

impl TimedOut {
    pub fn new(watcher: &Watcher, own_namespace: &str) -> Self {
        Self {
            own_namespace: own_namespace.into(),
            config_maps: Api::new(&watcher.clients.calls, &Kind::CONFIG_MAP, Some(own_namespace)),
            mirror: watch::Sender::default(),
            just_written: Recent::new(Duration::from_millis(500)),
        }
    }

    pub async fn follow(&self, watcher: &Watcher) {
        let on_change = |change| match change {
            Change::Put(_, stored) => _ = self.mirror.send_replace(stored),
            Change::Remove(_) => _ = self.mirror.send_replace(Value::Null),
            Change::Synced | Change::Forbidden => {}
        };
        watcher.follow(Kind::CONFIG_MAP, Some(&self.own_namespace), &format!("metadata.name={NAME}"), on_change).await;
    }

    pub fn contains(&self, namespace_uid: &str, need: &Need) -> bool {
        lists(&self.mirror.borrow(), namespace_uid, need)
    }

    pub fn changes(&self) -> watch::Receiver<Value> {
        self.mirror.subscribe()
    }

    pub async fn remember(&self, namespace: &str, namespace_uid: &str, need: &Need) -> Result<(), Error> {
        let key = key(namespace_uid, need);
        self.just_written.get(key.clone(), self.write(key, namespace, need)).await
    }

    async fn write(&self, key: String, namespace: &str, need: &Need) -> Result<(), Error> {
        let stored = self.mirror.borrow().clone();
        let mut newest_first: Vec<(&String, &Value)> = stored["data"].entries().collect();
        newest_first.sort_by(|(_, left), (_, right)| right.text().cmp(left.text()));
        let mut data: Map<String, Value> =
            newest_first.into_iter().skip(MAX_ENTRIES - 1).map(|(key, _)| (key.clone(), Value::Null)).collect();
        data.insert(key, format!("{:.0} {namespace} {}", Timestamp::now(), clipped(&need.to_string(), 200)).into());

        let object = json!({"metadata": {"name": NAME}, "data": data});
        match self.config_maps.merge(NAME, &object).await {
            Err(error) if error.is_not_found() => match self.config_maps.create(&object).await {
                Err(error) if error.is_conflict() => self.config_maps.merge(NAME, &object).await,
                created => created,
            },
            merged => merged,
        }
        .map(drop)
    }
}

fn lists(stored: &Value, namespace_uid: &str, need: &Need) -> bool {
    need.is_soft() && stored["data"].get(key(namespace_uid, need)).is_some()
}

/// By uid, so that a namespace that is deleted and made again starts afresh.
fn key(namespace_uid: &str, need: &Need) -> String {
    fingerprint(&format!("{namespace_uid} {need}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::needs::Strength;
    use crate::settings::requirement::Requirement;

    #[test]
    fn the_first_format_opens() {
        let stored: Value = include_str!("../../../tests/fixtures/timed-out-v1.json").parse().unwrap();
        let uid = "6f1c2b1e-8d0a-4a57-9c53-2f4f3b7a9e10";
        let need = |names: &[&str], strength| Need {
            any_of: names.iter().map(|name| Requirement::parse(name).unwrap()).collect(),
            strength,
        };
        assert!(lists(&stored, uid, &need(&["secret/pull"], Strength::SoftPull)));
        assert!(lists(&stored, uid, &need(&["secret/a", "secret/b"], Strength::SoftPull)));
        assert!(!lists(&stored, uid, &need(&["secret/a"], Strength::SoftPull)));
        assert!(!lists(&stored, uid, &need(&["secret/pull"], Strength::Hard)));
        assert!(!lists(&stored, "another-namespace", &need(&["secret/pull"], Strength::SoftPull)));
    }
}
