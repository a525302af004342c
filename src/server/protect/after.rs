//! What follows a decision: its task for the store of copies, the audit line and the Event.

use std::net::IpAddr;
use std::sync::Arc;

use super::event::event;
use super::remedy::remedy;
use super::{DEADLINE, OPTIONAL_DEADLINE};
use crate::admission::Response;
use crate::base::text::listed;
use crate::jobs::protect::{CopyTask, Demand, Pending, Verdict};
use crate::model::audit::{Action, Record};
use crate::model::copy::{Cause, Copy, Header, LiveObject};
use crate::server::Webhooks;
use crate::services::copies::{Failure, Saved};

impl Webhooks {
    /// Runs the verdict's task, and writes its records.
    pub async fn conclude(&self, mut verdict: Verdict, caller: IpAddr) -> Response {
        if let Some(Pending { task, record, setting }) = verdict.pending.take().map(|pending| *pending) {
            verdict = match task {
                CopyTask::Note(live) => self.note(verdict, live, record, caller).await,
                CopyTask::Confirm(deleted, demand) => self.confirm(verdict, deleted, demand, &setting, caller).await,
                CopyTask::Save(copy, live, demand) => {
                    let copy: Arc<Copy> = copy.into();
                    match self.save(copy.clone(), live, record.dry_run, caller).await {
                        Ok(None) => verdict,
                        Ok(Some(saved)) => self.tell_saved(verdict, &copy, saved, record),
                        Err(failure) => self.tell_unsaved(verdict, &copy, &failure, demand, &setting, record),
                    }
                }
            };
        }
        if let (Some(note), Some(notes)) = (verdict.member.take(), &self.set_notes) {
            let noted = tokio::time::timeout(super::SET_DEADLINE, notes.write(&note.member, note.authorities)).await;
            if !noted.is_ok_and(|noted| noted.is_ok() || noted.is_err_and(|error| error.is_forbidden())) {
                tracing::warn!("could not note the authority of a certificate; its next write tries again");
            }
        }
        for record in verdict.records {
            self.audit.write(&record);
            if !record.dry_run {
                self.events.publish(event(record));
            }
        }
        verdict.response
    }

    async fn save(
        &self,
        copy: Arc<Copy>,
        live: LiveObject,
        dry_run: bool,
        caller: IpAddr,
    ) -> Result<Option<Saved>, Failure> {
        let store = self.copies.clone().ok_or(Failure::NoCluster)?;
        let saving = async move { store.save(&copy, &live, dry_run, caller).await };
        let saved = self.off_this_thread(DEADLINE, saving).await?;
        if let Some(saved) = saved.as_ref().filter(|saved| saved.header.returns && !dry_run) {
            self.expect_return(&saved.header).await;
        }
        Ok(saved)
    }

    /// The next CREATE of this name has to reach us, with or without a label.
    async fn expect_return(&self, header: &Header) {
        if let Some(registrar) = self.registrar.clone() {
            let target = header.target.clone();
            // It goes on if the API server stops waiting for us.
            let _ = self.background.spawn(async move { registrar.expect_return(&target).await }).await;
        }
    }

    fn tell_saved(&self, verdict: Verdict, copy: &Copy, saved: Saved, record: Record) -> Verdict {
        let (fields, object, arguments) = (listed(&copy.fields), copy.target.reference(), copy.target.arguments());
        if record.dry_run {
            return verdict.with_warnings([format!("without the dry run, this would save a copy of {fields}")]);
        }
        let forget = format!("To start afresh, run holdfast forget {arguments}");
        let how = match (copy.cause, &copy.circumstances.only_to) {
            (Cause::Overwritten, _) => format!("To undo this write, run holdfast restore {arguments}"),
            (Cause::Deleted, None) => format!("They come back when {object} is created again. {forget}"),
            (Cause::Deleted, Some(_)) => {
                format!("They come back if you yourself create {object} again, or with holdfast restore. {forget}")
            }
        };
        let warning = format!("saved a copy of {fields} until {}. {how}", saved.header.expires.strftime("%F"));
        self.tell_missed(verdict, saved.missed, &record)
            .with_warnings([warning])
            .with_record(Record { fields: copy.fields.clone(), ..record })
    }

