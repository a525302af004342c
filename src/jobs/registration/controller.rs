//! Keeps holdfast's own configurations, and the statuses of the Protections. Every replica runs one, and there is no leader.
//!
//! The watches only say that there is work, since they may lag. What is written comes from fresh reads, and each write
//! holds only if its configuration is still as read. So no replica can replace webhooks with ones made from older input.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::callee::Callee;
use super::expected::Expected;
use super::plan::WebhookPlan;
use super::returning::{self, Returning};
use super::status::{self, Readiness, has_custom_kinds};
use super::store::{Obstacle, Wanted};
use super::{Registrar, hand_over, probe, rotation};
use crate::base::json::Value;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::discovery::Catalog;
use crate::cluster::{Error, doubling};
use crate::services::configurations::{Configuration, Installed};
use crate::services::copies::Store;
use crate::services::install;
use crate::services::protections::Stored;
use crate::services::secret_path::{HandOver, IN_FORCE, Tokens};

/// Gathers a burst of changes, and bounds the rate of writes if some tool keeps undoing them.
const PAUSE: Duration = Duration::from_millis(100);
const RETRY: ExponentialBuilder = doubling(Duration::from_millis(250), Duration::from_secs(5));
/// Nothing tells us of a CRD that comes or goes, or of a token that is due.
const LOOK_AGAIN: Duration = Duration::from_secs(120);
const COPIES_CHECK: Duration = Duration::from_secs(600);
/// A probe reaches one API server. The others, and our other replicas, follow the same watches.
const SETTLING: Duration = Duration::from_millis(500);

pub struct Controller {
    pub registrar: Arc<Registrar>,
    pub copies: Arc<Store>,
    pub path_lifetime: Duration,
    /// How much longer than `SETTLING` the public routes go on working. Too short, and a write could pass unjudged.
    pub hand_over_delay: Duration,
}

/// What a pass has to do beyond what the cluster shows.
struct Chores {
    copies_due: Instant,
    has_emptied_retired: bool,
}

/// What one reading of the cluster calls for.
struct Goal {
    callee: Callee,
    tokens: Tokens,
    wanted: Vec<Wanted>,
    /// For each Protection, once the webhooks are in use.
    statuses: Vec<(Arc<Stored>, Readiness)>,
    expects_protections: bool,
}

enum Next {
    OnChange,
    Soon,
}

impl Controller {
    pub async fn run(self) {
        let (mut changes, mut mirrors) = (self.registrar.protections.changes(), self.registrar.mirrors.clone());
        let mut chores = Chores { copies_due: Instant::now(), has_emptied_retired: false };
        let (mut pauses, mut has_failed, mut logged) = (RETRY.build(), false, None);
        loop {
            changes.mark_unchanged();
            let outcome = match mirrors.latest() {
                Some(seen) => self.pass(&seen, &mut chores).await,
                None => Ok(Next::OnChange),
            };
            let rest = match &outcome {
                Ok(Next::OnChange) => {
                    pauses = RETRY.build();
                    LOOK_AGAIN
                }
                Ok(Next::Soon) | Err(_) => pauses.next().unwrap_or_default(),
            };
            let problem = outcome.err();
            // One failure is no news: a new install cannot be called until its first replica is ready.
            if has_failed && problem != logged {
                problem.iter().for_each(|problem| tracing::warn!(problem, "cannot register the webhooks; retrying"));
                logged.clone_from(&problem);
            }
            has_failed = problem.is_some();
            self.registrar.has_tried.fetch_or(has_failed, Ordering::Relaxed);
            tokio::select! {
                _ = changes.changed() => {}
                () = mirrors.changed() => {}
                () = sleep(rest.min(self.path_lifetime / 4)) => {}
            }
            sleep(PAUSE).await;
        }
    }

    async fn pass(&self, seen: &Installed, chores: &mut Chores) -> Result<Next, String> {
        let Registrar { client, protections, .. } = &*self.registrar;
        let copies_are_due = chores.copies_due <= Instant::now();
        if let Some(indexed) = protections.all().filter(|_| chores.has_emptied_retired && !copies_are_due)
            && let Ok(served) = self.served_kinds(&indexed).await
            && let Some(goal) = self.goal(seen, &indexed, &served, None)
            && goal.is_met(seen)
        {
            return Ok(goal.next());
        }

        let installed = Installed::fetch(client).await.map_err(|error| format!("cannot read them: {error}"))?;
        if self.must_wait_for_older_replicas(&installed).await? {
            return Ok(Next::Soon);
        }
        let all = Stored::list(client, None).await.map_err(|error| format!("cannot list the Protections: {error}"))?;
        // Kinds matter only to a status, so failing to learn them holds back no webhook.
        let served = self.served_kinds(&all).await;
        let needs_copies = copies_are_due || installed[Configuration::RETURNING]["webhooks"].items().is_empty();
        let waiting = if needs_copies { self.waiting_copies().await } else { None };
        let Some(goal) = self.goal(&installed, &all, served.as_deref().unwrap_or_default(), waiting.as_ref()) else {
            return status::report_uncalled(client, &installed, all).await.map(|()| Next::OnChange);
        };

        match self.enforce(&goal, &installed).await {
            Ok(()) => {}
            Err(Obstacle::Raced) => return Ok(Next::Soon),
            Err(Obstacle::Failed(problem)) => {
                return status::report_pending(client, &installed, goal.statuses, &problem).await.and(Err(problem));
            }
        }
        if needs_copies {
            chores.copies_due = Instant::now() + if waiting.is_some() { COPIES_CHECK } else { COPIES_CHECK / 10 };
        }
        self.registrar.has_tried.store(true, Ordering::Relaxed);
        served.map_err(|error| format!("cannot learn which kinds are served: {error}"))?;
        let next = goal.next();
        status::report(client, goal.statuses).await?;
        if !chores.has_emptied_retired {
            hand_over::empty_retired(client).await.map_err(|error| format!("cannot remove older ones: {error}"))?;
            chores.has_emptied_retired = true;
        }
        Ok(next)
    }

