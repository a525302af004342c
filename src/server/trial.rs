//! `--advertise-url`: creates what an install would, from the very files that are shipped.

use anyhow::{Context, Result, bail};
use kube::Client;

use super::Options;
use crate::base::json::{Value, json};
use crate::base::kind::Kind;
use crate::base::object::{self, Object};
use crate::cluster::Api;
use crate::services::configurations::Configuration;

const MANAGER: &str = "holdfast-trial";
const PROTECT: &str = include_str!("../../manifests/protect/webhooks.yaml");
const PROTECTION_CRD: &str = include_str!("../../manifests/protection/crd.yaml");
const PROTECTION: &str = include_str!("../../manifests/protection/webhooks.yaml");
const HOLD: &str = include_str!("../../manifests/hold/webhooks.yaml");
const DEFERRED_CRD: &str = include_str!("../../manifests/deferred/crd.yaml");
const DEFERRED: &str = include_str!("../../manifests/deferred/webhooks.yaml");
const RELOAD: &str = include_str!("../../manifests/reload/webhooks.yaml");

pub async fn register(client: &Client, options: &Options, namespace: &str, url: &str) -> Result<()> {
    let mut objects = vec![json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})];
    for (text, wanted) in [
        (PROTECT, true),
        (PROTECTION_CRD, true),
        (PROTECTION, true),
        (HOLD, !options.disable_hold),
        (DEFERRED_CRD, options.enable_deferred),
        (DEFERRED, options.enable_deferred),
        (RELOAD, options.enable_reload),
    ] {
        let shipped: Vec<Value> = serde_saphyr::from_str_multiple(&text.replace(super::DEFAULT_NAMESPACE, namespace))?;
        objects.extend(shipped.into_iter().filter(|_| wanted));
    }
    for shipped in Configuration::SHIPPED {
        let (api, kind, name) = (shipped.api(client), shipped.kind(), shipped.name);
        let Some(existing) = api.get(name).await? else { continue };
        if existing["webhooks"].items().iter().any(|webhook| webhook["clientConfig"]["service"].is_object()) {
            bail!(
                "holdfast is installed in this cluster, and --advertise-url would take over its webhooks; use a trial cluster"
            );
        }
        // Left by an earlier trial with more parts switched on.
        if !objects.iter().any(|object| object.kind() == kind.name && object.name() == name) {
            api.delete(name, existing.uid()).await?;
        }
    }
    for mut object in objects {
        point_at(&mut object, url);
        let kinds = [Kind::NAMESPACE, Kind::CRD, Kind::MUTATING_WEBHOOKS, Kind::VALIDATING_WEBHOOKS];
        let kind = kinds
            .iter()
            .find(|kind| kind.name == object.kind())
            .context("a shipped manifest has an unexpected kind")?;
        Api::new(client, kind, None)
            .apply(&object, MANAGER)
            .await
            .with_context(|| format!("cannot apply {}", object.reference()))?;
    }
    tracing::info!(url, "registered the webhooks; they stay after this process ends, until you delete them");
    Ok(())
}

fn point_at(configuration: &mut Value, url: &str) {
    for webhook in object::items_at_mut(configuration, &["webhooks"]) {
        let url = [url, webhook["clientConfig"]["service"]["path"].text()].concat();
        object::set(webhook, &["clientConfig"], json!({"url": url}));
    }
}
