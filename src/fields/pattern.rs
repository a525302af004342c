//! One item of `holdfast.dev/fields`.

use super::path::Label;
pub use super::path::Segment;
use crate::base::json::Value;
use crate::base::object::Object;

pub const FORMS: &str = r#"data.tls.crt, spec.replicas, spec, metadata.annotations["a.b/c"], spec.ports[name=web].nodePort, or * for any key or item"#;
const MAX_SEGMENTS: usize = 64;

pub type Pattern = Vec<Segment>;

/// Secrets and ConfigMaps hold flat maps of keys, which are protected by default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Secret,
    ConfigMap,
    Other,
}

impl Shape {
    pub fn of(object: &Value) -> Self {
        match (object.group(), object.kind()) {
            ("", "Secret") => Self::Secret,
            ("", "ConfigMap") => Self::ConfigMap,
            _ => Self::Other,
        }
    }

    pub fn data_maps(self) -> &'static [&'static str] {
        match self {
            Self::Secret => &["data"],
            Self::ConfigMap => &["data", "binaryData"],
            Self::Other => &[],
        }
    }

    pub fn default_patterns(self) -> Vec<Pattern> {
        self.data_maps().iter().map(|map| vec![Segment::Key((*map).into()), Segment::Any]).collect()
    }
}

pub struct Unreadable {
    pub reason: &'static str,
    /// The part before the mistake, which a stored mistake protects whole.
    pub prefix: Pattern,
}

pub fn parse(text: &str, shape: Shape) -> Result<Pattern, Unreadable> {
    let mut pattern = Pattern::new();
    let outcome = read_segments(text.strip_prefix('$').unwrap_or(text), shape, &mut pattern);
    if ends_in_flat_map(&pattern, shape) {
        pattern.push(Segment::Any);
    }
    match (check_root(&pattern, shape), outcome) {
        (Ok(()), Ok(())) => Ok(pattern),
        (Ok(()), Err(reason)) => Err(Unreadable { reason, prefix: pattern }),
        (Err(_), Err(reason)) | (Err(reason), Ok(())) => Err(Unreadable { reason, prefix: Pattern::new() }),
    }
}

fn read_segments(mut rest: &str, shape: Shape, pattern: &mut Pattern) -> Result<(), &'static str> {
    while !rest.is_empty() {
        if pattern.len() == MAX_SEGMENTS {
            return Err("it has more than 64 steps");
        }
        let flat = ends_in_flat_map(pattern, shape);
        let (segment, tail) = match (rest.strip_prefix('['), rest.strip_prefix('.')) {
            (Some(inside), _) => bracketed(inside)?,
            (_, Some(name)) => named(name, flat)?,
            _ if pattern.is_empty() => named(rest, flat)?,
            _ => return Err("a dot is missing between two steps"),
        };
        if flat && (!tail.is_empty() || matches!(segment, Segment::Item(_))) {
            return Err("these keys hold plain text, with nothing below them");
        }
        pattern.push(if pattern.is_empty() { respell_root(segment, shape) } else { segment });
        rest = tail;
    }
    Ok(())
}

/// In a flat map the dots belong to the key, as in `data.tls.crt`.
fn named(text: &str, flat: bool) -> Result<(Segment, &str), &'static str> {
    let end = text.find(|c| c == '[' || (c == '.' && !flat)).unwrap_or(text.len());
    let (name, tail) = text.split_at(end);
    let segment = match name {
        "" => return Err("a step is empty"),
        "*" => Segment::Any,
        _ if name.contains([']', '"', '\'', '=', ';', '{', '}', '\\']) => {
            return Err(r#"a key with such characters needs the form ["key"]"#);
        }
        _ if name.contains('*') => Segment::Glob(wildmatch::WildMatchPattern::new(name)),
        _ => Segment::Key(name.into()),
    };
    Ok((segment, tail))
}

fn bracketed(inside: &str) -> Result<(Segment, &str), &'static str> {
    const UNCLOSED: &str = "a bracket or quote is not closed";
    let inside = inside.trim_start();
    if inside.starts_with(['"', '\'']) {
        let (key, tail) = quoted_key(inside).ok_or(UNCLOSED)?;
        return Ok((Segment::Key(key), tail.trim_start().strip_prefix(']').ok_or(UNCLOSED)?));
    }
    let (selector, tail) = inside.split_once(']').ok_or(UNCLOSED)?;
    if selector.trim() == "*" {
        return Ok((Segment::Any, tail));
    }
    let condition = |text: &str| {
        let (key, value) =
            text.split_once('=').map(|(key, value)| (key.trim(), value.trim().trim_matches(['"', '\''])))?;
        let plain = key.chars().all(|c| c.is_alphanumeric() || "-_./".contains(c))
            && !value.starts_with('=')
            && !value.contains('*');
        (plain && !key.is_empty() && !value.is_empty()).then(|| (key.to_owned(), value.to_owned()))
    };
    let conditions: Option<Vec<_>> = selector.split(',').map(condition).collect();
    let conditions = conditions.ok_or("a list item is named by [key=value] or [*]")?;
    Ok((Segment::Item(Label::first_matching(conditions)), tail))
}

fn quoted_key(text: &str) -> Option<(String, &str)> {
    if let Some(inside) = text.strip_prefix('\'') {
        return inside.split_once('\'').map(|(key, tail)| (key.to_owned(), tail));
    }
    let mut strings = serde_json::Deserializer::from_str(text).into_iter::<String>();
    let key = strings.next()?.ok()?;
    Some((key, text.get(strings.byte_offset()..)?))
}

fn respell_root(segment: Segment, shape: Shape) -> Segment {
    let Segment::Key(key) = &segment else { return segment };
    // Admission never sees stringData: the server has folded it into data.
    if shape == Shape::Secret && key.eq_ignore_ascii_case("stringData") {
        return Segment::Key("data".into());
    }
    let known = ["data", "binaryData", "spec", "metadata"].into_iter().find(|root| key.eq_ignore_ascii_case(root));
    known.map_or(segment, |root| Segment::Key(root.into()))
}

fn ends_in_flat_map(pattern: &[Segment], shape: Shape) -> bool {
    match pattern {
        [Segment::Key(map)] => shape != Shape::Other && (map == "data" || map == "binaryData"),
        [.., Segment::Key(parent), Segment::Key(map)] => {
            parent == "metadata" && (map == "labels" || map == "annotations")
        }
        _ => false,
    }
}

fn check_root(pattern: &[Segment], shape: Shape) -> Result<(), &'static str> {
    let key_at = |index: usize| match pattern.get(index) {
        Some(Segment::Key(key)) => key.as_str(),
        _ => "",
    };
    match (pattern.first(), key_at(0)) {
        (None | Some(Segment::Item(_)), _) => Err("it does not start with a field name"),
        (_, "metadata") if matches!(key_at(1), "labels" | "annotations") => Ok(()),
        (_, "metadata" | "apiVersion" | "kind") => {
            Err("of an object's identity and metadata, only labels and annotations can be protected")
        }
        (_, "" | "data" | "binaryData" | "type" | "immutable") => Ok(()),
        _ if shape == Shape::Other => Ok(()),
        _ => Err("a key of a Secret or ConfigMap is written data.KEY"),
    }
}
