//! What follows a decision: saving a copy, the audit line and the Event.

use std::net::IpAddr;
use std::sync::Arc;

use super::way_on::{arguments, way_on};
use super::{DEADLINE, OPTIONAL_DEADLINE};
use crate::admission::Response;
use crate::base::text::listed;
use crate::cluster::events::{Event, Subject};
use crate::jobs::protect::Verdict;
use crate::model::audit::{Action, Record};
use crate::server::webhooks::Webhooks;
use crate::services::copies::{Cause, Errand, Failure, Outcome};

impl Webhooks {
    /// Runs the verdict's errand, and writes its records.
    pub async fn conclude(&self, mut verdict: Verdict, caller: IpAddr) -> Response {
        if let Some((errand, record)) = verdict.errand.take().map(|boxed| *boxed) {
            let errand = Arc::new(errand);
            let outcome = self.run(errand.clone(), record.dry_run, caller).await;
            if outcome.is_err() && !record.dry_run {
                self.metrics.copy_failed(&record.namespace);
            }
            verdict = after(verdict, &errand, outcome, record);
        }
        for record in verdict.records {
            self.audit.write(&record);
            if !record.dry_run {
                self.events.publish(event(record));
            }
        }
        verdict.response
    }

    async fn run(&self, errand: Arc<Errand>, dry_run: bool, caller: IpAddr) -> Result<Outcome, Failure> {
        let is_optional = matches!(*errand, Errand::Outdate(_));
        match &self.copies {
            None if is_optional => Ok(Outcome::Nothing),
            None => Err(Failure::NoCluster),
            Some(store) if store.can_skip(&errand, dry_run) => Ok(Outcome::Nothing),
            Some(store) => {
                let deadline = if is_optional { OPTIONAL_DEADLINE } else { DEADLINE };
                let store = store.clone();
                self.off_this_thread(deadline, async move { store.run(&errand, dry_run, caller).await }).await
            }
        }
    }
}

/// The verdict, once it is known how its errand went. `record` is about the same change.
fn after(verdict: Verdict, errand: &Errand, outcome: Result<Outcome, Failure>, record: Record) -> Verdict {
    match (errand, outcome) {
        (_, Ok(Outcome::Nothing)) => verdict,
        (Errand::Save(copy) | Errand::Refresh(copy), Ok(Outcome::Saved { fields, expires })) => {
            let how = match copy.cause {
                Cause::Deleted => format!("They come back when {} is created again", copy.target.reference()),
                Cause::Overwritten => format!("To undo this write, run holdfast restore {}", arguments(&copy.target)),
            };
            let warning = format!("saved a copy of {} until {}. {how}", listed(&fields), expires.strftime("%F"));
            verdict.with_warnings([warning]).with_record(Record { action: Action::Saved, fields, ..record })
        }
        (_, Ok(Outcome::Bypassed(header))) => {
            let (object, fields) = (header.target.reference(), listed(&header.fields));
            let warning = format!(
                "{object} was created again without its saved {fields}. To get that back, run holdfast restore {}",
                arguments(&header.target)
            );
            verdict.with_warnings([warning]).with_record(Record {
                action: Action::Deleted,
                fields: header.fields,
                ..record
            })
        }
        (Errand::Save(copy) | Errand::Refresh(copy), Err(failure)) => {
            let (object, fields, way_on) =
                (copy.target.reference(), listed(&copy.fields), way_on(&failure, &copy.target));
            let message = format!(
                "{object} has on-delete: keep, and a copy of {fields} cannot be saved: {failure}. {way_on}; or to go ahead \
                 without a copy, first set holdfast.dev/on-delete to allow"
            );
            let refusal = Verdict::from(Response::refuse(&message));
            refusal.with_record(Record { action: Action::Denied, fields: copy.fields.clone(), ..record })
        }
        // Switching `keep` off is the way out of a broken store, so it must not depend on the store.
        (Errand::Outdate(sighting), Err(failure)) if sighting.is_last => verdict.with_warnings([format!(
            "could not check for an older copy ({failure}). If there is one, run holdfast forget {}",
            arguments(&sighting.target)
        )]),
        (Errand::Outdate(_), _) => verdict,
    }
}

fn event(record: Record) -> Event {
    let Record { action, api_version, kind, namespace, name, uid, user, manager, fields, .. } = record;
    let (reason, what) = match action {
        Action::Kept => ("ValueKept", "Kept the stored value against a write"),
        Action::Denied => ("WriteDenied", "Refused a write"),
        Action::Warned => ("ValueOverwritten", "Let an overwrite through"),
        Action::Overridden => ("ValueOverridden", "Accepted an overwrite on purpose"),
        Action::Deleted => ("ValueDeleted", "Values were lost in a delete"),
        Action::Replaced => ("ValueReplaced", "Another author's value was replaced"),
        Action::Saved => ("ValueSaved", "Saved a copy before a delete or overwrite"),
        Action::Restored => ("ValueRestored", "Restored saved values in a create"),
    };
    let through = if manager.is_empty() { "" } else { " through " };
    let message =
        [what, " by ", &user, through, &manager, if fields.is_empty() { "" } else { ": " }, &listed(fields)].concat();
    Event {
        subject: Subject { api_version, kind, namespace, name, uid },
        is_warning: !matches!(action, Action::Kept | Action::Overridden | Action::Saved | Action::Restored),
        reason,
        message,
    }
}
