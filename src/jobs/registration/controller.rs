//! Keeps the webhooks and the statuses in step with the Protections. Every replica runs one, and there is no leader.
//!
//! The index only says that there is work, since it may lag. What is written comes from a fresh list, taken after the
//! configurations were read, and each write holds only if its configuration is still as read. So no replica can replace
//! webhooks with ones made from an older list.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use futures::future::{join_all, select_all, try_join_all};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::watch::Receiver;
use tokio::time::sleep;

use super::limits::select;
use super::probe;
use super::stage::Stage;
use super::status::{Verdict, is_custom};
use super::webhooks::{Callee, Webhooks};
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::backoff::Backoff;
use crate::cluster::discovery::Catalog;
use crate::cluster::watch::Watcher;
use crate::cluster::{Api, Error};
use crate::services::protections::{Protections, Stored};

/// Gathers a burst of changes, and bounds the rate of writes if some tool keeps undoing them.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(10));
/// Nothing tells us of a CRD that comes or goes.
const KINDS_CHECK: Duration = Duration::from_secs(120);
/// A probe reaches one API server. The others, and our other replicas, follow the same watches.
const SETTLING: Duration = Duration::from_millis(500);
const STATUS_WRITES_AT_ONCE: usize = 8;

pub struct Controller {
    pub watcher: Watcher,
    pub protections: Arc<Protections>,
    pub own_namespace: String,
}

/// The configurations at one moment. One that is absent is null.
struct Installed {
    protect: Value,
    stages: Vec<(Stage, Value)>,
}

/// What a list of Protections calls for.
struct Plan {
    webhooks: Vec<Webhooks>,
    /// For each Protection, once the webhooks are in use.
    verdicts: Vec<(Arc<Stored>, Verdict)>,
}

enum Obstacle {
    /// Someone else wrote first, and the watch will show what.
    Raced,
    Failed(String),
}

enum Next {
    OnChange,
    Soon,
}

impl Controller {
    pub async fn run(self) {
        let mut changes = self.protections.changes();
        // An install that may not read Protections may not read their configurations either.
        while self.protections.all().is_none() {
            let _ = changes.changed().await;
        }
        let configurations = [Kind::PROTECT_CONFIGURATION].into_iter().chain(Stage::ALL.map(Stage::configuration));
        let mut mirrors: Vec<_> = configurations.map(|(kind, name)| self.watcher.mirror(kind, None, name)).collect();
        let (mut retry, mut last_problem) = (RETRY, None);
        loop {
            changes.mark_unchanged();
            let outcome = match (Installed::read(&mut mirrors), self.protections.all()) {
                (Some(installed), Some(indexed)) => self.pass(&installed, indexed).await,
                _ => Ok(Next::OnChange),
            };
            let rest = match &outcome {
                Ok(Next::OnChange) => {
                    retry.reset();
                    KINDS_CHECK
                }
                Ok(Next::Soon) | Err(_) => retry.after_failure(),
            };
            let problem = outcome.err();
            if let Some(problem) = problem.as_ref().filter(|_| problem != last_problem) {
                tracing::warn!(problem, "cannot put the Protections in force; retrying");
            }
            last_problem = problem;
            tokio::select! {
                _ = changes.changed() => {}
                _ = select_all(mirrors.iter_mut().map(|mirror| Box::pin(mirror.changed()))) => {}
                () = sleep(rest) => {}
            }
            sleep(PAUSE).await;
        }
    }

