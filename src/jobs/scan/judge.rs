//! Whether a suspect is protected already, and if not, whether a Protection can and should keep it.

use serde_json::{Value, json};

use super::finding::{Cause, Standing, Suspect};
use crate::base::object::Object;
use crate::model::bundles::Bundles;
use crate::model::guard::{Coverage, Guard, Guards};
use crate::model::needs;
use crate::settings::protect::Mode;
use crate::settings::protection::Protection;
use crate::settings::reload::is_reloadable;

/// What an object's standing depends on, besides the object.
pub struct Surroundings<'a> {
    pub guards: &'a Guards,
    pub bundles: &'a Bundles,
    pub is_cluster_scoped: bool,
}

/// What is the same for every suspect of one object.
pub struct Judge<'a> {
    object: &'a Value,
    around: &'a Surroundings<'a>,
    guard: Option<(Guard, Coverage<'a>)>,
    bundle_holder: Option<&'a str>,
    out_of_reach: Option<String>,
}

impl<'a> Judge<'a> {
    pub fn of(object: &'a Value, around: &'a Surroundings<'a>) -> Self {
        // A label on a kind that controllers make has no effect.
        let heeds_its_label = !matches!(object.kind(), "Pod" | "ReplicaSet" | "Endpoints" | "EndpointSlice");
        let guard = around.guards.of(object).filter(|_| heeds_its_label).map(|guard| {
            let coverage = guard.coverage(object);
            (guard, coverage)
        });
        let bundle_holder = around.bundles.holder_for_secret(object);
        Self {
            object,
            around,
            guard,
            bundle_holder,
            out_of_reach: why_no_entry_can_name(object, around.is_cluster_scoped),
        }
    }

    pub fn standing(&self, suspect: &Suspect) -> Standing {
        let (object, location) = (self.object, &suspect.location);
        let withheld = |why: &str| Standing::Withheld { why: why.into() };
        if object.group() == "admissionregistration.k8s.io" {
            return withheld(
                "the API server calls no webhook for admission configuration, so nothing in it can be kept",
            );
        }
        if let Some(holder) = self.bundle_holder.or_else(|| self.around.bundles.holder_for_field(object, location)) {
            return withheld(&Bundles::explain(holder));
        }
        let mut weakness = None;
        if let Some((guard, coverage)) = &self.guard {
            let suffices = if suspect.cause == Cause::Filled { guard.keeps_fills() } else { guard.keeps_generated() };
            if suffices && coverage.includes(location) {
                let idle = self.around.guards.why_idle(guard, object.namespace());
                return idle.map_or_else(|| Standing::Protected { by: guard.origin() }, |why| withheld(&why));
            }
            weakness = why_it_cannot_be_extended(guard, suspect.cause, suffices);
        }
        let obstacle = suspect.obstacle.as_deref().or_else(|| why_freezing_would_harm(object, suspect));
        let why = obstacle.or(weakness.as_deref()).or(self.out_of_reach.as_deref());
        why.or_else(|| why_no_field_can_name(object, suspect)).map_or(Standing::Proposed, withheld)
    }
}

fn why_no_field_can_name(object: &Value, Suspect { location, .. }: &Suspect) -> Option<&'static str> {
    // Keeping the `value` of every variable, for the sake of one whose name is taken twice, would freeze them all.
    let is_one_of_many_named = location.item_spelt_widely(object).is_some_and(|item| item["name"].is_string());
    (is_one_of_many_named || !location.can_be_spelt(object))
        .then_some("no form of holdfast.dev/fields names just this field")
}

fn why_freezing_would_harm(object: &Value, suspect: &Suspect) -> Option<&'static str> {
    // A Job's Pods are new each time, so they need no Reload.
    let would_go_stale = suspect.cause == Cause::Checksum
        && !is_reloadable(object)
        && !(object.group() == "batch" && needs::template_path(object).is_some());
    would_go_stale.then_some("Reload cannot roll this kind, so with this frozen its Pods would miss a real change")
}

/// `None` if adding the field to the Protection's entry is all that it takes.
fn why_it_cannot_be_extended(guard: &Guard, cause: Cause, suffices: bool) -> Option<String> {
    let (origin, mode) = (guard.origin(), guard.settings.mode);
    Some(if mode == Mode::Disabled {
        format!("{origin} switches protection off")
    } else if !guard.keeps_fills() {
        format!("{origin} only warns of an overwrite; set on-overwrite to keep")
    } else if !suffices {
        format!("{origin} says filled, which lets a deploy tool change its own values; use write-once for this field")
    } else if guard.protection.is_none() {
        "its own label wins over a Protection; add the field to its annotation holdfast.dev/fields".into()
    } else if mode == Mode::WriteOnce && cause == Cause::Filled {
        format!("{origin} says write-once, which would stop the filler too; use create-only, and add the field")
    } else {
        return None;
    })
}

fn why_no_entry_can_name(object: &Value, is_cluster_scoped: bool) -> Option<String> {
    if is_cluster_scoped {
        return Some("a Protection covers only its own namespace; label this object with holdfast.dev/protect".into());
    }
    let entry = json!({"kind": object.kind(), "group": object.group(), "name": object.name(), "protect": "filled"});
    let refusal = Protection::read(&json!({"spec": {"objects": [entry]}})).problems.pop().map(|problem| problem.reason);
    refusal.or_else(|| object.name().contains('*').then(|| "in a Protection, the * in its name is a wildcard".into()))
}
