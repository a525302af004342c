//! Keeps our CAs in the `caBundle` of the webhook configurations.
//!
//! It patches that one field, and only when it must: other tools own the rest, and some clouds edit the selectors.

use anyhow::{Context, Result};
use jiff::Timestamp;
use kube::Client;

use crate::base::certificate::Certificate;
use crate::base::json::{Value, json};
use crate::base::object::Object;
use crate::services::configurations::{Configuration, Mirrors};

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
    configurations: Mirrors,
}

impl Trust {
    pub fn new(client: Client, address: Address, configurations: Mirrors) -> Self {
        Self { client, address, configurations }
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    pub async fn changed(&mut self) {
        self.configurations.changed().await;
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
        // Registration copies the bundle into holdfast's own configurations.
        for (one, mirror) in self.configurations.iter().filter(|(one, _)| Configuration::SHIPPED.contains(one)) {
            let patch = mirror.borrow().as_ref().and_then(|configuration| self.patch(configuration, wanted, now));
            let Some((name, operations)) = patch else { continue };
            match one.api(&self.client).json_patch(&name, operations).await {
                Ok(()) => tracing::info!(kind = %one.kind().name, name, "updated caBundle"),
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
