//! A path through an object is a list of segments.
//!
//! A pattern, a field's name and a location are all such lists, and differ only in which segments they may have.

use std::borrow::Cow;
use std::fmt;

use crate::base::json::Value;

#[derive(Clone, Debug, PartialEq)]
pub enum Segment {
    Key(String),
    /// One item of a list.
    Item(Label),
    /// Every key or list item. Only in a pattern.
    Any,
    /// The keys that match a name with `*` in it. Only in a pattern.
    Glob(wildmatch::WildMatchPattern<'*', '\0'>),
}

/// What stands between the brackets that name a list item.
#[derive(Clone, Debug, PartialEq)]
pub enum Label {
    /// `[2]`
    Position(usize),
    /// `[port=53,protocol=UDP]` is the first item that matches, and `[name=a#1]` the one after it.
    Matching {
        conditions: Vec<(String, String)>,
        skipped: usize,
        /// Where to look first, which saves a search of the list for each of its items.
        seen_at: Option<usize>,
    },
    /// `[#0]` is the first item that has no name, in a list where others have one.
    Unnamed(usize),
}

impl Label {
    pub fn first_matching(conditions: Vec<(String, String)>) -> Self {
        Self::Matching { conditions, skipped: 0, seen_at: None }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Position(index) => write!(out, "{index}"),
            Self::Unnamed(skipped) => write!(out, "#{skipped}"),
            Self::Matching { conditions, skipped, .. } => {
                for (index, (key, value)) in conditions.iter().enumerate() {
                    write!(out, "{}{key}={}", if index == 0 { "" } else { "," }, quoted_if_needed(value))?;
                }
                if *skipped == 0 { Ok(()) } else { write!(out, "#{skipped}") }
            }
        }
    }
}

fn quoted_if_needed(value: &str) -> Cow<'_, str> {
    let is_plain = !value.contains(|c: char| c.is_control() || "[],#\"'\\".contains(c));
    if is_plain { value.into() } else { Value::from(value).to_string().into() }
}
