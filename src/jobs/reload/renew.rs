//! Admission of a workload: gives back what a write drops, and starts a new record when its Pods restart anyway.

use jiff::Timestamp;
use serde_json::Value;

use super::MANAGER;
use super::compare::Scene;
use super::record::{Names, Record};
use crate::admission::{Patch, Response, Review};
use crate::base::object::{self, Object};
use crate::settings::reload::{Settings, misplaced};
use crate::settings::stamp::{self, Obstacle};
use crate::settings::{self, MAX_ANNOTATION_BYTES, keys};

const TEMPLATE: &[&str] = &["spec", "template"];

/// Warnings, or a refusal.
pub fn vet(review: &Review) -> Result<Vec<String>, String> {
    let object = &review.object;
    let mut warnings = settings::vet(&Settings::layered(&[object]).problems, object, &review.old_object)?;
    warnings.extend(keys::strays(object).into_iter().map(|stray| stray.message));
    warnings.extend(misplaced(object).iter().map(|problem| format!("{}: {}", problem.key, problem.reason)));
    Ok(warnings)
}

/// The workload as it should be stored.
pub struct Draft<'a> {
    review: &'a Review,
    workload: Value,
    occasion: Option<Occasion>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Occasion {
    /// The template is new, so all Pods will read their inputs afresh.
    Rollout,
    /// The Deployment's pause ends, which may start a rollout that a due change should join.
    Resume,
    /// There is no record yet.
    OptIn,
}

impl<'a> Draft<'a> {
    pub fn new(review: &'a Review, enabled: bool) -> Self {
        let (stored, mut workload) = (&review.old_object, review.object.clone());
        if let Some(template) = workload.pointer_mut("/spec/template") {
            stamp::carry_over(stored.at(TEMPLATE), template);
        }
        // `kubectl rollout undo` and a restored backup bring a record that is not true of these Pods. A workload that
        // seems not to be enabled keeps what it brings, which another of our webhooks may have just given it.
        let brings_record = keys::get(&workload, keys::RELOAD_RECORD).is_some();
        if review.field_manager() != Some(MANAGER) && (enabled || !brings_record) {
            set_record(&mut workload, keys::get(stored, keys::RELOAD_RECORD));
        }
        let is_paused = |workload| Obstacle::of(workload) == Some(Obstacle::Paused);
        // A dry run only gets things back, since whatever else it got would show as drift.
        let occasion = if !enabled || review.dry_run {
            None
        } else if workload.at(TEMPLATE) != stored.at(TEMPLATE) {
            Some(Occasion::Rollout)
        } else if is_paused(stored) && !is_paused(&workload) {
            Some(Occasion::Resume)
        } else {
            (review.field_manager() != Some(MANAGER) && Record::of(&workload).is_none()).then_some(Occasion::OptIn)
        };
        Self { review, workload, occasion }
    }

    pub fn wants_renewal(&self) -> bool {
        self.occasion.is_some()
    }

    /// Returns the changed inputs that it stamped.
    ///
    /// The stamps make the new record true whatever else happens: even if a later webhook takes the write's own change
    /// back, or the template returns to one whose Pods still run.
    pub fn renew(&mut self, scene: &Scene<'_>, now: Timestamp) -> Names {
        let before = Record::of(&self.review.old_object);
        let mut template = self.workload.at(TEMPLATE).clone();
        let pending = scene.compare(before.as_ref(), &template);
        if self.occasion == Some(Occasion::Resume) && (pending.changed.is_empty() || !pending.missing.is_empty()) {
            return Names::new();
        }
        pending.stamps.values().for_each(|stamp| stamp.put_on(&mut template));
        let due_before = before.as_ref().and_then(|record| record.due.as_ref());
        let record = Record {
            key: scene.key.id(),
            inputs: scene.renewed(before.as_ref(), &template),
            due: scene.compare(before.as_ref(), &template).due(&self.workload, due_before, now),
        };
        object::set(&mut self.workload, TEMPLATE, template);
        set_record(&mut self.workload, Some(&record.to_text()));
        pending.stamps.into_keys().collect()
    }

    pub fn into_response(mut self) -> Response {
        let annotations = self.workload["metadata"]["annotations"].entries();
        let is_too_large =
            annotations.map(|(key, value)| key.len() + value.text().len()).sum::<usize>() > MAX_ANNOTATION_BYTES;
        if is_too_large {
            set_record(&mut self.workload, None);
        }
        let warning = is_too_large.then(|| "this workload will not reload: its annotations leave no room".into());
        Response::allow().with_patch(Patch::between(&self.review.object, &self.workload)).with_warnings(warning)
    }
}

fn set_record(workload: &mut Value, text: Option<&str>) {
    let path = keys::path(keys::RELOAD_RECORD);
    match text {
        Some(text) => object::set(workload, &path, text.into()),
        None => drop(object::remove(workload, &path)),
    }
}