    async fn pass(&self, installed: &Installed, indexed: Vec<Arc<Stored>>) -> Result<Next, String> {
        if indexed.is_empty() && installed.stages.iter().all(|(_, stored)| stored["webhooks"].items().is_empty()) {
            return Ok(Next::OnChange);
        }
        let Some(callee) = Callee::of(&installed.protect) else {
            let verdict = match installed.protect.is_null() {
                true => Verdict::not_installed(Kind::PROTECT_CONFIGURATION.1),
                false => Verdict::pending("holdfast's webhooks have no caBundle yet"),
            };
            let unenforced = indexed.into_iter().filter(|one| !one.is_left_out() && !installed.still_enforces(one));
            return self.report(unenforced.map(|one| (one, verdict.clone()))).await.map(|()| Next::OnChange);
        };
        // Kinds matter only to the status, so failing to learn them holds back no webhook.
        let served = self.served_kinds(&indexed).await;
        let plan_for = |all| self.plan(all, &callee, served.as_deref().unwrap_or_default());
        let plan = plan_for(indexed);
        if installed.missing().is_none() && plan.is_stored(installed) && plan.is_reported() {
            return Ok(plan.next());
        }

        let fresh = Stored::list(&self.watcher.clients.calls, None)
            .await
            .map_err(|error| format!("cannot list them: {error}"))?;
        if served.as_ref().is_ok_and(Vec::is_empty) && has_custom_kinds(&fresh) {
            return Ok(Next::Soon);
        }
        let plan = plan_for(fresh);
        let next = plan.next();
        let obstacle = match (self.enforce(&plan, installed).await, installed.missing()) {
            (Err(Obstacle::Raced), _) => return Ok(Next::Soon),
            (_, Some(configuration)) => Verdict::not_installed(configuration),
            (Err(Obstacle::Failed(problem)), None) => Verdict::pending(&problem),
            (Ok(()), None) => {
                served.map_err(|error| format!("cannot learn which kinds are served: {error}"))?;
                return self.report(plan.verdicts.into_iter()).await.map(|()| next);
            }
        };
        let verdicts = plan.verdicts.into_iter().filter_map(|(one, verdict)| match verdict.claims_force() {
            true => (!installed.still_enforces(&one)).then(|| (one, obstacle.clone())),
            false => Some((one, verdict)),
        });
        self.report(verdicts).await.and(Err(obstacle.message))
    }

    fn plan(&self, all: Vec<Arc<Stored>>, callee: &Callee, served: &[Kind]) -> Plan {
        let is_skipped = |one: &Stored| {
            one.protection.namespace == self.own_namespace || callee.reach.skips(&one.protection.namespace)
        };
        let selection = select(all.iter().filter(|one| !is_skipped(one)));
        let verdict = |one: &Stored| match selection.over_limit.get(&one.protection.uid) {
            Some(limit) => Verdict::over_limit(limit),
            None if is_skipped(one) => Verdict::excluded(&one.protection.namespace),
            None => Verdict::of(&one.protection, served, &callee.reach),
        };
        Plan {
            webhooks: Stage::ALL.map(|stage| Webhooks::of(stage, &selection.sections, callee)).into(),
            verdicts: all.iter().map(|one| (one.clone(), verdict(one))).collect(),
        }
    }

    /// Empty unless some entry names a custom kind.
    async fn served_kinds(&self, all: &[Arc<Stored>]) -> Result<Vec<Kind>, Error> {
        match has_custom_kinds(all) {
            true => Ok(Catalog::fetch(&self.watcher.clients.calls).await?.listable().cloned().collect()),
            false => Ok(Vec::new()),
        }
    }

    /// Stores the webhooks and, if a status is about to say so, waits until they are in use.
    async fn enforce(&self, plan: &Plan, installed: &Installed) -> Result<(), Obstacle> {
        let writes = installed
            .stages
            .iter()
            .zip(&plan.webhooks)
            .map(|((stage, stored), wanted)| self.store(*stage, stored, wanted));
        join_all(writes).await.into_iter().collect::<Result<(), _>>()?;
        if installed.missing().is_some() || plan.is_reported() {
            return Ok(());
        }
        let fingerprints = plan.webhooks.iter().filter_map(|webhooks| webhooks.fingerprint.as_deref());
        let probes = fingerprints
            .map(|fingerprint| probe::until_in_use(&self.watcher.clients.calls, &self.own_namespace, fingerprint));
        if let Err(problem) = try_join_all(probes).await {
            // Another replica may have stored newer webhooks, which answer to another fingerprint.
            return Err(if self.is_superseded(plan).await { Obstacle::Raced } else { Obstacle::Failed(problem) });
        }
        sleep(SETTLING).await;
        Ok(())
    }

    async fn is_superseded(&self, plan: &Plan) -> bool {
        for (stage, wanted) in Stage::ALL.into_iter().zip(&plan.webhooks) {
            let (kind, name) = stage.configuration();
            if let Ok(Some(stored)) = Api::new(&self.watcher.clients.calls, &kind, None).get(name).await
                && !wanted.are_in(&stored)
            {
                return true;
            }
        }
        false
    }

