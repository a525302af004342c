//! One attempt at everything that a Deferred asks for.

use std::collections::HashMap;

use futures::future::join_all;
use kube::Client;
use serde_json::Value;
use tokio::sync::Semaphore;

use super::drift::{Place, Sentry};
use super::status::{Identity, PRUNE_PENDING, Resource, State};
use super::{ACCOUNT, prune, rbac, refusal};
use crate::base::object::{self, Object};
use crate::cluster::{Api, discovery};
use crate::model::deferred::problems;

const PARALLEL_APPLIES: usize = 8;

/// One for each resource that is applied.
pub type Sentries = HashMap<Identity, Sentry>;

pub struct Pass<'a> {
    /// Ours, for discovery and for reading Deferreds.
    pub client: &'a Client,
    pub sentry_client: &'a Client,
    pub account: &'a Client,
    pub namespace: &'a str,
    pub has_account: bool,
    /// What `requires` still lacks.
    pub unmet: Option<String>,
}

impl Pass<'_> {
    /// `before` is what was applied earlier.
    pub async fn run(&self, deferred: &Value, before: Vec<Resource>, sentries: &mut Sentries) -> Vec<Resource> {
        // The webhook refuses these, but it may have been switched off.
        let problems = problems(deferred, self.namespace);
        let (mut earlier_sentries, turns) = (std::mem::take(sentries), Semaphore::new(PARALLEL_APPLIES));
        let mut attempts = Vec::new();
        for (index, manifest) in deferred["spec"]["resources"].items().iter().enumerate() {
            let mut resource = Resource::of(manifest);
            let earlier = before.iter().find(|earlier| earlier.is_same_object(&resource));
            resource.uid = earlier.map(|earlier| earlier.uid.clone()).unwrap_or_default();
            let problem = problems.iter().find(|problem| problem.list == "requires" || problem.index == index);
            let (sentry, turns) = (earlier_sentries.remove(&resource.identity()), &turns);
            attempts.push(async move {
                let _turn = turns.acquire().await;
                match (problem, &self.unmet) {
                    (Some(problem), _) => (resource.with(State::Failed, "Invalid", &problem.message), None),
                    _ if !self.has_account => {
                        (resource.with(State::Failed, "AccountMissing", &rbac::missing_account(self.namespace)), None)
                    }
                    (_, Some(unmet)) => (resource.with(State::Waiting, "RequirementMissing", unmet), None),
                    _ => self.keep_applied(resource, manifest, sentry).await,
                }
            });
        }
        let mut resources = Vec::new();
        for (resource, sentry) in join_all(attempts).await {
            sentries.extend(sentry.map(|sentry| (resource.identity(), sentry)));
            resources.push(resource);
        }

        let is_listed =
            |earlier: &Resource| resources.iter().any(|one| one.is_same_object(earlier) || one.uid == earlier.uid);
        let leaving: Vec<Resource> =
            before.into_iter().filter(|earlier| deferred["spec"]["prune"] == true && !is_listed(earlier)).collect();
        // A resource that is not applied may be the very one that seems to have left, misspelt.
        if self.unmet.is_none() && resources.iter().all(|resource| resource.state == State::Applied) {
            resources.extend(prune::prune(self, deferred, leaving).await);
        } else {
            let message = "it has left the list, and is pruned once every resource is applied";
            resources.extend(leaving.into_iter().map(|earlier| earlier.with(State::Waiting, PRUNE_PENDING, message)));
        }
        resources
    }

    async fn keep_applied(
        &self,
        resource: Resource,
        manifest: &Value,
        sentry: Option<Sentry>,
    ) -> (Resource, Option<Sentry>) {
        let sentry = match sentry {
            Some(sentry) if sentry.vouches_for(manifest) => Ok(sentry),
            relieved => self.apply(&resource, manifest, relieved.as_ref()).await,
        };
        match sentry {
            Ok(sentry) => {
                (Resource { uid: sentry.uid.clone(), ..resource }.with(State::Applied, "Applied", ""), Some(sentry))
            }
            Err((state, reason, message)) => (resource.with(state, reason, &message), None),
        }
    }

    async fn apply(
        &self,
        resource: &Resource,
        manifest: &Value,
        relieved: Option<&Sentry>,
    ) -> Result<Sentry, (State, &'static str, String)> {
        let not_served = || {
            let message =
                format!("the kind {} of {} is not served yet; install its CRD", resource.kind, resource.api_version);
            (State::Waiting, "KindNotServed", message)
        };
        let kind = discovery::kind_of(self.client, &resource.api_version, &resource.kind).await;
        let kind = kind.map_err(|error| (State::Waiting, "DiscoveryFailed", error.message))?.ok_or_else(not_served)?;
        let mut sent = manifest.clone();
        // An exported manifest carries these, and an apply would fail on them. The URL names the namespace.
        for assigned in ["uid", "resourceVersion", "managedFields", "creationTimestamp", "generation", "namespace"] {
            object::remove(&mut sent, &["metadata", assigned]);
        }
        match Api::new(self.account, &kind, Some(self.namespace)).apply(&sent, ACCOUNT).await {
            Ok(applied) => {
                let place = Place { client: self.sentry_client.clone(), kind, namespace: self.namespace.into() };
                Ok(Sentry::post(place, manifest, &applied, relieved))
            }
            Err(error) if error.is_not_found() => Err(not_served()),
            Err(error) => Err(match rbac::missing_right(&error, &kind, self.namespace, &rbac::VERBS.join(",")) {
                Some(fix) => (State::Failed, "Forbidden", fix),
                None => (State::Failed, "ApplyFailed", refusal::explain(&error)),
            }),
        }
    }
}
