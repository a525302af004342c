//! The saved copies.

use jiff::Timestamp;
use kube::Client;
use serde::Serialize;

use crate::base::text::{age, listed};
use crate::model::copy::{Cause, Header, Target};
use crate::services::copies::CopyApi;

/// One version.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Saved {
    namespace: String,
    object: String,
    /// Counted from the oldest, as `restore --to` takes it.
    version: usize,
    cause: Cause,
    #[serde(skip_serializing_if = "String::is_empty")]
    writer: String,
    /// Whether a CREATE gets the values by itself.
    returns: bool,
    /// Only a CREATE by this user does.
    #[serde(skip_serializing_if = "Option::is_none")]
    only_to: Option<String>,
    saved: Timestamp,
    expires: Timestamp,
    /// The first few.
    fields: Vec<String>,
    field_count: usize,
}

pub const COLUMNS: [&str; 7] = ["NAMESPACE", "COPY OF", "VERSION", "FIELDS", "AGE", "EXPIRES IN", "STATE"];

/// Every version of `named`; or else the newest of each object in `namespace`, or in all. `None` without the right to list
/// Secrets in `own_namespace`.
pub async fn gather(
    client: &Client,
    own_namespace: &str,
    namespace: Option<&str>,
    named: Option<&Target>,
) -> Option<Vec<Saved>> {
    let namespace = named.map_or(namespace, |target| Some(&target.namespace));
    let stored = CopyApi::new(client, own_namespace).histories(namespace).await.ok()?;
    let headers: Vec<Header> = stored.into_iter().map(|(header, _)| header).collect();
    let mut all = Vec::new();
    for history in headers.chunk_by(|left, right| left.target == right.target) {
        let is_shown = |(number, header): &(usize, &Header)| match named {
            Some(target) => *target == header.target,
            None => *number == history.len() || header.returns,
        };
        all.extend((1..).zip(history).filter(is_shown).map(|(number, header)| Saved::of(number, header.clone())));
    }
    all.sort_by(|left, right| (&left.namespace, &left.object).cmp(&(&right.namespace, &right.object)));
    Some(all)
}

impl Saved {
    fn of(version: usize, header: Header) -> Self {
        let Header { target, cause, returns, saved, expires, fields, field_count, circumstances, .. } = header;
        Self {
            object: target.reference(),
            namespace: target.namespace,
            version,
            cause,
            writer: circumstances.writer,
            returns,
            only_to: circumstances.only_to.filter(|_| returns),
            saved,
            expires,
            fields,
            field_count,
        }
    }

    pub fn row(&self, now: Timestamp) -> Vec<String> {
        let unnamed = std::iter::repeat_n("", self.field_count.saturating_sub(self.fields.len()));
        let cause = if self.cause == Cause::Deleted { "deleted" } else { "overwritten" };
        let by = if self.writer.is_empty() { "" } else { " by " };
        let way_back = match (self.returns, &self.only_to) {
            (true, None) => "comes back with the object",
            (true, Some(_)) => "comes back if that user creates the object",
            (false, _) => "holdfast restore brings it back",
        };
        vec![
            self.namespace.clone(),
            self.object.clone(),
            self.version.to_string(),
            listed(self.fields.iter().map(String::as_str).chain(unnamed)),
            age(now.duration_since(self.saved)),
            age(self.expires.duration_since(now)),
            format!("{cause}{by}{}; {way_back}", self.writer),
        ]
    }
}
