//! Edits `managedFields` field by field.

use std::borrow::Cow;

use super::field_set;
use super::owners::{Entry, Owners};

/// Edits the incoming list, and knows whether that changed anything.
pub struct Editor<'a> {
    stored: &'a Owners,
    result: Owners,
    edited: bool,
}

impl<'a> Editor<'a> {
    pub fn new(stored: &'a Owners, incoming: Owners) -> Self {
        Self { stored, result: incoming, edited: false }
    }

    /// Gives `path` the owners that it has in the stored object.
    pub fn restore(&mut self, path: &[String]) {
        self.disown(path, |_| false);
        for before in self.stored.entries.iter().filter(|entry| field_set::reaches(&entry.fields, path)) {
            let entries = &mut self.result.entries;
            let index = entries.iter().position(|entry| entry.is_same(before)).unwrap_or_else(|| {
                entries.push(before.emptied());
                entries.len() - 1
            });
            field_set::graft(&mut entries[index].fields, &before.fields, path);
            self.edited = true;
        }
    }

    /// Takes `path` from every entry but those that `keeps` it.
    pub fn disown(&mut self, path: &[impl AsRef<str>], keeps: impl Fn(&Entry) -> bool) {
        let loses_it = |entry: &&mut Entry| field_set::reaches(&entry.fields, path) && !keeps(entry);
        for entry in self.result.entries.iter_mut().filter(loses_it) {
            self.edited |= field_set::remove(&mut entry.fields, path);
        }
    }

    /// The list to patch in, if the incoming one will not do.
    pub fn finish(mut self) -> Option<Cow<'a, Owners>> {
        if !self.edited {
            return None;
        }
        // With no entry at all the server stops tracking, and the next apply conflicts with "before-first-apply".
        if self.result.entries.iter().all(|entry| field_set::is_leaf(&entry.fields)) {
            self.result.entries.truncate(1);
        } else {
            self.result.entries.retain(|entry| !field_set::is_leaf(&entry.fields));
        }
        let unchanged =
            |entry: &Entry| self.stored.counterpart(entry).is_some_and(|before| before.fields == entry.fields);
        if self.result.entries.len() == self.stored.entries.len() && self.result.entries.iter().all(unchanged) {
            // Only times and order differ, and either would turn a no-op into a write.
            return Some(Cow::Borrowed(self.stored));
        }
        self.result.entries.sort_by(|left, right| left.server_order().cmp(&right.server_order()));
        Some(Cow::Owned(self.result))
    }
}
