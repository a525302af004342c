//! Keeps our CAs in the `caBundle` of the webhook configurations.
//!
//! It patches that one field, and only when it must: other tools own the rest, and some clouds edit the selectors.

use std::time::Duration;

use anyhow::{Context, Result};
use jiff::Timestamp;
use kube::Client;
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;

use crate::base::certificate::Certificate;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::backoff::Backoff;
use crate::cluster::watch::Watcher;
use crate::cluster::{Api, Selector};

const ASK_AGAIN: Backoff = Backoff::new(Duration::from_millis(200), Duration::from_secs(30));

/// How the API server reaches us.
#[derive(Clone, Debug)]
pub enum Address {
    Service { namespace: String },
    Url { url: String, host: String },
}

impl Address {
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Service { namespace } => vec![format!("holdfast.{namespace}.svc")],
            Self::Url { host, .. } => vec![host.clone()],
        }
    }

    fn is_called_by(&self, webhook: &Value) -> bool {
        match self {
            Self::Service { namespace } => webhook["clientConfig"]["service"]["namespace"] == *namespace,
            Self::Url { url, .. } => {
                webhook["clientConfig"]["url"].text().strip_prefix(url).is_some_and(|path| path.starts_with('/'))
            }
        }
    }
}

pub struct Trust {
    client: Client,
    address: Address,
    configurations: Vec<(Kind, Receiver<Option<Value>>)>,
}

impl Trust {
    pub fn watch(watcher: &Watcher, address: Address) -> Self {
        let configurations =
            Kind::OUR_CONFIGURATIONS.map(|(kind, name)| (kind.clone(), mirror(watcher, kind, name))).into();
        Self { client: watcher.clients.calls.clone(), address, configurations }
    }

    pub async fn changed(&mut self) {
        futures::future::select_all(self.configurations.iter_mut().map(|(_, mirror)| Box::pin(mirror.changed())))
            .await
            .0
            .ok();
    }

    /// Whether every webhook that calls us has `authority` in its bundle.
    pub fn includes(&self, authority: &Certificate) -> bool {
        self.configurations.iter().all(|(_, mirror)| {
            mirror
                .borrow()
                .as_ref()
                .is_some_and(|configuration| self.bundles(configuration).all(|(_, bundle)| bundle.contains(authority)))
        })
    }

    pub async fn publish(&self, wanted: &[Certificate], now: Timestamp) -> Result<()> {
        let mut outcome = Ok(());
        for (kind, mirror) in &self.configurations {
            let patch = mirror.borrow().as_ref().and_then(|configuration| self.patch(configuration, wanted, now));
            let Some((name, operations)) = patch else { continue };
            match Api::new(&self.client, kind, None).json_patch(&name, operations).await {
                Ok(()) => tracing::info!(kind = %kind.name, name, "updated caBundle"),
                // Someone else wrote first, and the watch will show what.
                Err(error) if error.is_conflict() || error.is_not_found() => {}
                Err(error) => outcome = Err(error).with_context(|| format!("cannot update the caBundle of {name}")),
            }
        }
        outcome
    }

    /// The configuration's name, and a JSON patch for this very version of it. `None` if its bundles will do.
    fn patch(&self, configuration: &Value, wanted: &[Certificate], now: Timestamp) -> Option<(String, Value)> {
        let update = |(index, bundle): (usize, Vec<Certificate>)| {
            let bundle = Certificate::to_base64(&updated(&bundle, wanted, now)?);
            Some(json!({"op": "add", "path": format!("/webhooks/{index}/clientConfig/caBundle"), "value": bundle}))
        };
        let mut operations: Vec<Value> = self.bundles(configuration).filter_map(update).collect();
        if operations.is_empty() {
            return None;
        }
        operations.push(
            json!({"op": "replace", "path": "/metadata/resourceVersion", "value": configuration.resource_version()}),
        );
        Some((configuration.name().into(), operations.into()))
    }

    fn bundles(&self, configuration: &Value) -> impl Iterator<Item = (usize, Vec<Certificate>)> {
        let ours = configuration["webhooks"]
            .items()
            .iter()
            .enumerate()
            .filter(|(_, webhook)| self.address.is_called_by(webhook));
        ours.map(|(index, webhook)| (index, Certificate::all_in_base64(&webhook["clientConfig"]["caBundle"])))
    }
}

/// A configuration that we have no right to belongs to a part that this install lacks, as when only the image was
/// upgraded. It counts as absent until the right comes. Protect's own are never optional.
fn mirror(watcher: &Watcher, kind: Kind, name: &'static str) -> Receiver<Option<Value>> {
    if name == Kind::PROTECT_CONFIGURATION.1 {
        return watcher.mirror(kind, None, name);
    }
    let (watcher, (sender, receiver)) = (watcher.clone(), tokio::sync::watch::channel(None));
    tokio::spawn(async move {
        let (api, fields, mut retry) =
            (Api::new(&watcher.clients.calls, &kind, None), format!("metadata.name={name}"), ASK_AGAIN);
        while let Err(error) = api.list(Selector { fields: &fields, metadata_only: true, ..Selector::default() }).await
        {
            if error.is_forbidden() && sender.borrow().is_none() {
                sender.send_replace(Some(Value::Null));
            }
            let pause = retry.after_failure();
            tokio::time::sleep(if error.is_forbidden() { pause } else { pause.min(Duration::from_secs(1)) }).await;
        }
        let mut source = watcher.mirror(kind, None, name);
        while source.changed().await.is_ok() {
            sender.send_replace(source.borrow_and_update().clone());
        }
    });
    receiver
}

/// `None` if `bundle` will do. A CA leaves only by expiring, since another replica may still serve under it. That also
/// lets replicas with different views settle, instead of undoing each other.
fn updated(bundle: &[Certificate], wanted: &[Certificate], now: Timestamp) -> Option<Vec<Certificate>> {
    let mut result: Vec<Certificate> = Vec::new();
    for certificate in bundle.iter().chain(wanted).filter(|certificate| certificate.not_after > now) {
        if !result.contains(certificate) {
            result.push(certificate.clone());
        }
    }
    // Expired ones go only along with an addition, or replicas whose clocks differ would fight over them.
    result.iter().any(|certificate| !bundle.contains(certificate)).then_some(result)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expiring(second: u8) -> Certificate {
        Certificate {
            der: vec![second].into(),
            not_before: Timestamp::UNIX_EPOCH,
            not_after: Timestamp::from_second(second.into()).unwrap(),
        }
    }

    #[test]
    fn a_ca_stays_until_it_expires() {
        let now = Timestamp::from_second(15).unwrap();
        let bundle = [expiring(10), expiring(20)];
        assert_eq!(updated(&bundle, &[expiring(30)], now), Some(vec![expiring(20), expiring(30)]));
        assert_eq!(updated(&bundle, &[expiring(20)], now), None);
    }
}
