//! Held Pods and Deferreds, with what each waits for.

use jiff::Timestamp;
use kube::Client;
use serde::Serialize;

use crate::base::json::Value;
use crate::base::object::Object;
use crate::model::needs::gate_position;
use crate::services::lookup::Lookup;

#[derive(Serialize)]
pub struct Waiting {
    pub namespace: String,
    pub object: String,
    pub since: Option<Timestamp>,
    /// Empty for a Deferred that is ready.
    pub lacks: Vec<String>,
}

impl Waiting {
    /// Those of `pods` that have the gate.
    pub async fn held(client: &Client, pods: &[Value]) -> Vec<Self> {
        let (mut lookup, mut held) = (Lookup::new(client), Vec::new());
        for pod in pods.iter().filter(|pod| gate_position(pod).is_some()) {
            let lacks = lookup.lacks(pod).await;
            held.push(Self { namespace: pod.namespace().into(), object: pod.reference(), since: pod.created(), lacks });
        }
        held
    }

    pub fn deferred(object: &Value) -> Self {
        let unfinished = object["status"]["resources"].items().iter().filter(|resource| resource["state"] != "Applied");
        let describe = |resource: &Value| {
            format!("{}/{}: {}", resource.kind().to_lowercase(), resource["name"].text(), resource["message"].text())
        };
        let lacks = match object["status"]["observedGeneration"] == object["metadata"]["generation"] {
            true => unfinished.map(describe).collect(),
            false => vec!["holdfast has not seen its latest spec; is it running with --enable-deferred?".into()],
        };
        let changed = object.condition("Ready").and_then(|ready| ready["lastTransitionTime"].text().parse().ok());
        Self {
            namespace: object.namespace().into(),
            object: object.reference(),
            since: changed.or(object.created()),
            lacks,
        }
    }
}
