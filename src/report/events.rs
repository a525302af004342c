//! holdfast's Events about one object.

use jiff::Timestamp;
use kube::Client;
use serde::Serialize;
use serde_json::Value;

use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::{Api, Selector, field_value};
use crate::services::copies::Target;

#[derive(Serialize)]
pub struct Told {
    pub last: Option<Timestamp>,
    pub count: u64,
    pub message: String,
}

/// By name and not by uid, so that a loss still shows once the object has been created again.
pub async fn about(client: &Client, target: &Target) -> Vec<Told> {
    let namespace = if target.namespace.is_empty() { "default" } else { &target.namespace };
    let name = field_value(&target.name);
    let fields = format!("involvedObject.kind={},involvedObject.name={name},source=holdfast", target.kind);
    let events = Api::new(client, &Kind::EVENT, Some(namespace))
        .list(Selector { fields: &fields, ..Selector::default() })
        .await
        .unwrap_or_default();
    let told = |event: &Value| Told {
        last: event["lastTimestamp"].text().parse().ok(),
        count: event["count"].as_u64().unwrap_or(1),
        message: event["message"].text().into(),
    };
    let mut told: Vec<Told> =
        events.iter().filter(|event| event["involvedObject"].group() == target.group).map(told).collect();
    told.sort_by(|left, right| (left.last, &left.message).cmp(&(right.last, &right.message)));
    told
}
