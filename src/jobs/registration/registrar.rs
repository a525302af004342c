//! Registration that a review waits for, because the client's next write may depend on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use tokio::sync::Mutex;
use tokio::time::timeout;

use super::callee::Callee;
use super::expected::Expected;
use super::plan::{VIEW, WebhookPlan};
use super::probe;
use super::returning::{self, Returning};
use super::store::{Obstacle, Wanted};
use crate::base::json::Value;
use crate::base::object::Object;
use crate::model::copy::Target;
use crate::services::configurations::{Configuration, Mirrors};
use crate::services::protections::{Protections, Stored, View};
use crate::services::secret_path::{SecretPath, Tokens};

/// Of the 10 s that the API server waits.
const PROTECTION_DEADLINE: Duration = Duration::from_secs(8);
/// The copy must be saved in the same 10 s.
const RETURN_DEADLINE: Duration = Duration::from_secs(4);

pub struct Registrar {
    pub(super) client: Client,
    pub(super) own_namespace: String,
    pub(super) mirrors: Mirrors,
    pub(super) protections: Arc<Protections>,
    pub(super) path: Arc<SecretPath>,
    pub(super) has_tried: AtomicBool,
    /// Reviews take turns, since only one of the writes that start from one version can succeed.
    named_turn: Mutex<()>,
    returning_turn: Mutex<()>,
}

enum Addition {
    Protection(Expected),
    /// The subject of a deleted object.
    Return(String),
}

impl Registrar {
    pub fn new(
        client: Client,
        own_namespace: &str,
        mirrors: Mirrors,
        protections: Arc<Protections>,
        path: Arc<SecretPath>,
    ) -> Arc<Self> {
        let (own_namespace, has_tried) = (own_namespace.into(), AtomicBool::new(false));
        let (named_turn, returning_turn) = Default::default();
        Arc::new(Self { client, own_namespace, mirrors, protections, path, has_tried, named_turn, returning_turn })
    }

    /// Whether the controller has registered everything once, or has failed to.
    pub fn has_tried(&self) -> bool {
        self.has_tried.load(Ordering::Relaxed)
    }

    /// Returns once the API server sends the objects of that Protection to Protect. The error says why it does not yet.
    pub async fn expect_protection(&self, expected: Expected) -> Result<(), String> {
        within(PROTECTION_DEADLINE, self.put_in_use(Addition::Protection(expected))).await
    }

    /// Returns once the API server sends a CREATE of that object to Protect, whatever labels it has. After a failure the
    /// controller catches up.
    pub async fn expect_return(&self, target: &Target) {
        let addition = Addition::Return(returning::subject(target));
        if let Err(problem) = within(RETURN_DEADLINE, self.put_in_use(addition)).await {
            let Target { namespace, kind, name, .. } = target;
            tracing::warn!(problem, namespace, kind, name, "cannot yet register a deleted object for its return");
        }
    }

    async fn put_in_use(&self, addition: Addition) -> Result<(), String> {
        let (configuration, turn) = match addition {
            Addition::Protection(_) => (Configuration::NAMED, &self.named_turn),
            Addition::Return(_) => (Configuration::RETURNING, &self.returning_turn),
        };
        let protect = self.mirrors.of(Configuration::PROTECT);
        let callee = protect.and_then(|mirror| Callee::of(mirror.borrow().as_ref()?));
        let (callee, tokens) = callee.zip(self.path.tokens()).ok_or("holdfast is being installed or upgraded")?;
        let turn = turn.lock().await;
        let stored = loop {
            let stored = configuration.get(&self.client).await.map_err(|error| error.to_string())?;
            if stored.is_null() {
                return Err(format!("the webhook configuration {} is missing", configuration.name));
            }
            let wanted = self.with(&addition, &stored, &callee, &tokens).await?;
            match wanted.store(&self.client, &stored, &callee, &tokens).await {
                Ok(stored) => break stored,
                Err(Obstacle::Raced) => {}
                Err(Obstacle::Failed(problem)) => return Err(problem),
            }
        };
        drop(turn);
        probe::until_in_use(&self.client, &self.own_namespace, &stored).await
    }

    async fn with(
        &self,
        addition: &Addition,
        stored: &Value,
        callee: &Callee,
        tokens: &Tokens,
    ) -> Result<Wanted, String> {
        match addition {
            Addition::Protection(expected) => {
                let view = stored.annotation(VIEW).map(View::from_path);
                let all = match self.protections.all().filter(|indexed| Some(View::of(indexed)) == view) {
                    Some(indexed) => indexed,
                    None => Stored::list(&self.client, None).await.map_err(|error| error.to_string())?,
                };
                let plan = WebhookPlan::new(callee, tokens, &self.own_namespace, &all);
                Ok(plan.named(&expected.added_to(Expected::all_in(stored))))
            }
            Addition::Return(subject) => {
                let mut returning = Returning::in_configuration(stored);
                returning.add(subject, Timestamp::now());
                Ok(Wanted::new(Configuration::RETURNING, returning.webhooks(callee, &tokens.current)))
            }
        }
    }
}

async fn within(deadline: Duration, work: impl Future<Output = Result<(), String>>) -> Result<(), String> {
    timeout(deadline, work).await.unwrap_or_else(|_| Err("the API server took too long".into()))
}
