//! The names of fields, as messages and the ledger spell them. Unlike a pattern, a name stands for one field.

use std::borrow::Cow;
use std::fmt;

use serde_json::Value;

use crate::base::json::Wanted;
use crate::fields::pattern::Shape;

/// What stands between the brackets that name a list item.
#[derive(Clone, Debug, PartialEq)]
pub enum Label {
    /// `[2]`
    Position(usize),
    /// `[port=53,protocol=UDP]` is the first item that matches, and `[name=a#1]` the one after it.
    Matching { conditions: Vec<(String, String)>, skipped: usize },
    /// `[#0]` is the first item that has no name, in a list where others have one.
    Unnamed(usize),
}

#[derive(Debug, PartialEq)]
pub enum Part {
    Key(String),
    Item(Label),
}

impl fmt::Display for Label {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Position(index) => write!(out, "{index}"),
            Self::Unnamed(skipped) => write!(out, "#{skipped}"),
            Self::Matching { conditions, skipped } => {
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

/// `None` if `name` is not spelt as we spell names.
pub fn parse(name: &str, shape: Shape) -> Option<Vec<Part>> {
    if let Some((map, key)) = name.split_once('.').filter(|(map, _)| shape.data_maps().contains(map)) {
        return Some(vec![Part::Key(map.into()), Part::Key(key.into())]);
    }
    let (mut parts, mut rest) = (Vec::new(), name);
    while !rest.is_empty() {
        let (part, tail) = match rest.strip_prefix('[') {
            Some(inside) => bracketed(inside)?,
            None => {
                let key = if parts.is_empty() { rest } else { rest.strip_prefix('.')? };
                let (key, tail) = key.split_at(key.find(['.', '[']).unwrap_or(key.len()));
                (Part::Key(key.into()), tail)
            }
        };
        parts.push(part);
        rest = tail;
    }
    matches!(parts.first(), Some(Part::Key(_))).then_some(parts)
}

/// What has to be parsed to find the field.
pub fn wanted_for(name: &str, shape: Shape) -> Option<Wanted> {
    let key = |part| if let Part::Key(key) = part { Some(key) } else { None };
    Some(Wanted::along(parse(name, shape)?.into_iter().map(key)))
}

fn bracketed(inside: &str) -> Option<(Part, &str)> {
    if inside.starts_with('"') {
        let (key, tail) = text(inside)?;
        return Some((Part::Key(key), tail.strip_prefix(']')?));
    }
    if let Some((position, tail)) = number(inside) {
        return Some((Part::Item(Label::Position(position)), tail));
    }
    if let Some((skipped, tail)) = inside.strip_prefix('#').and_then(number) {
        return Some((Part::Item(Label::Unnamed(skipped)), tail));
    }
    let (mut conditions, mut rest) = (Vec::new(), inside);
    loop {
        let (key, tail) = rest.split_once('=')?;
        let (value, tail) = text(tail)?;
        conditions.push((key.to_owned(), value));
        let (skipped, tail) = match tail.split_at_checked(1)? {
            (",", tail) => {
                rest = tail;
                continue;
            }
            ("#", tail) => number(tail)?,
            ("]", tail) => (0, tail),
            _ => return None,
        };
        return Some((Part::Item(Label::Matching { conditions, skipped }), tail));
    }
}

/// Digits, and the closing bracket.
fn number(text: &str) -> Option<(usize, &str)> {
    let (digits, tail) = text.split_once(']')?;
    Some((digits.parse().ok()?, tail))
}

/// A JSON string, or else everything up to the next delimiter.
fn text(start: &str) -> Option<(String, &str)> {
    if !start.starts_with('"') {
        let (plain, tail) = start.split_at(start.find([',', '#', ']'])?);
        return Some((plain.into(), tail));
    }
    let mut strings = serde_json::Deserializer::from_str(start).into_iter::<String>();
    let string = strings.next()?.ok()?;
    Some((string, start.get(strings.byte_offset()..)?))
}
