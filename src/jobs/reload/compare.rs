//! Holds each input against the record: has it changed for the Pods?

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::content::{Content, Contents};
use super::inputs::{Containers, Input, Inputs};
use super::key::Key;
use super::pods::{self, Pods};
use super::record::{Due, Names, Reading, Readings, Record};
use crate::base::text::listed;
use crate::model::needs::{Facts, State};
use crate::settings::stamp::{Obstacle, Stamp};

/// The present state of everything around one workload.
pub struct Scene<'a> {
    pub key: &'a Key,
    pub namespace: &'a str,
    pub inputs: Inputs,
    pub contents: Contents,
    pub pods: Pods,
}

#[derive(Default)]
pub struct Comparison {
    /// What the record should say. A changed input keeps its old reading until the template is stamped.
    pub readings: Readings,
    /// The changed inputs, as they are now.
    pub changed: Readings,
    /// What would deliver them.
    pub stamps: BTreeMap<String, Stamp>,
    /// The changed inputs that the template is stamped for already.
    pub stamped: Names,
    /// The inputs without which new Pods could not start.
    pub missing: Names,
}

enum Verdict<'a> {
    Same(Reading),
    Changed { before: Reading, content: &'a Content },
}

impl Scene<'_> {
    /// What has no reading, or one under another key, is taken as it is now: nothing says that it has changed.
    pub fn compare(&self, record: Option<&Record>, template: &Value) -> Comparison {
        let record = record.filter(|record| record.key == self.key.id());
        let recorded = |name: &str| record.and_then(|record| record.inputs.get(name));
        let mut comparison = Comparison::default();
        // The containers that have never been able to start.
        let mut waiting = Containers::NONE;
        for (name, input) in &self.inputs {
            let stopped = self.stopped_by(input);
            comparison.missing.extend((!stopped.is_empty()).then(|| name.clone()));
            if matches!(recorded(name), None | Some(Reading::Unread)) {
                waiting.add(stopped);
            }
        }
        for (name, input) in &self.inputs {
            let reading = match self.judge(name, input, recorded(name), waiting) {
                Verdict::Same(reading) => reading,
                Verdict::Changed { content, .. } if content.stamp.is_on(template) => {
                    comparison.stamped.insert(name.clone());
                    self.reading(name, input, &input.except)
                }
                Verdict::Changed { before, content } => {
                    comparison.changed.insert(name.clone(), self.reading(name, input, &input.except));
                    comparison.stamps.insert(name.clone(), content.stamp.clone());
                    // That the running Pods passed the gate says nothing of a value that has been emptied since.
                    comparison.missing.extend(self.would_hold(input).then(|| name.clone()));
                    before
                }
            };
            comparison.readings.insert(name.clone(), reading);
        }
        comparison
    }

    /// The record's readings for a template that is new.
    ///
    /// What earlier Pods have read stays under watch even if the new ones cannot start yet, since the earlier ones run
    /// on, and a rollback would keep them.
    pub fn renewed(&self, before: Option<&Record>, template: &Value) -> Readings {
        let was_read =
            |name| before.and_then(|record| record.inputs.get(name)).is_some_and(|was| *was != Reading::Unread);
        let in_use = self.inputs.iter().filter(|(name, input)| was_read(*name) && self.stopped_by(input).is_empty());
        let inputs = in_use.map(|(name, input)| (name.clone(), self.reading(name, input, &input.except))).collect();
        self.compare(Some(&Record { key: self.key.id(), inputs, due: None }), template).readings
    }

    fn judge(&self, name: &str, input: &Input, recorded: Option<&Reading>, waiting: Containers) -> Verdict<'_> {
        let (content, now) = (self.content(input), self.reading(name, input, &input.except));
        match (recorded, content) {
            (None | Some(Reading::Unread), _) if input.readers.is_subset(waiting) => Verdict::Same(Reading::Unread),
            // It arrived and then changed while holdfast was not looking.
            (Some(Reading::Unread), Some(content))
                if content.written.is_some_and(|written| self.pods.started_before(written)) =>
            {
                Verdict::Changed { before: Reading::Outdated, content }
            }
            (None | Some(Reading::Unread), _) => Verdict::Same(now),
            // A delete is no change, and neither is the loss of a key that a container cannot start without.
            (Some(before), None) => Verdict::Same(before.clone()),
            (Some(before), _) if !input.stops.is_empty() && !self.meets(input, false) => Verdict::Same(before.clone()),
            // Compared as it was recorded, so that an edit of `reload-ignore` neither is a change nor hides one.
            (Some(before @ Reading::Content { except, .. }), _) if *before == self.reading(name, input, except) => {
                Verdict::Same(now)
            }
            (Some(before), Some(content)) => Verdict::Changed { before: before.clone(), content },
        }
    }

    /// The containers that could not start now for lack of `input`.
    fn stopped_by(&self, input: &Input) -> Containers {
        let mut stopped = input.stops.when(!self.meets(input, false));
        stopped.add(input.holds.when(self.would_hold(input) && !self.pods.passed_the_gate()));
        stopped
    }

    /// Whether the comparison turns on `pods`, which cost a call.
    pub fn turns_on_pods(&self, record: Option<&Record>) -> bool {
        record.is_some_and(Record::has_unread) || self.inputs.values().any(|input| self.would_hold(input))
    }

    fn would_hold(&self, input: &Input) -> bool {
        !input.holds.is_empty() && !self.meets(input, true)
    }

    fn meets(&self, input: &Input, non_empty: bool) -> bool {
        let facts = self.content(input).map_or(&Facts::Absent, |content| &content.facts);
        facts.meet(&input.requirement(non_empty)) == State::Met
    }

    fn content(&self, input: &Input) -> Option<&Content> {
        self.contents.get(&(input.source, input.object.clone())).map(AsRef::as_ref)
    }

    /// An absent object reads like an empty one. The names go in so that nobody can test a guess on a Secret of their own.
    fn reading(&self, name: &str, input: &Input, except: &Names) -> Reading {
        let entries = self.content(input).into_iter().flat_map(|content| content.digests(input.key.as_ref()));
        let used = entries
            .filter(|(key, _)| !except.contains(key))
            .flat_map(|(key, digest)| [key.as_bytes(), digest.as_ref()]);
        let fingerprint = self.key.fingerprint([self.namespace.as_bytes(), name.as_bytes()].into_iter().chain(used));
        Reading::Content { fingerprint, except: except.clone() }
    }
}

