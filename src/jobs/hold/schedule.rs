//! Whether a gated Pod may go, and if not, when to look again.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;

use super::excuses::Excuse;
use crate::base::text::listed;
use crate::cluster::Error;
use crate::model::needs::Need;
use crate::settings::hold::{OnMissing, Settings};

/// Of a need that is not met.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Unknown,
    Missing,
    /// A Job that has given up.
    Failed,
    Excused(Excuse),
}

#[derive(Debug, PartialEq)]
pub enum Step {
    Release { reason: &'static str, message: String },
    Wait { message: Option<String>, at_most: Option<Duration> },
}

impl Step {
    /// Looks again after `limit` at the latest.
    pub fn within(self, limit: Option<Duration>) -> Self {
        match self {
            Self::Wait { message, at_most } => Self::Wait { message, at_most: at_most.into_iter().chain(limit).min() },
            release => release,
        }
    }
}

pub fn next_step(settings: &Settings, unmet: &[(Need, Standing)], waited: Duration, soft_wait: Duration) -> Step {
    let awaited: Vec<&(Need, Standing)> =
        unmet.iter().filter(|(_, standing)| !matches!(standing, Standing::Excused(_))).collect();
    let names = |wanted: &dyn Fn(&Need, Standing) -> bool| {
        listed(awaited.iter().filter(|(need, standing)| wanted(need, *standing)).map(|(need, _)| need))
    };
    let release =
        |reason, why: String| Step::Release { reason, message: format!("Released after {}s: {why}", waited.as_secs()) };
    if settings.enabled != Some(true) || settings.on_missing == OnMissing::Warn {
        return release("disabled", "Hold is switched off for this Pod".into());
    }
    if awaited.is_empty() {
        let excuse = |(need, standing): &(Need, Standing)| match standing {
            Standing::Excused(excuse) => format!("; {}", excuse.explain(need)),
            _ => String::new(),
        };
        return release("met", format!("nothing is left to wait for{}", unmet.iter().map(excuse).collect::<String>()));
    }
    let mut failed = names(&|_, standing| standing == Standing::Failed);
    if !failed.is_empty() {
        failed = format!("; {failed} has failed, and must be created anew");
    }
    if settings.timeout.is_some_and(|timeout| waited >= timeout) {
        let without = names(&|_, _| true);
        return release("timeout", format!("holdfast.dev/hold-timeout has passed, without {without}{failed}"));
    }
    let soft = awaited.iter().filter(|(need, _)| need.is_soft()).count();
    if waited >= soft_wait && soft == awaited.len() {
        return release("soft-timeout", format!("it may well run without {}", names(&|_, _| true)));
    }

    let missing = names(&|need, standing| standing != Standing::Unknown && (!need.is_soft() || waited < soft_wait));
    let limit = if soft == awaited.len() { " (two minutes at most)" } else { "" };
    let problems: String = settings.problems.iter().map(|problem| format!("; ignoring an {problem}")).collect();
    let deadlines = settings.timeout.into_iter().chain((soft > 0).then_some(soft_wait));
    Step::Wait {
        message: (!missing.is_empty()).then(|| format!("Waiting for {missing}{limit}{failed}{problems}")),
        at_most: deadlines.filter(|deadline| *deadline > waited).map(|deadline| deadline.saturating_sub(waited)).min(),
    }
}

/// A panic would most likely come back at every attempt, and the Pod would stay gated for good.
pub async fn release_on_panic(judging: impl Future<Output = Result<Step, Error>>) -> Result<Step, Error> {
    AssertUnwindSafe(judging).catch_unwind().await.unwrap_or_else(|_| {
        let message = "Released: holdfast failed while judging this Pod. This is a bug: its log says where".into();
        Ok(Step::Release { reason: "error", message })
    })
}
