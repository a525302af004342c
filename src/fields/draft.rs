//! The incoming object with our edits. Only the top-level sections that are edited get copied, and most writes edit none.

use serde_json::{Map, Value};

use crate::base::object::{self, Object};

pub struct Draft<'a> {
    incoming: &'a Value,
    edited: Map<String, Value>,
}

impl<'a> Draft<'a> {
    pub fn of(incoming: &'a Value) -> Self {
        Self { incoming, edited: Map::new() }
    }

    pub fn section(&self, section: &str) -> &Value {
        self.edited.get(section).unwrap_or_else(|| &self.incoming[section])
    }

    /// Null if the object has no such section.
    pub fn section_mut(&mut self, section: &str) -> &mut Value {
        self.edited.entry(section).or_insert_with(|| self.incoming[section].clone())
    }

    /// Sets a label or annotation, or with `None` removes it. Copies nothing if it is so already.
    pub fn set_text(&mut self, [section, path @ ..]: [&str; 3], text: Option<&str>) {
        if self.section(section).at(&path).as_str() == text {
            return;
        }
        match text {
            Some(text) => object::set(self.section_mut(section), &path, text.into()),
            None => drop(object::remove(self.section_mut(section), &path)),
        }
    }

    pub fn into_value(self) -> Value {
        let untouched = self.incoming.entries().filter(|(section, _)| !self.edited.contains_key(*section));
        let mut whole: Map<String, Value> =
            untouched.map(|(section, value)| (section.clone(), value.clone())).collect();
        whole.extend(self.edited);
        whole.into()
    }

    /// The incoming object, and the sections that replace its own.
    pub fn edits(&self) -> (&Value, &Map<String, Value>) {
        (self.incoming, &self.edited)
    }
}