    async fn store(&self, stage: Stage, stored: &Value, wanted: &Webhooks) -> Result<(), Obstacle> {
        if stored.is_null() || wanted.are_in(stored) {
            return Ok(());
        }
        let (kind, name) = stage.configuration();
        let operations = json!([
            {"op": "add", "path": "/webhooks", "value": wanted.list},
            {"op": "replace", "path": "/metadata/resourceVersion", "value": stored.resource_version()},
        ]);
        match Api::new(&self.watcher.clients.calls, &kind, None).json_patch(name, operations).await {
            Ok(()) => tracing::info!(kind = %kind.name, name, "updated the webhooks of the Protections"),
            Err(error) if error.is_conflict() || error.is_not_found() => return Err(Obstacle::Raced),
            // The API server would quote the whole expression, with other namespaces' names in it.
            Err(error) if error.code == 422 => {
                return Err(Obstacle::Failed(format!("the API server finds {name} invalid")));
            }
            Err(error) => return Err(Obstacle::Failed(format!("cannot update {name}: {error}"))),
        }
        Ok(())
    }

    async fn report(&self, verdicts: impl Iterator<Item = (Arc<Stored>, Verdict)>) -> Result<(), String> {
        let (now, mut writes) = (Timestamp::now(), Vec::new());
        for (one, verdict) in verdicts {
            let Some(status) = verdict.update(&one, now) else { continue };
            let api = Api::new(&self.watcher.clients.calls, &Kind::PROTECTION, Some(&one.protection.namespace));
            let patch = json!({"metadata": {"resourceVersion": one.resource_version}, "status": status});
            writes.push(async move { api.merge_status(&one.protection.name, &patch).await.err() });
        }
        let errors: Vec<Option<Error>> =
            futures::stream::iter(writes).buffer_unordered(STATUS_WRITES_AT_ONCE).collect().await;
        match errors.into_iter().flatten().find(|error| !error.is_conflict() && !error.is_not_found()) {
            Some(error) => Err(format!("cannot write a status: {error}")),
            None => Ok(()),
        }
    }
}

impl Installed {
    /// `None` until all are known. The first mirror is Protect's.
    fn read(mirrors: &mut [Receiver<Option<Value>>]) -> Option<Self> {
        let all: Vec<Option<Value>> = mirrors.iter_mut().map(|mirror| mirror.borrow_and_update().clone()).collect();
        let mut all = all.into_iter().collect::<Option<Vec<Value>>>()?.into_iter();
        Some(Self { protect: all.next()?, stages: Stage::ALL.into_iter().zip(all).collect() })
    }

    fn missing(&self) -> Option<&'static str> {
        self.stages.iter().find(|(_, stored)| stored.is_null()).map(|(stage, _)| stage.configuration().1)
    }

    /// Whether a Protection that is Ready can stay so while newer webhooks cannot be put in use.
    fn still_enforces(&self, one: &Stored) -> bool {
        let has_webhooks = |(stage, stored): &(Stage, Value)| {
            let is_needed = one.protection.entries.iter().any(|entry| stage.failure(entry).is_some());
            !stored.is_null() && (!is_needed || !stored["webhooks"].items().is_empty())
        };
        one.is_observed() && one.ready()["status"] == "True" && self.stages.iter().all(has_webhooks)
    }
}

impl Plan {
    fn is_stored(&self, installed: &Installed) -> bool {
        installed.stages.iter().zip(&self.webhooks).all(|((_, stored), wanted)| wanted.are_in(stored))
    }

    fn is_reported(&self) -> bool {
        self.verdicts.iter().all(|(one, verdict)| verdict.update(one, Timestamp::UNIX_EPOCH).is_none())
    }

    fn next(&self) -> Next {
        if self.verdicts.iter().any(|(_, verdict)| verdict.awaits_kinds()) { Next::Soon } else { Next::OnChange }
    }
}

fn has_custom_kinds(all: &[Arc<Stored>]) -> bool {
    all.iter().flat_map(|one| &one.protection.entries).any(is_custom)
}
