//! The mutating webhook: puts stored values back, and keeps the ledger and `managedFields` true.

use super::apply;
use super::decide::{Plan, Ruling};
use super::input::{Change, Context, Kind, Source, Webhook, Writer};
use super::report::{Verdict, messages};
use crate::admission::{Response, Review};
use crate::base::json::Document;
use crate::fields::Draft;
use crate::settings::protect::Mode;
use crate::settings::{self, keys};

pub fn mutate(review: Review<Document>, context: Context<'_>) -> Verdict {
    let change = match Change::read(review, context, Webhook::Mutating) {
        Ok(change) if change.kind != Kind::Delete => change,
        Ok(_) => return Response::allow().into(),
        Err(answer) => return (*answer).into(),
    };
    let stored_problems = match settings::vet(&change.policy.settings.problems, &change.incoming, &change.stored) {
        Ok(warnings) => warnings,
        Err(problems) => return Response::refuse(&format!("{problems}. Correct the setting and apply again")).into(),
    };
    let Some((history, fields)) = change.history() else { return unjudged(&change) };
    let writer = Writer::of(&change, &history);
    let plan = Plan::make(&change, &history, &writer, fields);

    let denied = plan.ruled(Ruling::Denied);
    if !denied.is_empty() {
        return messages::denied_overwrite(&plan, &denied);
    }
    match apply::patch(&plan) {
        Err(rejection) => messages::rejected(&change, rejection),
        Ok(patch) => {
            let verdict = Verdict::from(Response::allow().with_patch(patch)).with_warnings(stored_problems);
            messages::tell_rulings(verdict, &plan)
                .with_warnings(messages::remarks(&plan))
                .with_errand(&change, apply::errand(&plan))
        }
    }
}

/// The fields are too many to judge. Switching protection off has to work all the same.
fn unjudged(change: &Change<'_>) -> Verdict {
    if change.policy.settings.mode != Mode::Disabled {
        return messages::too_many_fields(change);
    }
    let mut result = Draft::of(&change.incoming);
    result.set_key(
        keys::LEDGER,
        keys::get(&change.stored, keys::LEDGER).filter(|_| change.policy.source != Source::Ending),
    );
    Verdict::from(Response::allow().with_patch(result.patch())).with_errand(change, apply::sighting(change))
}
