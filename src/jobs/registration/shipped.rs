//! Copies of the shipped webhooks, with the secret path. They match what the install's own match, however it was narrowed.

use super::callee::Callee;
use crate::base::json::{Value, json};
use crate::base::object::{self, Object};
use crate::services::configurations::{Configuration, Installed};
use crate::services::protections::View;

/// A write that changes nothing needs no check. Protect may still learn from it, as of an object that has no ledger yet.
const ONLY_IF_CHANGED: &str = "object != oldObject && ";

/// Protect's work on labelled objects, and the review of a Protection.
pub fn labelled(installed: &Installed, callee: &Callee, token: &str, view: View) -> Vec<Value> {
    let work = |webhook: Value| callee.in_secret(even_if_unchanged(webhook), token, &view.after("/mutate/protect"));
    let writes = installed[Configuration::PROTECT]["webhooks"].items().iter().cloned();
    let deletes = installed[Configuration::PROTECT_CHECK]["webhooks"].items().iter().map(for_deletes);
    let mut webhooks: Vec<Value> = writes.chain(deletes).map(work).collect();
    for mut webhook in copies(&installed[Configuration::PROTECTION], callee, token) {
        // It puts the Protection in force before it answers.
        object::set(&mut webhook, &["sideEffects"], "NoneOnDryRun".into());
        object::set(&mut webhook, &["timeoutSeconds"], callee.long_seconds.into());
        webhooks.push(webhook);
    }
    webhooks
}

pub fn hold_and_reload(installed: &Installed, callee: &Callee, token: &str) -> Vec<Value> {
    [Configuration::HOLD, Configuration::RELOAD]
        .iter()
        .flat_map(|one| copies(&installed[*one], callee, token))
        .collect()
}

fn copies(configuration: &Value, callee: &Callee, token: &str) -> Vec<Value> {
    let copy = |webhook: &Value| Some(callee.in_secret(webhook.clone(), token, callee.route_of(webhook)?));
    configuration["webhooks"].items().iter().filter_map(copy).collect()
}

/// The validating webhook says which deletes count.
fn for_deletes(check: &Value) -> Value {
    let mut webhook = check.clone();
    object::set(&mut webhook, &["name"], format!("delete.{}", check["name"].text()).into());
    for rule in object::items_at_mut(&mut webhook, &["rules"]) {
        object::set(rule, &["operations"], json!(["DELETE"]));
    }
    webhook
}

fn even_if_unchanged(mut webhook: Value) -> Value {
    for condition in object::items_at_mut(&mut webhook, &["matchConditions"]) {
        if let Some(rest) = condition["expression"].text().strip_prefix(ONLY_IF_CHANGED) {
            condition["expression"] = rest.into();
        }
    }
    webhook
}
