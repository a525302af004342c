//! The Protections that keep what a scan found, as YAML with comments.
//!
//! A Protection that exists already is printed with all of its entries, so applying the output never takes one away.

use std::collections::BTreeMap;
use std::fmt::Write;

use serde_json::{Value, json};

use super::finding::{Cause, Finding, Report, Standing};
use crate::base::object::Object;
use crate::base::text::printable;
use crate::fields::pattern::Shape;
use crate::manifest::{self, Inline};
use crate::model::guard::Guards;
use crate::settings::protection::MAX_ENTRIES;

/// In the order that reads best.
const ENTRY_KEYS: [&str; 9] =
    ["kind", "group", "name", "protect", "onOverwrite", "onDelete", "writers", "reload", "fields"];

struct Entry<'a> {
    written: Value,
    finding: Option<&'a Finding>,
}

#[derive(Default)]
struct Draft<'a> {
    /// For objects that only a wildcard has named so far. They go first, since the first match wins.
    narrowed: Vec<Entry<'a>>,
    existing: Vec<Entry<'a>>,
    new: Vec<Entry<'a>>,
}

impl<'a> Draft<'a> {
    fn starting_from(protection: Option<&Value>) -> Self {
        let entries = protection.map_or(&[][..], |protection| protection["spec"]["objects"].items());
        let existing = entries.iter().map(|entry| Entry { written: entry.clone(), finding: None }).collect();
        Self { existing, ..Self::default() }
    }

    fn len(&self) -> usize {
        self.narrowed.len() + self.existing.len() + self.new.len()
    }

    fn add(&mut self, finding: &'a Finding) {
        let named = finding.named_by.as_ref().and_then(|(_, index)| self.existing.get_mut(*index));
        let extended = |base: &Value| Entry { written: extended(base, finding), finding: Some(finding) };
        match named {
            Some(entry) if entry.written["name"] == finding.id.name => *entry = extended(&entry.written),
            _ if finding.proposed().next().is_none() => {}
            Some(entry) => self.narrowed.push(extended(&entry.written)),
            None => self.new.push(extended(&json!({}))),
        }
    }
}

/// `name` is for a new Protection. With nothing to propose, an empty one is printed for `namespace`, if that is given.
pub fn yaml(report: &Report, guards: &Guards, name: &str, namespace: Option<&str>) -> String {
    let mut drafts: BTreeMap<(&str, String), Draft<'_>> = BTreeMap::new();
    let start = |(namespace, name): &(&str, String)| Draft::starting_from(guards.written(namespace, name));
    let wanted = || report.findings.iter().filter(|one| one.named_by.is_some() || one.proposed().next().is_some());
    // Those that name no namespace may land in any, where they must not replace another of this name.
    let is_partly_placed = wanted().any(|finding| !finding.id.namespace.is_empty());
    for finding in wanted() {
        let namespace = finding.id.namespace.as_str();
        let stem = if namespace.is_empty() && is_partly_placed { format!("{name}-unplaced") } else { name.into() };
        let name = finding.named_by.as_ref().map_or(stem, |(name, _)| name.clone());
        drafts.entry((namespace, name)).or_insert_with_key(start).add(finding);
    }
    if let Some(namespace) = namespace.filter(|_| drafts.is_empty()) {
        drafts.entry((namespace, name.into())).or_insert_with_key(start);
    }
    let documents: Vec<String> =
        drafts.iter().map(|((namespace, name), draft)| document(namespace, name, draft)).collect();
    let heading = if report.count(|standing| *standing == Standing::Proposed) == 0 {
        "# holdfast scan has nothing new to propose.\n"
    } else {
        "# Proposed by holdfast scan. To change a kept value on purpose, see holdfast unlock.\n"
    };
    [heading, &omissions(report), &documents.join("---\n")].concat()
}

/// Comments that say what the output leaves out, so that whoever reviews the file sees it.
pub(super) fn omissions(report: &Report) -> String {
    report.omissions().iter().map(|omission| format!("# {}\n", printable(omission))).collect()
}

