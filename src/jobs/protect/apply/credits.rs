//! The ledger that a plan leaves behind.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::base::object::Object;
use crate::jobs::protect::decide::{Author, FieldPlan, Plan};
use crate::jobs::protect::input::{Cover, Kind};
use crate::jobs::protect::ledger::{Contents, Credit};
use crate::settings::keys;

/// The stored text for as long as it is true, so that a re-apply stays a no-op. `None` if there is nothing to follow.
pub fn ledger<'a>(plan: &Plan<'a>) -> Option<Cow<'a, str>> {
    let (change, history) = (plan.change, plan.history);
    let assigned_fields = change.policy.assigned_fields();
    let mut contents = contents(plan, plan.fields.iter(), assigned_fields.as_deref());
    contents.filled.extend(fills_elsewhere(plan));
    if change.policy.settings.fields.is_empty() && contents.filled.is_empty() {
        return None;
    }
    let is_quiet = |planned: &FieldPlan<'a>| {
        !planned.takes_effect() && (planned.cover != Cover::Protected || history.follows(&planned.field))
    };
    let stays = change.kind == Kind::Update
        && plan.fields.iter().all(is_quiet)
        && change.ledger.as_ref().is_some_and(|ledger| ledger.still_says(&contents));
    let stored = keys::get(&change.stored, keys::LEDGER).filter(|_| stays);
    Some(stored.map_or_else(|| contents.encode().into(), Cow::Borrowed))
}

/// A copy has no `managedFields`, so its ledger has to say it all.
pub fn ledger_of_copy(plan: &Plan<'_>, saved: &[&FieldPlan<'_>]) -> String {
    let assigned_fields = plan.change.policy.assigned_fields();
    let mut contents = contents(plan, saved.iter().copied(), assigned_fields.as_deref());
    for planned in saved {
        if let Author::Scaler(scaler) = &planned.next_author {
            contents.filled.push((&planned.field.name, scaler));
        }
    }
    contents.encode()
}

fn contents<'a>(
    plan: &'a Plan<'_>,
    fields: impl Iterator<Item = &'a FieldPlan<'a>>,
    assigned_fields: Option<&'a str>,
) -> Contents<'a> {
    let (change, history) = (plan.change, plan.history);
    let (mut filled, mut deployed) = (Vec::new(), Vec::new());
    for planned in fields {
        match &planned.next_author {
            Author::Filler(filler) => filled.push((planned.field.name.as_str(), &**filler)),
            Author::Deployer(deployer) => deployed.push((planned.field.name.as_str(), &**deployer)),
            Author::Scaler(_) | Author::Nobody => {}
        }
    }
    let from_copy = match change.kind {
        Kind::Recreate => Some(change.stored.resource_version()),
        Kind::Update => change.ledger.as_ref().and_then(|ledger| ledger.from_copy.as_deref()),
        Kind::Create | Kind::Restore | Kind::Delete => None,
    };
    Contents { label: &history.label, deployer: &history.deployer, assigned_fields, from_copy, filled, deployed }
}

/// They are carried along until a write shows that this version of the API has such a field after all.
fn fills_elsewhere<'a>(plan: &Plan<'a>) -> Vec<Credit<'a>> {
    let mut fills = plan.history.fills_elsewhere.clone();
    if !fills.is_empty() {
        let planned: HashSet<&str> = plan.fields.iter().map(|planned| planned.field.name.as_str()).collect();
        fills.retain(|(name, _)| !planned.contains(name));
    }
    fills
}
