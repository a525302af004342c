//! The second lock on copies, for whoever has learnt the secret path: a caller whose address is an ordinary Pod's is not
//! the API server, and may neither read nor plant one.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::{Duration, Instant};

use kube::Client;
use parking_lot::Mutex;

use super::Failure;
use crate::base::json::Value;
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::{Api, Selector};
use crate::model::needs::has_ended;

/// Finding a Pod by its address is costly in a large cluster, and the API server's address seldom changes.
const TRUSTED_FOR: Duration = Duration::from_secs(600);
const DEADLINE: Duration = Duration::from_secs(2);

pub struct Callers {
    pods: Api,
    trusted: Mutex<HashMap<IpAddr, Instant>>,
}

impl Callers {
    pub fn new(client: &Client) -> Self {
        Self { pods: Api::new(client, &Kind::POD, None), trusted: Mutex::default() }
    }

    /// Passes if it cannot tell, as without Hold's right to list Pods, and then asks again next time.
    pub async fn check(&self, caller: IpAddr) -> Result<(), Failure> {
        let caller = caller.to_canonical();
        let is_fresh = |since: &Instant| since.elapsed() < TRUSTED_FOR;
        if caller == Ipv4Addr::LOCALHOST
            || caller == Ipv6Addr::LOCALHOST
            || self.trusted.lock().get(&caller).is_some_and(is_fresh)
        {
            return Ok(());
        }
        let fields = format!("status.podIP={caller}");
        let pods = self.pods.list(Selector { fields: &fields, ..Selector::default() });
        let Ok(Ok(pods)) = tokio::time::timeout(DEADLINE, pods).await else { return Ok(()) };
        if pods.iter().any(is_ordinary) {
            return Err(Failure::SentByAPod);
        }
        let mut trusted = self.trusted.lock();
        trusted.retain(|_, since| is_fresh(since));
        trusted.insert(caller, Instant::now());
        Ok(())
    }
}

/// The API server calls from a node's address, or through an agent in kube-system. A finished Pod has given its address up.
fn is_ordinary(pod: &Value) -> bool {
    pod["spec"]["hostNetwork"] != true && pod.namespace() != "kube-system" && !has_ended(pod)
}