impl Comparison {
    /// Why the template must not be stamped yet. A paused Deployment is stamped by the write that resumes it.
    pub fn why_not_stamp(&self, workload: &Value) -> Option<String> {
        if !self.missing.is_empty() {
            return Some(format!("new Pods could not start without {}; supply that", listed(&self.missing)));
        }
        Obstacle::of(workload).filter(|obstacle| *obstacle == Obstacle::Paused).map(|paused| paused.advice().into())
    }

    pub fn due(&self, workload: &Value, before: Option<&Due>, now: Timestamp) -> Option<Due> {
        let obstacle = Obstacle::of(workload);
        let undelivered = before.filter(|_| !pods::are_all_updated(workload)).into_iter().flat_map(|due| &due.stamped);
        let stamped: Names = self.stamped.iter().chain(undelivered).filter(|_| obstacle.is_some()).cloned().collect();
        let changed: Names = self.changed.keys().cloned().collect();
        let keeps_old_pods = obstacle.filter(|_| !stamped.is_empty()).map(|obstacle| obstacle.advice().into());
        (!changed.is_empty() || !stamped.is_empty()).then(|| Due {
            since: before.map_or(now.round(jiff::Unit::Second).unwrap_or(now), |due| due.since),
            obstacle: self.why_not_stamp(workload).filter(|_| !changed.is_empty()).or(keeps_old_pods),
            changed,
            stamped,
        })
    }
}
