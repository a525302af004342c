//! What a plan asks of the store of copies.

use serde_json::{Value, json};

use super::credits::ledger_of_copy;
use crate::base::object::{self, Object, is_empty};
use crate::fields::{Field, Step};
use crate::jobs::protect::decide::{FieldPlan, Plan, Ruling, TLS_KEYS};
use crate::jobs::protect::input::{Change, Kind, Role};
use crate::services::copies::{Cause, Copy, Errand, Sighting, Target};
use crate::settings::keys;
use crate::settings::protect::{Mode, OnDelete, Settings};

pub fn errand(plan: &Plan<'_>) -> Option<Errand> {
    let change = plan.change;
    let only = |wanted: &dyn Fn(&FieldPlan<'_>) -> bool| {
        Some(plan.fields.iter().filter(|planned| wanted(planned)).collect::<Vec<_>>())
            .filter(|fields| !fields.is_empty())
    };
    let errand = match change.kind {
        Kind::Delete => only(&|planned| planned.ruling == Ruling::Saved)
            .map(|saved| Errand::Save(copy(plan, &saved, Cause::Deleted))),
        // Values may change while finalizers hold the object, so its last write saves them again.
        Kind::Update if change.stored.is_being_deleted() => {
            let is_last = change.incoming["metadata"]["finalizers"].items().is_empty() && keeps(change);
            only(&|planned| is_last && planned.is_guarded)
                .map(|saved| Errand::Refresh(copy(plan, &saved, Cause::Deleted)))
        }
        // The write that sets `disabled` is an override too.
        Kind::Update
            if change.policy.settings.on_delete == OnDelete::Keep && (keeps(change) || kept_before(change)) =>
        {
            only(&|planned| is_taken_away(plan, planned))
                .map(|taken| Errand::Save(copy(plan, &taken, Cause::Overwritten)))
        }
        _ => None,
    };
    errand.or_else(|| sighting(change))
}

/// Tells the store that this object exists, where that may outdate a copy.
pub fn sighting(change: &Change<'_>) -> Option<Errand> {
    let is_last = match change.kind {
        // An object without the setting may have taken the place of one with it.
        Kind::Delete => true,
        Kind::Update if keeps(change) => false,
        Kind::Update
            if kept_before(change) || change.incoming.label(keys::PROTECT) != change.stored.label(keys::PROTECT) =>
        {
            true
        }
        _ => return None,
    };
    Some(Errand::Outdate(Sighting {
        target: Target::of(&change.stored, &change.namespace),
        uid: change.stored.uid().into(),
        resource_version: change.stored.resource_version().into(),
        from_copy: change.ledger.as_ref().and_then(|ledger| ledger.from_copy.clone()),
        is_last,
    }))
}

fn keeps(change: &Change<'_>) -> bool {
    change.policy.on_delete() == OnDelete::Keep
}

fn kept_before(change: &Change<'_>) -> bool {
    Settings::of(&change.stored)
        .is_some_and(|before| before.on_delete == OnDelete::Keep && before.mode != Mode::Disabled)
}

/// A placeholder that a filler replaces is still in its manifest, and is not worth a copy.
fn is_taken_away(plan: &Plan<'_>, planned: &FieldPlan<'_>) -> bool {
    matches!(planned.ruling, Ruling::Replaced | Ruling::Overridden(_))
        && (planned.is_guarded || planned.author.filler().is_some() || plan.writer.role == Role::Deployer)
}

fn copy(plan: &Plan<'_>, saved: &[&FieldPlan<'_>], cause: Cause) -> Copy {
    let (change, stored) = (plan.change, &plan.change.stored);
    let mut object = json!({
        "apiVersion": stored.api_version(),
        "kind": stored.kind(),
        "metadata": {"name": stored.name(), "uid": stored.uid(), "resourceVersion": stored.resource_version()},
    });
    if cause == Cause::Deleted {
        let unlock = Some(keys::UNLOCK).filter(|_| !plan.history.unlocked.is_empty());
        for key in keys::PROTECT_SETTINGS.into_iter().chain(unlock) {
            keys::get(stored, key).into_iter().for_each(|text| object::set(&mut object, &keys::path(key), text.into()));
        }
        object::set(&mut object, &keys::path(keys::LEDGER), ledger_of_copy(plan, saved).into());
    }
    let companions = tls_companions(change, saved);
    let mut fields = Vec::new();
    for field in saved.iter().map(|planned| &planned.field).chain(&companions) {
        // A list is saved whole, since its other items and keys tell which item is which.
        let path: Vec<&str> =
            field.path.iter().map_while(|step| if let Step::Key(key) = step { Some(*key) } else { None }).collect();
        if object.at(&path).is_null() {
            object::set(&mut object, &path, Value::clone(stored.at(&path)));
        }
        fields.push(field.name.clone());
    }
    fields.sort();
    fields.dedup();
    Copy { target: Target::of(stored, &change.namespace), cause, fields, object }
}

fn tls_companions<'a>(change: &'a Change<'_>, saved: &[&FieldPlan<'a>]) -> Vec<Field<'a>> {
    let mut keys = saved.iter().filter_map(|planned| planned.field.data_key(change.shape));
    let Some((map, _)) = keys.find(|(_, key)| matches!(*key, "tls.crt" | "tls.key")) else { return Vec::new() };
    let fields = TLS_KEYS.into_iter().map(|key| Field::at(change.objects(), &[map, key]));
    fields.filter(|field| !is_empty(field.values.stored)).collect()
}