    fn tell_unsaved(
        &self,
        verdict: Verdict,
        copy: &Copy,
        failure: &Failure,
        demand: Demand,
        setting: &str,
        record: Record,
    ) -> Verdict {
        if !record.dry_run {
            self.metrics.copy_failed(&record.namespace);
        }
        let (object, fields) = (copy.target.reference(), copy.fields.clone());
        let problem = format!("a copy of {} cannot be saved: {failure}", listed(&fields));
        let remedy = remedy(failure, &copy.target);
        if refuses(demand, failure) {
            let message = format!(
                "{object} would lose values, and {problem}. {remedy}; or to go ahead without a copy, first set {setting} to allow"
            );
            return Verdict::from(Response::refuse(&message)).with_record(Record {
                action: Action::Denied,
                fields,
                ..record
            });
        }
        let verdict = verdict.with_warnings([format!("{problem}. {remedy}")]);
        match demand {
            Demand::WherePossible => verdict.with_record(Record { action: Action::Deleted, fields, ..record }),
            Demand::Strict | Demand::None => verdict,
        }
    }

    /// As after most reviews. Those then wait for nothing, and need no part of the memory budget.
    pub(super) fn has_nothing_to_note(&self, Pending { task, record, .. }: &Pending) -> bool {
        let CopyTask::Note(live) = task else { return false };
        record.dry_run || self.copies.as_ref().is_none_or(|store| store.knows(live))
    }

    async fn note(&self, verdict: Verdict, live: LiveObject, record: Record, caller: IpAddr) -> Verdict {
        let Some(store) = self.copies.clone() else { return verdict };
        let (target, is_last) = (live.target.clone(), live.seen == crate::model::copy::Seen::ForTheLastTime);
        match self.off_this_thread(OPTIONAL_DEADLINE, async move { store.note(&live, caller).await }).await {
            Ok(missed) => self.tell_missed(verdict, missed, &record),
            // `allow` is the way out of a broken store, so it must not depend on the store.
            Err(failure) => verdict.with_warnings(is_last.then(|| {
                let arguments = target.arguments();
                format!(
                    "could not check for an older copy ({failure}). If there is one, run holdfast forget {arguments}"
                )
            })),
        }
    }

    fn tell_missed(&self, verdict: Verdict, missed: Option<Header>, record: &Record) -> Verdict {
        let Some(Header { target, fields, .. }) = missed else { return verdict };
        self.metrics.note_incident(Action::Deleted.name(), &target.namespace);
        let (object, arguments) = (target.reference(), target.arguments());
        let warning = format!(
            "{object} was created again without its saved {}. To get that back, run holdfast restore {arguments}",
            listed(&fields)
        );
        verdict.with_warnings([warning]).with_record(Record { action: Action::Deleted, fields, ..record.clone() })
    }

    /// Anyone may have sent this review, so nothing is recorded, and a refusal does not say what the store holds.
    async fn confirm(
        &self,
        verdict: Verdict,
        deleted: LiveObject,
        demand: Demand,
        setting: &str,
        caller: IpAddr,
    ) -> Verdict {
        let object = deleted.target.reference();
        let found = match self.copies.clone() {
            Some(store) => self.off_this_thread(DEADLINE, async move { store.covers(&deleted, caller).await }).await,
            None => Err(Failure::NoCluster),
        };
        if found.unwrap_or_else(|failure| !refuses(demand, &failure)) {
            return verdict;
        }
        let message = format!(
            "deleting {object} would lose values, and holdfast's mutating webhook has saved no copy of them. Try again. If \
             it goes on, run holdfast status; or to go ahead without a copy, first set {setting} to allow"
        );
        Response::refuse(&message).into()
    }
}

fn refuses(demand: Demand, failure: &Failure) -> bool {
    match demand {
        Demand::Strict => true,
        Demand::WherePossible => !failure.rules_copies_out(),
        Demand::None => false,
    }
}
