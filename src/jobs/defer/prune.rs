//! Deletes what has left a Deferred's list, unless someone still wants it.

use std::collections::HashMap;
use std::time::Duration;

use serde_json::Value;

use super::pass::Pass;
use super::status::{Resource, State};
use super::{rbac, refusal};
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::discovery::{self, Catalog};
use crate::cluster::{Api, Error, Selector};

/// One apply that moves a resource between two Deferreds may write them in either order.
const HAND_OVER: Duration = Duration::from_secs(2);

/// Returns an entry for each of `leaving` that is still to be deleted.
pub async fn prune(pass: &Pass<'_>, deferred: &Value, leaving: Vec<Resource>) -> Vec<Resource> {
    if !leaving.is_empty() {
        tokio::time::sleep(HAND_OVER).await;
    }
    let (mut pruner, mut failed) = (Pruner { pass, deferred, deferreds: HashMap::new() }, Vec::new());
    for resource in leaving {
        if let Err(message) = pruner.prune(&resource).await {
            failed.push(resource.with(State::Failed, "PruneFailed", &message));
        }
    }
    failed
}

struct Pruner<'a> {
    pass: &'a Pass<'a>,
    deferred: &'a Value,
    /// Those that could list an object, by whether that is namespaced.
    deferreds: HashMap<bool, Vec<Value>>,
}

impl Pruner<'_> {
    async fn prune(&mut self, resource: &Resource) -> Result<(), String> {
        let Pass { account, namespace, has_account, .. } = *self.pass;
        if !has_account {
            return Err(rbac::missing_account(namespace));
        }
        let Some(kind) = self.kind_of(resource).await.map_err(|error| error.message)? else { return Ok(()) };
        let (uid, generation) = (self.deferred.uid(), &self.deferred["metadata"]["generation"]);
        let deferreds = self.deferreds(kind.namespaced).await.map_err(|error| error.message)?;
        if !deferreds.iter().any(|live| live.uid() == uid && live["metadata"]["generation"] == *generation) {
            return Err("the Deferred has changed meanwhile".into());
        }
        if deferreds.iter().any(|other| lists(other, resource)) {
            return Ok(());
        }
        let deleted = Api::new(account, &kind, Some(namespace)).delete(&resource.name, &resource.uid).await;
        deleted.map_err(|error| {
            rbac::missing_right(&error, &kind, namespace, "delete").unwrap_or(refusal::explain(&error))
        })
    }

    /// The recorded version may be retired. If the whole kind is gone, so is the object.
    async fn kind_of(&self, resource: &Resource) -> Result<Option<Kind>, Error> {
        if let Some(kind) = discovery::kind_of(self.pass.client, &resource.api_version, &resource.kind).await? {
            return Ok(Some(kind));
        }
        Ok(Catalog::fetch(self.pass.client).await?.named(&format!("{}.{}", resource.kind, resource.group())).cloned())
    }

    /// Read live, since a watch may not have shown the one that has just taken a resource over.
    async fn deferreds(&mut self, namespaced: bool) -> Result<&[Value], Error> {
        if !self.deferreds.contains_key(&namespaced) {
            let api = Api::new(self.pass.client, &Kind::DEFERRED, namespaced.then_some(self.pass.namespace));
            self.deferreds.insert(namespaced, api.list(Selector::default()).await?);
        }
        Ok(self.deferreds.get(&namespaced).map_or(&[], Vec::as_slice))
    }
}

/// Whatever its letter case, a kind shows what was meant.
fn lists(deferred: &Value, resource: &Resource) -> bool {
    deferred["spec"]["resources"].items().iter().any(|manifest| {
        (manifest.group(), manifest.name()) == (resource.group(), &resource.name)
            && manifest.kind().eq_ignore_ascii_case(&resource.kind)
    })
}
