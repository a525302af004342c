//! The secret in the path of the webhooks that do holdfast's work. The API server does not prove who it is, but only it is
//! told this.
//!
//! The secret lives in an annotation of `Configuration::LABELLED`, whose webhooks show it anyway. So every replica learns it
//! from one watch, in every certificate mode. Registration writes it; the routes read it here.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use parking_lot::RwLock;
use ring::rand::SystemRandom;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::configurations::{Configuration, Mirrors};
use crate::base::json::Value;
use crate::base::object::Object;

/// A secret path is `/private/TOKEN/ROUTE`.
pub const PREFIX: &str = "/private/";
pub const TOKENS: &str = "holdfast.dev/path";
/// Set once the API server calls the secret path. From then on the public routes only check.
pub const IN_FORCE: &str = "holdfast.dev/in-force";

const TOKEN_BYTES: usize = 20;
/// Bounds the reads that callers with a wrong token can cause.
const READ_PAUSE: Duration = Duration::from_millis(200);

/// Not `Debug`.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub current: String,
    pub since: Timestamp,
    /// Accepted until no API server can still be using it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<String>,
}

impl Tokens {
    pub fn in_configuration(labelled: &Value) -> Option<Self> {
        let tokens: Self = serde_json::from_str(labelled.annotation(TOKENS)?).ok()?;
        let is_sound = |token: &String| {
            token.len() == 2 * TOKEN_BYTES && token.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
        };
        (is_sound(&tokens.current) && tokens.previous.iter().all(is_sound)).then_some(tokens)
    }

    /// `None` if the system has no randomness to give.
    pub fn generate(previous: Option<String>, now: Timestamp) -> Option<Self> {
        let bytes = ring::rand::generate::<[u8; TOKEN_BYTES]>(&SystemRandom::new()).ok()?.expose();
        Some(Self { current: bytes.iter().map(|byte| format!("{byte:02x}")).collect(), since: now, previous })
    }

    /// For text from the API server, which may quote a webhook.
    pub fn hidden_in(&self, text: &str) -> String {
        self.all().fold(text.into(), |text, token| text.replace(token, "***"))
    }

    fn all(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.current).chain(&self.previous)
    }

    fn include(&self, offered: &str) -> bool {
        self.all().fold(false, |found, token| found | bool::from(token.as_bytes().ct_eq(offered.as_bytes())))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HandOver {
    Unknown,
    /// The API server may know only the public routes, so those do the work.
    Ahead,
    /// For good: deleting a configuration does not open this replica to strangers again.
    Done,
}

pub struct SecretPath {
    /// `None` without a cluster.
    client: Option<Client>,
    state: RwLock<(HandOver, Option<Tokens>)>,
    /// When the last read for an unknown token began.
    last_read: Mutex<Option<Instant>>,
}

impl SecretPath {
    pub fn new(client: Option<Client>) -> Arc<Self> {
        let hand_over = if client.is_some() { HandOver::Unknown } else { HandOver::Ahead };
        Arc::new(Self { client, state: RwLock::new((hand_over, None)), last_read: Mutex::default() })
    }

    pub async fn follow(self: Arc<Self>, mirrors: Mirrors) {
        let Some(mut mirror) = mirrors.of(Configuration::LABELLED).cloned() else { return };
        loop {
            mirror.borrow_and_update().iter().for_each(|labelled| self.learn(labelled));
            if mirror.changed().await.is_err() {
                return;
            }
        }
    }

    /// The last tokens outlive their configuration, since the other configurations still use them.
    pub fn learn(&self, labelled: &Value) {
        let (hand_over, tokens) = &mut *self.state.write();
        let is_done = *hand_over == HandOver::Done || labelled.annotation(IN_FORCE).is_some();
        *hand_over = if is_done { HandOver::Done } else { HandOver::Ahead };
        *tokens = Tokens::in_configuration(labelled).or(tokens.take());
    }

    pub fn hand_over(&self) -> HandOver {
        self.state.read().0
    }

    pub fn tokens(&self) -> Option<Tokens> {
        self.state.read().1.clone()
    }

    /// The API server may learn of a new token before this replica does, so an unknown one is looked up.
    pub async fn admits(&self, offered: &str) -> bool {
        let is_known = || self.state.read().1.as_ref().is_some_and(|tokens| tokens.include(offered));
        if is_known() {
            return true;
        }
        let Some(client) = &self.client else { return false };
        let arrived = Instant::now();
        let mut last_read = self.last_read.lock().await;
        if last_read.is_none_or(|began| began < arrived) {
            sleep_until(last_read.map_or(arrived, |began| began + READ_PAUSE)).await;
            *last_read = Some(Instant::now());
            Configuration::LABELLED.get(client).await.iter().for_each(|labelled| self.learn(labelled));
        }
        is_known()
    }
}

#[tokio::test]
async fn both_tokens_pass_during_an_overlap_and_the_public_routes_never_reopen() {
    use crate::base::json::json;

    let first = Tokens::generate(None, Timestamp::UNIX_EPOCH).unwrap();
    let second = Tokens::generate(Some(first.current.clone()), Timestamp::UNIX_EPOCH).unwrap();
    let stored =
        |tokens: &Tokens| json!({"metadata": {"annotations": {TOKENS: json!(tokens).to_string(), IN_FORCE: "true"}}});
    let path = SecretPath::new(None);
    assert!(!path.admits("").await && path.hand_over() == HandOver::Ahead);

    path.learn(&stored(&second));
    assert!(path.admits(&first.current).await && path.admits(&second.current).await);
    assert!(!path.admits(&second.current[1..]).await && !path.admits("").await);

    path.learn(&stored(&Tokens { previous: None, ..second.clone() }));
    path.learn(&Value::Null);
    assert!(!path.admits(&first.current).await && path.admits(&second.current).await);
    assert_eq!(path.hand_over(), HandOver::Done);

    assert!(Tokens::in_configuration(&stored(&Tokens { current: String::new(), ..first })).is_none());
    assert_eq!(second.hidden_in(&format!("at /private/{}/x", second.current)), "at /private/***/x");
}
