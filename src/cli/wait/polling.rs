//! Asks about objects until they are ready, and says what kept those that are not.

use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use jiff::Timestamp;
use kube::Client;
use serde::Serialize;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};

use super::board::Board;
use super::{GRACE, POLL};
use crate::base::object::Object;
use crate::base::text::counted;
use crate::cli::output::{self, Output};
use crate::cluster::Error;
use crate::jobs::reload::{self, ReloadStatus};
use crate::jobs::rollout::{Progress, Target, blockers, probe};

/// How long Reload gets to notice a change that was made just before the wait began.
const NOTICE: Duration = Duration::from_secs(2);
const PARALLEL_PROBES: usize = 8;
const SHOWN_BLOCKERS: usize = 10;

#[derive(Serialize)]
pub struct Waited {
    kind: String,
    namespace: String,
    name: String,
    /// `Current`, `InProgress` or `Failed`.
    status: &'static str,
    message: String,
    blockers: Vec<String>,
}

impl Waited {
    pub fn is_current(&self) -> bool {
        self.status == "Current"
    }
}

/// Returns when every target is current, one has failed, or the deadline has passed.
pub async fn wait(
    client: &Client,
    mut targets: Vec<Target>,
    deadline: Instant,
    output: &Output,
) -> Result<Vec<Waited>> {
    let mut board = Board::new(targets.iter().map(Target::reference).collect(), output.is_json());
    let noticed = Instant::now() + NOTICE;
    let mut states = vec![Progress::Pending("not checked yet".into()); targets.len()];
    loop {
        let pending = targets.iter_mut().zip(&mut states).filter(|(_, state)| **state != Progress::Current);
        let probes = futures::stream::iter(pending).map(async |(target, state)| {
            *state = match check(client, target, noticed).await {
                Err(error) if matches!(error.code, 400 | 401 | 403) => return Some(error),
                // An API server that restarts mid-rollout is no reason to give up.
                outcome => outcome.unwrap_or_else(|error| Progress::Pending(error.message)),
            };
            None
        });
        let round = probes.buffer_unordered(PARALLEL_PROBES).collect::<Vec<Option<Error>>>();
        if let Some(error) = timeout_at(deadline + GRACE, round).await.into_iter().flatten().flatten().next() {
            return Err(error.into());
        }
        board.show(&states);
        let is_over = states.iter().all(|state| *state == Progress::Current)
            || states.iter().any(|state| matches!(state, Progress::Failed(_)));
        if is_over || Instant::now() >= deadline {
            break;
        }
        sleep(POLL).await;
    }
    board.finish();
    let has_failure = states.iter().any(|state| matches!(state, Progress::Failed(_)));
    let waited: Vec<Waited> = futures::stream::iter(targets.into_iter().zip(states))
        .map(|(target, state)| conclude(client, target, state))
        .buffered(PARALLEL_PROBES)
        .collect()
        .await;
    explain(&waited, has_failure);
    Ok(waited)
}

/// A workload whose reload is due is not done, however ready its Pods are.
async fn check(client: &Client, target: &mut Target, noticed: Instant) -> Result<Progress, Error> {
    loop {
        let is_early = Instant::now() < noticed;
        let (progress, object) = probe(client, target).await?;
        if !reload::is_tracked(&object) {
            return Ok(progress);
        }
        let events = reload::events_about(client, Some(object.namespace()), Some(&object)).await;
        match (ReloadStatus::of(&object, &events, Timestamp::now()), progress) {
            // The reload may well be the cure for a failed rollout.
            (Some(standing), progress) if standing.obstacle.is_none() || !matches!(progress, Progress::Failed(_)) => {
                return Ok(Progress::Pending(standing.to_string()));
            }
            (_, Progress::Current | Progress::Failed(_)) if is_early => sleep_until(noticed).await,
            (_, progress) => return Ok(progress),
        }
    }
}

async fn conclude(client: &Client, target: Target, state: Progress) -> Waited {
    let blockers = match state {
        Progress::Current => Vec::new(),
        _ => timeout(GRACE, blockers(client, &target)).await.ok().and_then(Result::ok).unwrap_or_default(),
    };
    let (status, message) = match state {
        Progress::Current => ("Current", String::new()),
        Progress::Pending(why) => ("InProgress", why),
        Progress::Failed(why) => ("Failed", why),
    };
    Waited { kind: target.kind, namespace: target.namespace, name: target.name, status, message, blockers }
}

fn explain(waited: &[Waited], has_failure: bool) {
    let unfinished: Vec<&Waited> = waited.iter().filter(|one| !one.is_current()).collect();
    if !unfinished.is_empty() {
        output::note(&format!(
            "{}: {} not ready",
            if has_failure { "failed" } else { "timed out" },
            counted(unfinished.len(), "object")
        ));
    }
    for one in unfinished {
        output::note(&format!("  {}/{}: {}", one.kind.to_lowercase(), one.name, one.message));
        one.blockers.iter().take(SHOWN_BLOCKERS).for_each(|blocker| output::note(&format!("    {blocker}")));
        if one.blockers.len() > SHOWN_BLOCKERS {
            output::note(&format!("    and {} more", one.blockers.len() - SHOWN_BLOCKERS));
        }
    }
}
