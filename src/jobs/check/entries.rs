//! A Protection's entries: which are invalid, and what each of the others matches in the set.

use serde_json::Value;

use super::finding::{Finding, Severity, finding};
use super::reloading;
use super::supply::{Supply, may_be_same};
use crate::base::object::Object;
use crate::base::text::listed;
use crate::settings::protect::{Mode, OnDelete};
use crate::settings::protection::{Entry, Protection};

pub fn judge(object: &Value, supply: &Supply<'_>) -> Vec<Finding> {
    let protection = Protection::read(object);
    let mut findings: Vec<Finding> = Vec::new();
    for problem in &protection.problems {
        let path: Vec<&str> = problem.path.split(['.', '[', ']']).filter(|key| !key.is_empty()).collect();
        findings.push(finding(Severity::Error, &path, problem.to_string()));
    }
    let neighbours: Vec<&Value> =
        supply.outcomes.iter().filter(|other| may_be_same(other.namespace(), &protection.namespace)).collect();
    let is_valid = |entry: &&Entry| protection.problems.iter().all(|problem| problem.index != Some(entry.index));
    for entry in protection.entries.iter().filter(is_valid) {
        let is_first_match =
            |other: &&Value| !protection.entries.iter().any(|one| one.index < entry.index && one.names(other));
        let (matched, taken): (Vec<&Value>, _) =
            neighbours.iter().copied().filter(|other| entry.names(other)).partition(is_first_match);
        let remarks = [matches(entry, &matched, &taken, supply)].into_iter().chain(weaknesses(entry, &matched, supply));
        let path = ["spec", "objects", &entry.index.to_string()];
        findings.extend(remarks.map(|(severity, remark)| finding(severity, &path, format!("{entry} {remark}"))));
    }
    findings
}

/// `taken` are those that an earlier entry names too.
fn matches(entry: &Entry, matched: &[&Value], taken: &[&Value], supply: &Supply<'_>) -> (Severity, String) {
    let is_overruled = |object: &Value| entry.protects() && Mode::of(object).is_some();
    if !matched.is_empty() {
        let describe = |object: &&Value| {
            format!("{}{}", object.reference(), if is_overruled(object) { " (whose own label wins)" } else { "" })
        };
        (Severity::Note, format!("matches {}", listed(matched.iter().map(describe))))
    } else if !taken.is_empty() {
        let names = listed(taken.iter().map(|object| object.reference()));
        (
            Severity::Advice,
            format!("matches nothing that an earlier entry does not: {names}; the first match wins, so move it up"),
        )
    } else if supply.assumptions.iter().any(|assumption| assumption.supplies(&entry.target.kind, entry.name.as_str())) {
        (Severity::Note, "matches what the cluster is assumed to supply".into())
    } else if supply.outcomes.iter().all(Protection::is_one) {
        (Severity::Note, "matches nothing here, as the set has only Protections; add the manifests to check it".into())
    } else {
        (Severity::Advice, "matches nothing in this set; check its kind, name and namespace".into())
    }
}

fn weaknesses(entry: &Entry, matched: &[&Value], supply: &Supply<'_>) -> Vec<(Severity, String)> {
    let mut found = Vec::new();
    let Some(settings) = entry.protect_settings().filter(|settings| settings.mode != Mode::Disabled) else {
        return found;
    };
    if settings.fields.is_empty() && settings.on_delete != OnDelete::Deny {
        found.push((Severity::Advice, "protects nothing: name the fields in fields".into()));
    }
    let lacks_reload = match matched {
        [] => !entry.reloads(),
        _ => matched.iter().any(|workload| !reloading::is_on(workload, supply)),
    };
    if entry.freezes_checksum() && lacks_reload {
        found.push((Severity::Advice, format!("{}; add reload: true", reloading::FROZEN_CHECKSUM)));
    }
    let governed = || matched.iter().filter(|object| Mode::of(object).is_none());
    let hooks = listed(governed().filter(|object| super::protecting::is_hook(object)).map(|object| object.reference()));
    if !hooks.is_empty() && settings.on_delete != OnDelete::Keep {
        let remark =
            format!("names a hook, {hooks}, which a sync deletes and recreates without its values; add onDelete: keep");
        found.push((Severity::Error, remark));
    }
    let blocking =
        listed(governed().filter(|object| super::protecting::helm_would_delete(object)).map(|one| one.reference()));
    if !blocking.is_empty() && settings.on_delete == OnDelete::Deny {
        found.push((Severity::Advice, format!("makes helm uninstall fail on {blocking}; onDelete: keep lets it pass")));
    }
    found
}
