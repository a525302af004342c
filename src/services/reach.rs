//! Which objects the installed Protect webhook is asked about. An install may narrow the shipped rules and selector.

use crate::base::json::Value;
use crate::base::kind::Kind;
use crate::base::object::Object;

pub const NAME_LABEL: &str = "kubernetes.io/metadata.name";

pub struct Reach {
    /// The namespaces that its selector skips by name.
    pub skipped: Vec<String>,
    rules: Vec<Value>,
}

impl Reach {
    pub fn of(protect_configuration: &Value) -> Self {
        let webhook = &protect_configuration["webhooks"][0];
        let terms = webhook["namespaceSelector"]["matchExpressions"].items().iter();
        let skipping = terms.filter(|term| term["key"] == NAME_LABEL && term["operator"] == "NotIn");
        Self {
            skipped: skipping.flat_map(|term| term["values"].items()).map(|name| name.text().into()).collect(),
            rules: webhook["rules"].items().to_vec(),
        }
    }

    pub fn skips(&self, namespace: &str) -> bool {
        self.skipped.iter().any(|skipped| skipped == namespace)
    }

    pub fn includes(&self, kind: &Kind) -> bool {
        self.has_rule_for(kind.group(), &kind.plural)
    }

    /// Some clusters refuse such a rule, so we write none unless the install has one.
    pub fn includes_every_kind(&self) -> bool {
        self.has_rule_for("*", "*")
    }

    fn has_rule_for(&self, group: &str, resource: &str) -> bool {
        let lists =
            |list: &Value, name: &str| list.items().iter().any(|item| [name, "*", "*/*"].contains(&item.text()));
        self.rules.iter().any(|rule| lists(&rule["apiGroups"], group) && lists(&rule["resources"], resource))
    }
}

#[test]
fn one_rule_must_name_both_the_group_and_the_resource() {
    use crate::base::json::json;
    let rule = |group: &str, resource: &str| json!({"apiGroups": [group], "resources": [resource]});
    let cases = [
        (vec![rule("*", "*")], [true, true, true]),
        (vec![rule("", "secrets")], [true, false, false]),
        (vec![rule("apps", "*"), rule("*", "secrets")], [true, true, false]),
        (vec![rule("apps", "secrets"), rule("", "deployments")], [false, false, false]),
    ];
    for (rules, expected) in cases {
        let reach = Reach::of(&json!({"webhooks": [{"rules": rules}]}));
        let found = [reach.includes(&Kind::SECRET), reach.includes(&Kind::DEPLOYMENT), reach.includes_every_kind()];
        assert_eq!(found, expected, "{rules:?}");
    }
}
