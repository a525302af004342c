//! The validating webhook: judges deletes, and is the backstop against mutators that run after ours.

use super::apply;
use super::decide::{FieldPlan, Plan, Ruling};
use super::input::{Change, Context, Kind, Role, Webhook, Writer};
use super::ledger::Ledger;
use super::report::{Verdict, messages};
use crate::admission::{Response, Review};
use crate::base::json::Document;
use crate::settings::keys;
use crate::settings::protect::{Mode, OnDelete};

pub fn validate(review: Review<Document>, context: Context<'_>) -> Verdict {
    let change = match Change::read(review, context, Webhook::Validating) {
        Ok(change) => change,
        Err(answer) => return (*answer).into(),
    };
    let (is_off, deletes) = (change.policy.settings.mode == Mode::Disabled, change.kind == Kind::Delete);
    if is_off || change.creates() {
        return Verdict::from(Response::allow()).with_errand(&change, apply::sighting(&change).filter(|_| deletes));
    }
    let Some((history, fields)) = change.history() else {
        return if deletes { messages::too_many_fields(&change) } else { Response::allow().into() };
    };
    let writer = Writer::of(&change, &history);
    if !deletes && !is_surely_restricted(&change, &writer) {
        return Response::allow().into();
    }
    let plan = Plan::make(&change, &history, &writer, fields);
    if deletes { judge_delete(&plan) } else { judge_final_object(&plan) }
}

fn judge_delete(plan: &Plan<'_>) -> Verdict {
    if plan.change.policy.on_delete() == OnDelete::Deny {
        return messages::denied_delete(plan.change, &plan.ruled(Ruling::Denied));
    }
    messages::tell_rulings(Response::allow().into(), plan)
        .with_warnings(messages::unlabelled_manifest(plan))
        .with_errand(plan.change, apply::errand(plan))
}

/// The mutator has erased the traces of a manager that the client did not name, so only sure cases are judged again.
fn is_surely_restricted(change: &Change<'_>, writer: &Writer) -> bool {
    let settings = &change.policy.settings;
    settings.mode == Mode::WriteOnce
        || (writer.role == Role::Deployer && (change.names_its_manager || settings.writers.is_some()))
}

fn judge_final_object(plan: &Plan<'_>) -> Verdict {
    let (change, mode) = (plan.change, plan.change.policy.settings.mode);
    let new_ledger = keys::get(&change.incoming, keys::LEDGER).and_then(Ledger::parse);
    // The mutator saw more of the writer than we do, and may have found that it renews its own fill.
    let is_credited_to_the_writer = |name: &str| {
        let filler =
            new_ledger.as_ref().and_then(|ledger| ledger.filler(name).or_else(|| ledger.wildcard_filler(name)));
        mode != Mode::WriteOnce && filler.is_some_and(|filler| !filler.as_deployer && filler.is(&plan.writer.identity))
    };
    // With no manager, a fill read from managedFields may be this deployer's own earlier value.
    let is_sure = |planned: &FieldPlan<'_>| {
        change.names_its_manager
            || plan.history.recorded_filler(&planned.field).is_some()
            || (mode != Mode::Filled && !change.policy.raises_revision)
    };
    let changed: Vec<&FieldPlan<'_>> = (plan.fields.iter())
        .filter(|planned| matches!(planned.ruling, Ruling::Kept | Ruling::Denied))
        .filter(|planned| is_sure(planned) && !is_credited_to_the_writer(&planned.field.name))
        .collect();
    if changed.is_empty() { Response::allow().into() } else { messages::changed_later(plan, &changed) }
}
