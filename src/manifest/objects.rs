//! Tells Kubernetes objects from other YAML, and takes them out of Lists.

use serde_json::Value;

use crate::base::kind::is_built_in_group;
use crate::base::object::Object;

/// An object, and where it is in its document: at the top, or in `items` of one List or more.
pub struct Placed<'a> {
    pub object: &'a Value,
    pub indices: Vec<usize>,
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
    let is_meant_as_one = is_named || (is_built_in_group(content.group()) && content["metadata"].is_object());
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

/// The group and kind that a CRD defines.
pub fn kind_defined_by(object: &Value) -> Option<(&str, &str)> {
    (object.kind() == "CustomResourceDefinition")
        .then(|| (object["spec"]["group"].text(), object["spec"]["names"]["kind"].text()))
}
