//! Reads manifests as people have them, the way kubectl would. No error quotes a file, which may hold Secrets.

mod files;
mod lines;
mod scalar;
mod syntax;
#[cfg(test)]
mod tests;
mod tree;
mod write;

use serde_json::Value;

pub use crate::base::kind::is_built_in_group as is_built_in;
pub use files::{read, read_all};
pub use lines::Lines;
pub use write::{Inline, to_yaml};

use crate::base::object::Object;
use tree::Tree;

/// The memory that aliases may expand to, in all the documents of all the files that a command reads.
const MAX_ALIAS_BYTES: usize = 100 << 20;
const TOO_MANY_ALIASES: &str = "aliases expand to more than 100 MiB in this input; use fewer, or pass fewer files";

/// One YAML document, or one value of a JSON stream.
pub struct Document<'a> {
    /// As written, with the `---` that opens it.
    pub text: &'a str,
    pub first_line: usize,
    pub content: Result<Value, Broken>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Broken {
    pub line: usize,
    pub problem: &'static str,
}

impl Broken {
    /// Turns a line of `document` into a line of its file.
    fn within(self, document: &str, first_line: usize) -> Self {
        Self { line: first_line + self.line.clamp(1, document.lines().count().max(1)) - 1, ..self }
    }
}

/// An object, and where it is in its document: at the top, or in `items` of one List or more.
pub struct Placed<'a> {
    pub object: &'a Value,
    pub indices: Vec<usize>,
}

pub fn documents(text: &str) -> impl Iterator<Item = Document<'_>> {
    let mut alias_bytes = 0;
    pieces(text).map(move |(text, first_line, json)| {
        let content = json.map_or_else(|| parse(text, &mut alias_bytes), |json| Ok(with_numbers_as_sent(json)));
        let content = content.map(with_kinds_of_items).map_err(|broken| broken.within(text, first_line));
        Document { text, first_line, content }
    })
}

/// Each document's text and first line, and its value if it is JSON.
fn pieces(text: &str) -> impl Iterator<Item = (&str, usize, Option<Value>)> {
    let mut line = 1;
    split(text).into_iter().flat_map(split_json).map(move |(text, json)| {
        let first_line = line;
        line += text.matches('\n').count();
        (text, first_line, json)
    })
}

/// The Kubernetes objects in a document. Other YAML, such as Helm values or a kustomization, has none.
pub fn objects(content: &Value) -> Vec<Placed<'_>> {
    if is_list(content) {
        let within = |(index, item)| {
            objects(item)
                .into_iter()
                .map(move |Placed { object, indices }| Placed { object, indices: [vec![index], indices].concat() })
        };
        return content["items"].items().iter().enumerate().flat_map(within).collect();
    }
    let is_named = !content["metadata"]["name"].is_null() || !content["metadata"]["generateName"].is_null();
    // A kubeconfig has a built-in apiVersion too, but no metadata.
    let is_meant_as_one = is_named || (is_built_in(content.group()) && content["metadata"].is_object());
    let is_for_a_tool = matches!(content.group(), "kustomize.config.k8s.io" | "skaffold")
        || content.api_version() == "builtin"
        || content.annotation("config.kubernetes.io/local-config") == Some("true");
    let is_object =
        !content.api_version().is_empty() && !content.kind().is_empty() && is_meant_as_one && !is_for_a_tool;
    is_object.then(|| Placed { object: content, indices: Vec::new() }).into_iter().collect()
}

pub fn is_list(content: &Value) -> bool {
    content.kind().ends_with("List") && content["items"].is_array()
}

/// A line that starts with `---` always starts a document, even inside a quoted string.
fn split(text: &str) -> Vec<&str> {
    let (mut pieces, mut start, mut offset, mut after_directive) = (Vec::new(), 0, 0, false);
    for line in text.split_inclusive('\n') {
        let opens = line
            .trim_start_matches('\u{feff}')
            .strip_prefix("---")
            .is_some_and(|rest| rest.chars().next().is_none_or(|c| c.is_whitespace() || c == '#'));
        let is_directive = line.starts_with("%YAML ") || line.starts_with("%TAG ");
        if (opens || is_directive) && !after_directive && offset > start {
            pieces.push(&text[start..offset]);
            start = offset;
        }
        after_directive = is_directive;
        offset += line.len();
    }
    pieces.push(&text[start..]);
    pieces
}

/// kubectl also takes JSON objects one after another, as `jq` prints them.
fn split_json(text: &str) -> Vec<(&str, Option<Value>)> {
    let (mut stream, mut pieces, mut start) =
        (serde_json::Deserializer::from_str(text).into_iter::<Value>(), Vec::new(), 0);
    while let Some(parsed) = stream.next() {
        let Some(value) = parsed.ok().filter(Value::is_object) else { return vec![(text, None)] };
        let end = text.len() - text[stream.byte_offset()..].trim_start().len();
        pieces.push((&text[start..end], Some(value)));
        start = end;
    }
    if pieces.is_empty() { vec![(text, None)] } else { pieces }
}

/// `alias_bytes` is what the aliases of the input have taken so far.
fn parse(text: &str, alias_bytes: &mut usize) -> Result<Value, Broken> {
    let tree = Tree::parse(text)?;
    charge(&tree, alias_bytes)?;
    let content = tree.root.map(|root| root.to_json()).unwrap_or_default();
    tree.unsendable.filter(|_| !objects(&content).is_empty()).map_or(Ok(content), Err)
}

fn charge(tree: &Tree, alias_bytes: &mut usize) -> Result<(), Broken> {
    let total = Some(alias_bytes.saturating_add(tree.alias_bytes)).filter(|total| *total <= MAX_ALIAS_BYTES);
    *alias_bytes = total.ok_or(Broken { line: tree.alias_line, problem: TOO_MANY_ALIASES })?;
    Ok(())
}

/// Adds one file's aliases to those of the files before it, without expanding them.
fn charge_file(text: &str, alias_bytes: &mut usize) -> Result<(), Broken> {
    for (text, first_line, _) in pieces(text).filter(|(text, ..)| text.contains('&') && text.contains('*')) {
        if let Ok(tree) = Tree::parse(text) {
            charge(&tree, alias_bytes).map_err(|broken| broken.within(text, first_line))?;
        }
    }
    Ok(())
}

fn with_numbers_as_sent(json: Value) -> Value {
    match json {
        Value::Number(number) if !number.is_i64() => number.as_f64().map(scalar::number).unwrap_or_default(),
        Value::Array(items) => items.into_iter().map(with_numbers_as_sent).collect(),
        Value::Object(entries) => entries.into_iter().map(|(key, value)| (key, with_numbers_as_sent(value))).collect(),
        other => other,
    }
}

/// The items of a `SecretList`, as the API server sends it, do not say what they are.
fn with_kinds_of_items(mut content: Value) -> Value {
    if is_list(&content) && content.kind() != "List" {
        let (api_version, kind) = (content["apiVersion"].clone(), content.kind().trim_end_matches("List").to_owned());
        for item in content["items"].as_array_mut().into_iter().flatten() {
            if item.is_object() && item.kind().is_empty() && item.api_version().is_empty() {
                (item["apiVersion"], item["kind"]) = (api_version.clone(), kind.as_str().into());
            }
        }
    }
    content
}

/// The group and kind that a CRD defines.
pub fn kind_defined_by(object: &Value) -> Option<(&str, &str)> {
    (object.kind() == "CustomResourceDefinition")
        .then(|| (object["spec"]["group"].text(), object["spec"]["names"]["kind"].text()))
}
