//! Reasons not to wait for a need that is missing, because the wait would be in vain.

use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use serde_json::{Value, json};

use super::access::{Account, Question};
use super::recent::Recent;
use super::rights::Right;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::watch::Projection;
use crate::model::needs::{Facts, Inferred, Need, Strength};
use crate::services::index::{Lease, OnDemand, Progress, Scope};
use crate::services::lookup;
use crate::settings::requirement::Requirement;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Excuse {
    TimedOutBefore,
    MayWriteIt,
    OthersRunWithout,
    /// The Service can have no ready endpoint until this Pod runs.
    ServesIt,
}

impl Excuse {
    pub fn explain(self, need: &Need) -> String {
        match self {
            Self::TimedOutBefore => format!("an earlier Pod waited for {need} in vain"),
            Self::MayWriteIt => format!("its ServiceAccount may create {need}"),
            Self::OthersRunWithout => format!("a running Pod does without {need}"),
            Self::ServesIt => format!("it is itself a Pod of {need}"),
        }
    }
}

/// What an excuse may turn on in a Pod or a template.
#[derive(Clone, PartialEq)]
pub struct Traits {
    account: String,
    labelled: Value,
}

impl Traits {
    pub fn of(pod: &Value) -> Self {
        let account = Some(pod["spec"]["serviceAccountName"].text()).filter(|name| !name.is_empty());
        Self {
            account: account.unwrap_or("default").into(),
            labelled: json!({"metadata": {"labels": pod["metadata"]["labels"]}}),
        }
    }
}

/// What a running Pod names. If that is missing, the Pod does without it.
#[derive(Clone, PartialEq)]
pub struct Running(Vec<Requirement>);

impl Projection for Option<Running> {
    fn project(pod: Value) -> Self {
        let named: Vec<Requirement> = Inferred::from_pod(&pod).unmounted().collect();
        (!named.is_empty()).then_some(Running(named))
    }
}

pub struct Excuses {
    client: Client,
    running: Arc<OnDemand<Running>>,
    /// A workload's Pods all ask the same.
    allowed: Recent<Question, bool>,
}

impl Excuses {
    pub fn new(client: &Client, running: Arc<OnDemand<Running>>) -> Self {
        Self { client: client.clone(), running, allowed: Recent::new(Duration::from_secs(1)) }
    }

    pub fn running_pods(&self, namespace: &str) -> Lease<Running> {
        self.running.lease(Scope { fields: "status.phase=Running".into(), ..Scope::all(Kind::POD, namespace) })
    }

    /// `need` is missing. This waits until the running Pods are listed, so give it a deadline.
    pub async fn find(
        &self,
        namespace: &str,
        traits: &Traits,
        need: &Need,
        facts: impl Fn(&Requirement) -> Facts,
    ) -> Option<Excuse> {
        if !need.is_soft() {
            return need
                .any_of
                .iter()
                .any(|wanted| facts(wanted).selects(&traits.labelled))
                .then_some(Excuse::ServesIt);
        }
        if let (Strength::SoftEnv, [wanted]) = (need.strength, need.any_of.as_slice())
            && self.may_write(namespace, traits, wanted, facts(wanted) != Facts::Absent).await
        {
            return Some(Excuse::MayWriteIt);
        }
        let mut running = self.running_pods(namespace);
        let running = running.wait_for(|table| table.progress != Progress::Loading).await.ok()?;
        let does_without = |Running(named): &Running| need.any_of.iter().all(|wanted| named.contains(wanted));
        running.rows.values().any(does_without).then_some(Excuse::OthersRunWithout)
    }

    /// Where the object exists and only a key is missing, whoever may change it can supply that too.
    async fn may_write(&self, namespace: &str, traits: &Traits, wanted: &Requirement, exists: bool) -> bool {
        let verbs: &[&str] = if exists { &["create", "patch", "update"] } else { &["create"] };
        for verb in verbs {
            let question = Question {
                who: Some(Account { namespace: namespace.into(), name: traits.account.clone() }),
                right: Right::to(verb, &lookup::kind_of(wanted.source)),
                namespace: namespace.into(),
                name: wanted.name.clone(),
            };
            let ask = async { question.is_allowed(&self.client).await.unwrap_or(false) };
            if self.allowed.get(question.clone(), ask).await {
                return true;
            }
        }
        false
    }
}