    /// `None` unless the API server can call holdfast. `waiting` is given if the copies were listed.
    fn goal(
        &self,
        installed: &Installed,
        all: &[Arc<Stored>],
        served: &[Kind],
        waiting: Option<&BTreeSet<String>>,
    ) -> Option<Goal> {
        let now = Timestamp::now();
        let callee = Callee::of(&installed[Configuration::PROTECT])?;
        let tokens = rotation::tokens(installed, self.registrar.path.tokens(), self.path_lifetime, now)?;
        let mut expected = Expected::all_in(&installed[Configuration::NAMED]);
        expected.retain(|one| one.is_outstanding(all, now));
        let mut returning = Returning::in_configuration(&installed[Configuration::RETURNING]);
        if let Some(waiting) = waiting {
            returning.align(waiting, now);
        }
        let plan = WebhookPlan::new(&callee, &tokens, &self.registrar.own_namespace, all);
        let (wanted, statuses) = (plan.all(installed, &expected, &returning), plan.statuses(served));
        Some(Goal { callee, tokens, wanted, statuses, expects_protections: !expected.is_empty() })
    }

    /// Stores the webhooks and, if anything is about to say so, waits until they are in use.
    async fn enforce(&self, goal: &Goal, installed: &Installed) -> Result<(), Obstacle> {
        let Registrar { client, own_namespace, path, .. } = &*self.registrar;
        let mut stored = Vec::<Value>::new();
        for wanted in &goal.wanted {
            let written = wanted.store(client, &installed[wanted.configuration], &goal.callee, &goal.tokens).await?;
            if wanted.configuration == Configuration::LABELLED {
                path.learn(&written);
            }
            stored.push(written);
        }
        if is_in_force(installed) && goal.is_reported() && self.registrar.has_tried() {
            return Ok(());
        }
        let probes = stored.iter().map(|one| probe::until_in_use(client, own_namespace, one));
        try_join_all(probes).await.map_err(Obstacle::Failed)?;
        sleep(SETTLING).await;
        if !is_in_force(installed) {
            sleep(self.hand_over_delay).await;
            let problem =
                |error: Error| format!("cannot close the public routes: {}", goal.tokens.hidden_in(&error.message));
            path.learn(&hand_over::finish(client).await.map_err(problem).map_err(Obstacle::Failed)?);
        }
        Ok(())
    }

    async fn must_wait_for_older_replicas(&self, installed: &Installed) -> Result<bool, String> {
        let Registrar { client, own_namespace, path, .. } = &*self.registrar;
        if path.hand_over() == HandOver::Done || !installed[Configuration::LABELLED].is_null() {
            return Ok(false);
        }
        let pods = install::replicas(client, own_namespace).await;
        let pods = pods.map_err(|error| format!("cannot list holdfast's Pods: {error}"))?;
        Ok(hand_over::is_rolling(&pods, Timestamp::now()))
    }

    /// Empty unless some entry names a custom kind.
    async fn served_kinds(&self, all: &[Arc<Stored>]) -> Result<Vec<Kind>, Error> {
        match has_custom_kinds(all) {
            true => Ok(Catalog::fetch(&self.registrar.client).await?.listable().cloned().collect()),
            false => Ok(Vec::new()),
        }
    }

    /// `None` if they cannot be listed, as in an install without the rights for copies.
    async fn waiting_copies(&self) -> Option<BTreeSet<String>> {
        Some(self.copies.waiting().await.ok()?.iter().map(|header| returning::subject(&header.target)).collect())
    }
}

impl Goal {
    fn is_met(&self, installed: &Installed) -> bool {
        let is_stored = |wanted: &Wanted| wanted.is_in(&installed[wanted.configuration], &self.callee);
        is_in_force(installed) && self.wanted.iter().all(is_stored) && self.is_reported()
    }

    fn is_reported(&self) -> bool {
        self.statuses.iter().all(|(one, readiness)| readiness.update(one, Timestamp::UNIX_EPOCH).is_none())
    }

    fn next(&self) -> Next {
        let awaits_kinds = self.statuses.iter().any(|(_, readiness)| readiness.awaits_kinds());
        if awaits_kinds || self.expects_protections { Next::Soon } else { Next::OnChange }
    }
}

fn is_in_force(installed: &Installed) -> bool {
    installed[Configuration::LABELLED].annotation(IN_FORCE).is_some()
}
