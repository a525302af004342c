//! The request half of a review.

use serde::Deserialize;
use serde_json::error::Category;

use crate::base::json::{self, Text, Value, limits};
use crate::base::object::Object;

/// Tens of thousands of groups. The API server takes no more than 1 MiB of headers.
const MAX_USER_VALUES: usize = 40_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Create,
    Update,
    Delete,
    Connect,
}

#[derive(Clone, Debug, Default)]
pub struct User {
    pub username: String,
    pub groups: Vec<String>,
    pub uid: String,
    /// What the authenticator adds, such as a token's scopes.
    pub extra: Value,
}

/// As RBAC names it.
#[derive(Clone, Debug, Default)]
pub struct Resource {
    pub group: String,
    pub resource: String,
}

/// Not `Debug`: it holds Secret values. The strings of its objects point into one copy of the body.
#[derive(Clone)]
pub struct Review {
    pub uid: String,
    pub operation: Operation,
    pub namespace: String,
    pub resource: Resource,
    pub sub_resource: String,
    pub user: User,
    /// Null on DELETE.
    pub object: Value,
    /// Null on CREATE.
    pub old_object: Value,
    pub dry_run: bool,
    field_manager: String,
}

/// Why a body is no review. It never quotes the body.
#[derive(Debug)]
pub struct Malformed {
    pub uid: String,
    pub problem: String,
}

impl Review {
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        let review = envelope(body).and_then(|envelope| Self::of(&envelope["request"]));
        review.map_err(|problem| Malformed { uid: uid_of(body).unwrap_or_default(), problem })
    }

    /// From the `request` of a review.
    pub fn of(request: &Value) -> Result<Self, String> {
        if !request.is_object() {
            return Err("it has no request".into());
        }
        let text = |path: &[&str]| field(request, path, Value::as_str).map(String::from);
        let review = Self {
            uid: text(&["uid"])?,
            operation: match request["operation"].text() {
                "CREATE" => Operation::Create,
                "UPDATE" => Operation::Update,
                "DELETE" => Operation::Delete,
                "CONNECT" => Operation::Connect,
                _ => return Err("request.operation is missing or has an unknown value".into()),
            },
            namespace: text(&["namespace"])?,
            resource: Resource { group: text(&["resource", "group"])?, resource: text(&["resource", "resource"])? },
            sub_resource: text(&["subResource"])?,
            user: User::of(request)?,
            object: request["object"].clone(),
            old_object: request["oldObject"].clone(),
            dry_run: field(request, &["dryRun"], Value::as_bool)?,
            field_manager: text(&["options", "fieldManager"])?,
        };
        if review.uid.is_empty() {
            return Err("request.uid is missing or empty".into());
        }
        if matches!(review.operation, Operation::Create | Operation::Update) && !review.object.is_object() {
            return Err("request.object is not an object".into());
        }
        if matches!(review.operation, Operation::Update | Operation::Delete) && !review.old_object.is_object() {
            return Err("request.oldObject is not an object".into());
        }
        Ok(review)
    }

    /// The stored object, or in a CREATE the new one.
    pub fn subject(&self) -> &Value {
        if self.old_object.is_object() { &self.old_object } else { &self.object }
    }

    /// The namespace of `object`. It is empty for a Namespace, whose review names itself there.
    pub fn scope(&self, object: &Value) -> &str {
        if object["apiVersion"] == "v1" && object["kind"] == "Namespace" { "" } else { &self.namespace }
    }

    /// Set only when the client sent one.
    pub fn field_manager(&self) -> Option<&str> {
        Some(self.field_manager.as_str()).filter(|manager| !manager.is_empty())
    }
}

impl User {
    fn of(request: &Value) -> Result<Self, String> {
        if size(&request["userInfo"]) > MAX_USER_VALUES {
            return Err("request.userInfo holds too many values".into());
        }
        let texts = |list: &Value| list.as_array()?.iter().map(|item| item.as_str().map(String::from)).collect();
        Ok(Self {
            username: field(request, &["userInfo", "username"], Value::as_str)?.into(),
            groups: field(request, &["userInfo", "groups"], texts)?,
            uid: field(request, &["userInfo", "uid"], Value::as_str)?.into(),
            extra: request["userInfo"]["extra"].clone(),
        })
    }
}

fn size(value: &Value) -> usize {
    1 + value.items().iter().chain(value.entries().map(|(_, child)| child)).map(size).sum::<usize>()
}

fn envelope(body: &[u8]) -> Result<Value, String> {
    limits::check(body)?;
    // Checking the whole body once is faster than letting the parser check each string.
    let text = Text::from(std::str::from_utf8(body).map_err(|_| "it is not UTF-8")?);
    let envelope = json::parse_sharing(&text).map_err(|error| {
        let problem = if error.classify() == Category::Eof { "its JSON ends early" } else { "it is not valid JSON" };
        format!("{problem} at line {} column {}", error.line(), error.column())
    })?;
    if envelope.api_version() != "admission.k8s.io/v1" || envelope.kind() != "AdmissionReview" {
        return Err("its apiVersion and kind are not admission.k8s.io/v1 and AdmissionReview".into());
    }
    Ok(envelope)
}

/// What is absent or null counts as empty.
fn field<'v, T: Default>(request: &'v Value, path: &[&str], read: fn(&'v Value) -> Option<T>) -> Result<T, String> {
    let child = |parent: &'v Value, key: &&str| (parent.is_object() || parent.is_null()).then(|| &parent[key]);
    let found = path.iter().try_fold(request, child);
    let read = found.and_then(|value| if value.is_null() { Some(T::default()) } else { read(value) });
    read.ok_or_else(|| format!("request.{} has the wrong type", path.join(".")))
}

/// Reads only as far as `request.uid`, so that damage after it does not matter.
pub fn uid_of(body: &[u8]) -> Option<String> {
    #[derive(Deserialize)]
    struct UidOnly {
        uid: String,
    }
    #[derive(Deserialize)]
    struct RequestOnly {
        request: UidOnly,
    }
    if let Ok(whole) = serde_json::from_slice::<RequestOnly>(body) {
        return Some(whole.request.uid);
    }
    let rest = ["\"request\"", ":", "{", "\"uid\"", ":"]
        .iter()
        .try_fold(&body[memchr::memmem::find(body, b"\"request\"")?..], |rest, token| {
            rest.trim_ascii_start().strip_prefix(token.as_bytes())
        })?;
    serde_json::Deserializer::from_slice(rest).into_iter::<String>().next()?.ok()
}
