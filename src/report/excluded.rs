//! Opt-ins to Hold in a namespace that the install excludes.

use kube::Client;

use super::health::Health;
use crate::base::json::Value;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::{Api, Selector};
use crate::settings::hold::Settings;
use crate::settings::keys;

const HOLDABLE: [Kind; 6] =
    [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::DAEMON_SET, Kind::CRON_JOB, Kind::JOB, Kind::POD];

/// Of `named`, or else of `namespace`, or else of the whole cluster. What the caller may not read is left out.
pub async fn problems(
    client: &Client,
    install: &Health,
    namespace: Option<&str>,
    named: Option<&[Value]>,
) -> Vec<String> {
    let excluded = install.reach.iter().flat_map(|reach| &reach.skipped);
    let mut problems = Vec::new();
    for excluded in excluded.filter(|excluded| namespace.is_none_or(|wanted| wanted == *excluded)) {
        let objects = match named {
            Some(objects) => objects.to_vec(),
            None => labelled_in(client, excluded).await,
        };
        for object in objects.iter().filter(|object| Settings::layered(&[object]).enabled == Some(true)) {
            let reference = object.reference();
            problems.push(format!("{reference} is not held, because the webhooks skip the namespace {excluded}"));
        }
    }
    problems
}

async fn labelled_in(client: &Client, namespace: &str) -> Vec<Value> {
    let mut objects = Vec::from_iter(Api::new(client, &Kind::NAMESPACE, None).get(namespace).await.ok().flatten());
    for kind in &HOLDABLE {
        let selector = Selector { labels: keys::HOLD, metadata_only: true, ..Selector::default() };
        let listed = Api::new(client, kind, Some(namespace)).list(selector).await.unwrap_or_default();
        objects.extend(listed.into_iter().filter(|object| object.controller().is_none()));
    }
    objects
}
