//! Writes YAML that kubectl reads back exactly. Text goes unquoted only where no version of YAML could take it for
//! anything else, since Helm and kustomize may read and write it again on the way.

use std::fmt::{self, Write};

use serde_json::Value;

use crate::base::text::acts_on_terminals;

/// A longer key needs the `? ` form.
const MAX_KEY_BYTES: usize = 1000;
/// Whatever is further in goes on one line, so that indentation cannot multiply the size.
const MAX_INDENT: usize = 80;

/// In block style, ending with a line feed.
pub fn to_yaml(value: &Value) -> anyhow::Result<String> {
    let mut out = String::new();
    if is_block(value, 0) {
        block(&mut out, value, 0)?;
    } else {
        writeln!(out, "{}", Inline(value))?;
    }
    Ok(out)
}

/// Displays a value as YAML on one line, such as `[a, "on"]`. It is right after a key, in a list and in brackets.
pub struct Inline<'a>(pub &'a Value);

impl fmt::Display for Inline<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |index| if index == 0 { "" } else { ", " };
        match self.0 {
            Value::String(text) => out.write_str(&scalar(text)),
            Value::Array(items) => {
                out.write_char('[')?;
                for (index, item) in items.iter().enumerate() {
                    write!(out, "{}{}", comma(index), Inline(item))?;
                }
                out.write_char(']')
            }
            Value::Object(entries) => {
                out.write_char('{')?;
                for (index, (key, value)) in entries.iter().enumerate() {
                    let key = scalar(key);
                    let mark = if key.len() > MAX_KEY_BYTES { "? " } else { "" };
                    write!(out, "{}{mark}{key}: {}", comma(index), Inline(value))?;
                }
                out.write_char('}')
            }
            other => write!(out, "{other}"),
        }
    }
}

fn is_block(value: &Value, indent: usize) -> bool {
    let fits = |key: &String| key.len() < MAX_KEY_BYTES / 10 || scalar(key).len() <= MAX_KEY_BYTES;
    match value {
        _ if indent > MAX_INDENT => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(entries) => !entries.is_empty() && entries.keys().all(fits),
        _ => false,
    }
}

/// The first line is indented already.
fn block(out: &mut String, collection: &Value, indent: usize) -> fmt::Result {
    let margin = |index| " ".repeat(if index == 0 { 0 } else { indent });
    for (index, item) in collection.as_array().into_iter().flatten().enumerate() {
        write!(out, "{}- ", margin(index))?;
        if is_block(item, indent) { block(out, item, indent + 2) } else { leaf(out, item, indent + 2) }?;
    }
    for (index, (key, value)) in collection.as_object().into_iter().flatten().enumerate() {
        write!(out, "{}{}:", margin(index), scalar(key))?;
        if is_block(value, indent) {
            let inner = if value.is_array() { indent } else { indent + 2 };
            write!(out, "\n{:inner$}", "")?;
            block(out, value, inner)?;
        } else {
            out.push(' ');
            leaf(out, value, indent + 2)?;
        }
    }
    Ok(())
}

fn leaf(out: &mut String, value: &Value, indent: usize) -> fmt::Result {
    let Some(text) = value.as_str().filter(|text| suits_a_literal(text)) else {
        return writeln!(out, "{}", Inline(value));
    };
    out.push_str(if text.ends_with('\n') { "|\n" } else { "|-\n" });
    text.lines().try_for_each(|line| writeln!(out, "{:1$}{line}", "", if line.is_empty() { 0 } else { indent }))
}

/// Several lines, with no white space that a tool could trim or take for indentation.
fn suits_a_literal(text: &str) -> bool {
    text.contains('\n')
        && !text.starts_with(char::is_whitespace)
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| !line.ends_with(char::is_whitespace) && !line.contains(needs_escape))
}

fn needs_escape(c: char) -> bool {
    acts_on_terminals(c) || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn scalar(text: &str) -> String {
    const WORDS: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && text.chars().all(|c| c.is_ascii_alphanumeric() || " -_./:=@*+".contains(c))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !WORDS.iter().any(|word| text.eq_ignore_ascii_case(word));
    if is_plain {
        return text.to_owned();
    }
    let mut quoted = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(c.escape_default()),
            _ if needs_escape(c) => quoted.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}
