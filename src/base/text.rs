//! Makes users' text safe and short enough for terminals, warnings and Events.

use std::borrow::Cow;
use std::fmt::Display;

use jiff::SignedDuration;

/// Control characters, line separators and direction overrides.
pub fn acts_on_terminals(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// With everything escaped that a terminal would act on.
pub fn printable(text: &str) -> Cow<'_, str> {
    // A fold has no early exit, so the compiler can check many bytes at once.
    if text.bytes().fold(true, |plain, byte| plain & (b' '..=b'~').contains(&byte))
        || !text.chars().any(acts_on_terminals)
    {
        return Cow::Borrowed(text);
    }
    Cow::Owned(
        text.chars()
            .map(|c| if acts_on_terminals(c) { c.escape_default().to_string() } else { c.to_string() })
            .collect(),
    )
}

/// For JSON and YAML, whose writers escape fewer characters than a terminal acts on. Line feeds stay.
pub fn with_unicode_escapes(written: &str) -> String {
    let mut safe = String::with_capacity(written.len());
    for c in written.chars() {
        if c != '\n' && acts_on_terminals(c) {
            safe += &format!("\\u{:04x}", u32::from(c));
        } else {
            safe.push(c);
        }
    }
    safe
}

/// At most `limit` bytes of `text`, and a mark if any is left off.
pub fn clipped(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    Cow::Owned(format!("{}...", &text[..text.floor_char_boundary(limit)]))
}

pub fn quoted(text: &str) -> String {
    format!("\"{}\"", printable(&clipped(text, 80)))
}

/// As one argument of a command that someone may paste into a shell.
pub fn shell_word(text: &str) -> String {
    if !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:".contains(c)) {
        text.into()
    } else if text.chars().any(acts_on_terminals) {
        // In plain quotes, the escapes that make it printable would become part of the word.
        format!("$'{}'", text.as_bytes().escape_ascii())
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// An object or some of its keys, for a hint that works when it is pasted: `secret/license:password -n shop`.
///
/// `namespace` is empty for a cluster-scoped object.
pub fn object_arguments(reference: &str, keys: &[&str], namespace: &str) -> String {
    let mut words: Vec<String> = keys.iter().map(|key| shell_word(&format!("{reference}:{key}"))).collect();
    if words.is_empty() {
        words.push(shell_word(reference));
    }
    if !namespace.is_empty() {
        words.push(format!("-n {}", shell_word(namespace)));
    }
    words.join(" ")
}

/// `a, b and 3 more`
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 10;
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(SHOWN).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A span in its largest sensible unit, as kubectl shows ages.
pub fn age(span: SignedDuration) -> String {
    match span.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// Sixteen hex digits that are the same in every replica and release. For names, never for values.
pub fn fingerprint(text: &str) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, text.as_bytes());
    digest.as_ref().iter().take(8).map(|byte| format!("{byte:02x}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_terminal_would_act_on_is_escaped() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), "a\\u{1b}[2J\\n\\u{9b}\\u{202e}é");
    }

    #[test]
    fn a_hint_gives_a_shell_the_very_names() {
        assert_eq!(object_arguments("role/app:leader", &["rules"], "shop"), "role/app:leader:rules -n shop");
        for name in ["a b", "it's", "$(id) `id` \\n", "a\n'b\"\x1b[2Jé", "*", ""] {
            let hint = printable(&object_arguments(name, &[], "")).into_owned();
            let echoed = std::process::Command::new("bash").args(["-c", &format!("printf '[%s]' {hint}")]).output();
            assert_eq!(String::from_utf8(echoed.unwrap().stdout).unwrap(), format!("[{name}]"));
        }
    }

    #[test]
    fn clipping_never_splits_a_character() {
        assert_eq!(clipped("aéé", 4), "aé...");
    }

    #[test]
    fn long_lists_are_counted() {
        assert_eq!(listed(1..=12), "1, 2, 3, 4, 5, 6, 7, 8, 9, 10 and 2 more");
    }
}
