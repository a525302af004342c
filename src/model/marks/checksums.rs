//! Values that a chart changes in order to roll its Pods.

use std::collections::BTreeSet;

use crate::base::json::Value;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::model::needs::{template_path, uses};
use crate::settings::marks::{MarkPath, MarkStep};

const ROLLS_ON_PURPOSE: &str = "it is no checksum, so the chart means to roll the Pods at each sync";
const HAS_NO_RELOAD: &str = "it rolls Pods that Reload cannot roll, so they would miss a real change";
pub const HAS_UNKEPT_SOURCE: &str = "its Pods use a Secret or ConfigMap that changes at each sync";

const RESTART_WORDS: [&str; 6] = ["rollme", "roll-me", "restart", "redeploy", "recreate", "timestamp"];
const CHECKSUM_WORDS: [&str; 3] = ["checksum", "hash", "digest"];

/// Whether a changing field is there to roll Pods, and if so, whether it can be kept as a checksum.
pub fn rolls_pods(object: &Value, path: &MarkPath, text: &[u8]) -> Option<Result<(), &'static str>> {
    let keys = path.keys();
    let name = match &path.0[..] {
        [.., MarkStep::Key(list), MarkStep::Item { name }, _] if list == "env" => name.to_lowercase(),
        _ => keys.last()?.to_lowercase(),
    };
    let says = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let is_digest = matches!(text.len(), 32 | 40 | 63 | 64 | 128) && text.iter().all(u8::is_ascii_hexdigit);
    let is_on_pods = match template_path(object).map(|template| keys.strip_prefix(template)) {
        Some(Some(["metadata", "annotations" | "labels", _])) => true,
        Some(Some([.., "env", "", "value"])) => says(&RESTART_WORDS) || says(&["checksum"]),
        Some(_) => says(&RESTART_WORDS) || keys.starts_with(&["spec", "selector"]),
        None => matches!(
            keys[..],
            [_, .., "template", "metadata", "annotations", _]
                | [_, .., "podMetadata", "annotations", _]
                | [_, .., "podAnnotations", _]
        ),
    };
    is_on_pods.then(|| match () {
        () if says(&RESTART_WORDS) || !(is_digest || says(&CHECKSUM_WORDS)) => Err(ROLLS_ON_PURPOSE),
        () if can_roll(object) || starts_new_pods(object) => Ok(()),
        () => Err(HAS_NO_RELOAD),
    })
}

pub fn can_roll(object: &Value) -> bool {
    Kind::ROLLING.iter().any(|kind| kind.is(object.group(), object.kind()))
}

/// Each run reads what is there then, so nothing has to follow a change.
pub fn starts_new_pods(object: &Value) -> bool {
    [Kind::CRON_JOB, Kind::JOB].iter().any(|kind| kind.is(object.group(), object.kind()))
}

/// The Secrets and ConfigMaps that a workload's template names, such as `secret/db`.
pub fn used_by(workload: &Value) -> BTreeSet<String> {
    let spec = &workload.at(template_path(workload).unwrap_or_default())["spec"];
    uses(spec).into_iter().map(|one| format!("{}/{}", one.requirement.source.name(), one.requirement.name)).collect()
}
