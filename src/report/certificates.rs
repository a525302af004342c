//! Certificates among the protected values. One that is kept is not renewed by the chart that made it.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use crate::base::certificate::Certificate;
use crate::base::json::Value;
use crate::base::text::age;
use crate::fields::pattern::Shape;

const NOTICE: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Serialize)]
pub struct KeptCertificate {
    pub field: String,
    pub expires: Timestamp,
    /// It has expired, or is near its end.
    pub due: bool,
}

impl KeptCertificate {
    /// Those among `fields`.
    pub fn all_in<'a>(object: &Value, fields: impl Iterator<Item = &'a str>, now: Timestamp) -> Vec<Self> {
        let certificate = |field: &str| {
            let value = &object["data"][field.strip_prefix("data.")?];
            let first = Certificate::all_in_base64(value).into_iter().next()?;
            let notice = NOTICE.min(first.not_after.duration_since(first.not_before) / 3);
            Some(Self {
                field: field.into(),
                expires: first.not_after,
                due: first.not_after.duration_since(now) < notice,
            })
        };
        fields.filter(|_| Shape::of(object) == Shape::Secret).filter_map(certificate).collect()
    }
}

/// `expires in 3d`
pub fn ending(expires: Timestamp, now: Timestamp) -> String {
    if expires > now {
        format!("expires in {}", age(expires.duration_since(now)))
    } else {
        format!("expired at {expires}")
    }
}