/// `base` with the finding's proposed fields, and the settings that they need.
fn extended(base: &Value, finding: &Finding) -> Value {
    let has = |cause| finding.proposed().any(|field| field.cause == cause);
    let mut entry = base.clone();
    if finding.proposed().next().is_none() {
        return entry;
    }
    let mut set_if_absent = |key: &str, value: Value| {
        let slot = crate::base::object::child_mut(&mut entry, key);
        if slot.is_null() {
            *slot = value;
        }
    };
    set_if_absent("kind", finding.id.kind.as_str().into());
    if !manifest::is_built_in(&finding.id.group) {
        set_if_absent("group", finding.id.group.as_str().into());
    }
    let mode = match (has(Cause::Generated) || has(Cause::Checksum), has(Cause::Filled)) {
        (true, false) => "write-once",
        // An entry has one mode. This one stops the deploy tool as write-once does, and leaves the filler free.
        (true, true) => "create-only",
        (false, _) => "filled",
    };
    set_if_absent("protect", mode.into());
    if has(Cause::Generated) {
        set_if_absent("onDelete", "keep".into());
    }
    if has(Cause::Checksum) && finding.can_reload {
        entry["reload"] = true.into();
    }
    let mut fields = base["fields"].items().to_vec();
    if fields.is_empty() && !base["protect"].is_null() && finding.id.group.is_empty() {
        // Naming a field would otherwise end the default, which is every key.
        let shape = Shape::of(&json!({"kind": finding.id.kind}));
        fields.extend(shape.data_maps().iter().map(|map| format!("{map}.*").into()));
    }
    fields.extend(finding.proposed().map(|field| field.field.as_str().into()));
    entry["fields"] = fields.into();
    entry["name"] = finding.id.name.as_str().into();
    entry
}

fn document(namespace: &str, name: &str, draft: &Draft<'_>) -> String {
    let mut text = String::new();
    if draft.len() > MAX_ENTRIES {
        let _ = writeln!(
            text,
            "# Review: a namespace may have {MAX_ENTRIES} entries. Merge some of these, with * in the name."
        );
    }
    if !draft.existing.is_empty() {
        text += "# This Protection exists already. Its entries are carried over.\n";
    }
    let _ = writeln!(
        text,
        "apiVersion: holdfast.dev/v1alpha1\nkind: Protection\nmetadata:\n  name: {}",
        Inline(&name.into())
    );
    if !namespace.is_empty() {
        let _ = writeln!(text, "  namespace: {}", Inline(&namespace.into()));
    }
    text += if draft.len() == 0 { "spec:\n  objects: []\n" } else { "spec:\n  objects:\n" };
    draft.narrowed.iter().chain(&draft.existing).chain(&draft.new).for_each(|entry| write_entry(&mut text, entry));
    text
}

fn write_entry(text: &mut String, Entry { written, finding }: &Entry<'_>) {
    let present = ENTRY_KEYS.into_iter().filter(|key| !written[*key].is_null());
    for (position, key) in present.enumerate() {
        let lead = if position == 0 { "    - " } else { "      " };
        if key != "fields" || written[key].items().is_empty() {
            let _ = writeln!(text, "{lead}{key}: {}", Inline(&written[key]));
            continue;
        }
        let _ = writeln!(text, "{lead}{key}:");
        for item in written[key].items() {
            let found = finding.iter().flat_map(|finding| &finding.fields).filter(|field| *item == field.field);
            for caution in found.flat_map(|field| &field.review) {
                let _ = writeln!(text, "        # Review: {}.", printable(caution));
            }
            let _ = writeln!(text, "        - {}", legible(item));
        }
    }
}

/// In single quotes, the double quotes of a field's name need no backslashes.
fn legible(item: &Value) -> String {
    let text = item.text();
    let fits = text.contains('"') && text.bytes().all(|c| (b' '..=b'~').contains(&c) && c != b'\'');
    if fits { format!("'{text}'") } else { Inline(item).to_string() }
}
