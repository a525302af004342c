//! The webhook configurations of an install: those that ship, which are public, and those that holdfast makes from them.

use std::collections::BTreeMap;

use futures::future::{select_all, try_join_all};
use kube::Client;
use tokio::sync::watch::Receiver;

use crate::base::json::Value;
use crate::base::kind::Kind;
use crate::cluster::watch::Watcher;
use crate::cluster::{Api, Error};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Configuration {
    pub name: &'static str,
    pub mutates: bool,
}

const fn mutating(name: &'static str) -> Configuration {
    Configuration { name, mutates: true }
}

const fn validating(name: &'static str) -> Configuration {
    Configuration { name, mutates: false }
}

impl Configuration {
    pub const PROTECT: Self = mutating("holdfast");
    pub const PROTECT_CHECK: Self = validating("holdfast");
    pub const HOLD: Self = mutating("holdfast-hold");
    pub const DEFERRED: Self = validating("holdfast-deferred");
    pub const RELOAD: Self = mutating("holdfast-reload");
    pub const PROTECTION: Self = mutating("holdfast-protection");
    pub const SHIPPED: [Self; 6] =
        [Self::PROTECT, Self::PROTECT_CHECK, Self::HOLD, Self::DEFERRED, Self::RELOAD, Self::PROTECTION];

    /// The API server calls mutating configurations in name order. The hyphen puts this one before `holdfast`, which is
    /// then not called for a write that this one has left with nothing to change.
    pub const LABELLED: Self = mutating("hold-fast-labelled");
    pub const NAMED: Self = mutating("holdfast-named");
    /// After the two above, since it is for what they have passed over.
    pub const RETURNING: Self = mutating("holdfast-returning");
    /// Last, since Hold and Reload must see what Protect has put back.
    pub const WORKLOADS: Self = mutating("holdfast-workloads");
    pub const CHECK_CREATE: Self = validating("holdfast-check-create");
    pub const CHECK_UPDATE: Self = validating("holdfast-check-update");
    pub const CHECK_DELETE: Self = validating("holdfast-check-delete");
    pub const OWN: [Self; 7] = [
        Self::LABELLED,
        Self::NAMED,
        Self::RETURNING,
        Self::WORKLOADS,
        Self::CHECK_CREATE,
        Self::CHECK_UPDATE,
        Self::CHECK_DELETE,
    ];

    /// These ship empty. Replicas of an earlier release fill them for the objects that Protections name.
    pub const RETIRED: [Self; 5] = [
        mutating("holdfast-assigned-create"),
        mutating("holdfast-assigned-update"),
        validating("holdfast-assigned-update"),
        validating("holdfast-assigned-delete"),
        mutating("holdfast-reload-assigned"),
    ];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::SHIPPED.into_iter().chain(Self::OWN)
    }

    pub fn kind(self) -> Kind {
        if self.mutates { Kind::MUTATING_WEBHOOKS } else { Kind::VALIDATING_WEBHOOKS }
    }

    pub fn api(self, client: &Client) -> Api {
        Api::new(client, &self.kind(), None)
    }

    /// Null if it is absent.
    pub async fn get(self, client: &Client) -> Result<Value, Error> {
        Ok(self.api(client).get(self.name).await?.unwrap_or_default())
    }
}

/// All the configurations. One that is absent is null.
pub struct Installed(BTreeMap<Configuration, Value>);

impl Installed {
    /// What holdfast's own are made from is read after them. So a write that holds only if one is still as read never
    /// replaces it with something made from older input.
    pub async fn fetch(client: &Client) -> Result<Self, Error> {
        let [holds_the_path, rest @ ..] = Configuration::OWN;
        let read = async |one: Configuration| Ok::<_, Error>((one, one.get(client).await?));
        let mut all = try_join_all(rest.map(read)).await?;
        all.push(read(holds_the_path).await?);
        all.extend(try_join_all(Configuration::SHIPPED.map(read)).await?);
        Ok(all.into_iter().collect())
    }
}

impl FromIterator<(Configuration, Value)> for Installed {
    fn from_iter<I: IntoIterator<Item = (Configuration, Value)>>(all: I) -> Self {
        Self(all.into_iter().collect())
    }
}

impl std::ops::Index<Configuration> for Installed {
    type Output = Value;

    fn index(&self, configuration: Configuration) -> &Value {
        self.0.get(&configuration).unwrap_or(&Value::Null)
    }
}

/// The latest of each configuration, from watches that all clones share: `None` until known, and null if absent.
#[derive(Clone)]
pub struct Mirrors(BTreeMap<Configuration, Receiver<Option<Value>>>);

impl Mirrors {
    pub fn watch(watcher: &Watcher) -> Self {
        Self(Configuration::all().map(|one| (one, watcher.mirror(one.kind(), None, one.name))).collect())
    }

    pub fn iter(&self) -> impl Iterator<Item = (Configuration, &Receiver<Option<Value>>)> {
        self.0.iter().map(|(configuration, mirror)| (*configuration, mirror))
    }

    pub fn of(&self, configuration: Configuration) -> Option<&Receiver<Option<Value>>> {
        self.0.get(&configuration)
    }

    /// `None` until all are known.
    pub fn latest(&mut self) -> Option<Installed> {
        let all: Vec<_> = self.0.iter_mut().map(|(one, mirror)| (*one, mirror.borrow_and_update().clone())).collect();
        all.into_iter().map(|(one, stored)| Some((one, stored?))).collect()
    }

    pub async fn changed(&mut self) {
        let _ = select_all(self.0.values_mut().map(|mirror| Box::pin(mirror.changed()))).await;
    }
}

#[test]
fn the_api_server_calls_protect_first_and_workloads_last() {
    use Configuration as C;
    let order = [C::LABELLED, C::PROTECT, C::NAMED, C::RETURNING, C::WORKLOADS];
    assert!(order.map(|one| one.name).is_sorted());
}
