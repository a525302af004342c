//! What admission does with copies, and their expiry.

use std::collections::HashSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube::Client;
use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use serde_json::json;
use tokio::sync::Semaphore;

use super::callers::Callers;
use super::format::{self, Header};
use super::rules::{self, Limits, Saving};
use super::shelf::{Shelf, Shelved};
use super::{Copy, Errand, Failure, Sighting, Target};
use crate::admission::{Resource, User};
use crate::base::kind::Kind;
use crate::base::object::Object;
use crate::cluster::Api;

/// Another replica writes the same copy only when two requests race for one object.
const ATTEMPTS: usize = 5;
/// How many copies may be read or written at once. Each takes a few MiB at worst, however small its review.
const TURNS: usize = 12;
const MAX_SETTLED: usize = 10_000;

pub struct Store {
    client: Client,
    shelf: Shelf,
    callers: Callers,
    limits: Limits,
    /// The uids of live objects that no copy of an earlier object can replace any more. It spares their updates a call.
    settled: Mutex<HashSet<String>>,
    turns: Semaphore,
    expired: Counter,
}

pub enum Outcome {
    Nothing,
    Saved {
        fields: Vec<String>,
        expires: Timestamp,
    },
    /// The object was created again without its copy.
    Bypassed(Box<Header>),
}

impl Store {
    pub fn new(client: &Client, namespace: &str, limits: Limits, expired: Counter) -> Arc<Self> {
        let shelf = Shelf::new(client, namespace);
        Arc::new(Self {
            client: client.clone(),
            shelf,
            callers: Callers::new(client),
            limits,
            settled: Mutex::default(),
            turns: Semaphore::new(TURNS),
            expired,
        })
    }

    pub fn shelf(&self) -> &Shelf {
        &self.shelf
    }

    /// The copy that a CREATE of `target` gets.
    pub async fn returning(
        &self,
        target: &Target,
        creator: &User,
        resource: &Resource,
        caller: IpAddr,
    ) -> Result<Option<Copy>, Failure> {
        let _turn = self.turns.acquire().await;
        let Some(shelved) = self.shelf.get(target).await? else { return Ok(None) };
        let header = shelved.header()?;
        if !header.returns {
            return Ok(None);
        }
        self.callers.check(caller).await?;
        let (namespace, may_get) =
            tokio::join!(self.shelf.namespace_of(target), self.may_get(target, creator, resource));
        if !header.is_valid(namespace?.uid(), Timestamp::now()) {
            return Ok(None);
        }
        if may_get? { shelved.open().map(Some) } else { Err(Failure::MayNotRead) }
    }

    async fn may_get(&self, target: &Target, user: &User, resource: &Resource) -> Result<bool, Failure> {
        let attributes = json!({
            "verb": "get", "group": resource.group, "resource": resource.resource,
            "namespace": target.namespace, "name": target.name,
        });
        let question = json!({"spec": {
            "user": user.username, "groups": user.groups, "uid": user.uid, "extra": user.extra, "resourceAttributes": attributes,
        }});
        Ok(Api::new(&self.client, &Kind::ACCESS_REVIEW, None).create(&question).await?["status"]["allowed"] == true)
    }

    /// Whether `run` would surely do nothing.
    pub fn can_skip(&self, errand: &Errand, dry_run: bool) -> bool {
        matches!(errand, Errand::Outdate(sighting) if dry_run || (!sighting.is_last && self.settled.lock().contains(&sighting.uid)))
    }

    pub async fn run(&self, errand: &Errand, dry_run: bool, caller: IpAddr) -> Result<Outcome, Failure> {
        if !matches!(errand, Errand::Outdate(_)) {
            self.callers.check(caller).await?;
        }
        let mut attempts = 1;
        loop {
            let outcome = match errand {
                Errand::Save(copy) => self.save(copy, |_| true, dry_run).await,
                Errand::Refresh(copy) => {
                    let is_of_its_delete = |header: &Header| header.returns && header.uid == copy.object.uid();
                    self.save(copy, |existing| existing.is_some_and(is_of_its_delete), dry_run).await
                }
                Errand::Outdate(sighting) => self.outdate(sighting, caller).await,
            };
            match outcome {
                Err(Failure::Api(error)) if matches!(error.code, 404 | 409) && attempts < ATTEMPTS => attempts += 1,
                outcome => return outcome,
            }
        }
    }

    async fn save(
        &self,
        copy: &Copy,
        is_wanted: impl Fn(Option<&Header>) -> bool,
        dry_run: bool,
    ) -> Result<Outcome, Failure> {
        let _turn = self.turns.acquire().await;
        let namespace = self.shelf.namespace_of(&copy.target).await?;
        // Nothing could ever come back into it, and its teardown must not wait for us.
        if namespace.is_being_deleted() {
            return Ok(Outcome::Nothing);
        }
        let (now, existing) = (Timestamp::now(), self.shelf.get(&copy.target).await?);
        let before =
            existing.as_ref().and_then(|one| one.header().ok()).filter(|one| one.is_valid(namespace.uid(), now));
        if !is_wanted(before.as_ref()) {
            return Ok(Outcome::Nothing);
        }
        let merged = match before.as_ref().map(|before| (rules::saving(copy, before), before)) {
            Some((Saving::Skip, before)) => {
                return Ok(Outcome::Saved { fields: copy.fields.clone(), expires: before.expires });
            }
            Some((Saving::Merge, _)) => {
                existing.as_ref().and_then(|old| Some(rules::merged(copy, &old.open().ok()?))).transpose()?
            }
            Some((Saving::Write, _)) | None => None,
        };
        let expires = now.saturating_add(self.limits.lifetime).unwrap_or(Timestamp::MAX);
        let (header, secret) = format::encode(merged.as_ref().unwrap_or(copy), namespace.uid(), now, expires)?;
        if before.is_none_or(|before| header.bytes > before.bytes) {
            self.check_quota(&header).await?;
        }
        if !dry_run {
            self.shelf.put(secret, existing.as_ref()).await?;
        }
        Ok(Outcome::Saved { fields: copy.fields.clone(), expires })
    }

    async fn check_quota(&self, new: &Header) -> Result<(), Failure> {
        let shelved = self.shelf.list(Some(&new.target.namespace)).await?;
        let headers = shelved.iter().filter_map(|one| one.header().ok());
        let others: Vec<Header> = headers
            .filter(|other| other.target != new.target && other.is_valid(&new.namespace_uid, new.saved))
            .collect();
        if self.limits.allow(new, &others) { Ok(()) } else { Err(Failure::OverQuota(self.limits)) }
    }

    async fn outdate(&self, sighting: &Sighting, caller: IpAddr) -> Result<Outcome, Failure> {
        let shelved = match self.shelf.get_header(&sighting.target).await {
            // Without the right, no copy of ours can come back either.
            Err(error) if error.is_forbidden() => None,
            read => read?,
        };
        let header = shelved.as_ref().and_then(|one| one.header().ok()).filter(|one| one.is_outdated_by(sighting));
        let mut outcome = Outcome::Nothing;
        if let Some((shelved, header)) = shelved.zip(header) {
            self.callers.check(caller).await?;
            let mut outdated = header.clone();
            (outdated.returns, outdated.resource_version) = (false, sighting.resource_version.clone());
            let is_bypassed = header.was_bypassed_by(sighting)
                && header.is_valid(self.shelf.namespace_of(&header.target).await?.uid(), Timestamp::now());
            self.shelf.put_header(&outdated, &shelved).await?;
            if is_bypassed {
                outcome = Outcome::Bypassed(Box::new(header));
            }
        }
        let mut settled = self.settled.lock();
        if settled.len() >= MAX_SETTLED {
            settled.clear();
        }
        settled.insert(sighting.uid.clone());
        Ok(outcome)
    }

    /// Deletes expired copies, for ever. They stop being used at their time, whenever this gets to them.
    pub async fn sweep(self: Arc<Self>) {
        let pause = (self.limits.lifetime / 4).clamp(Duration::from_secs(1), Duration::from_secs(3600));
        loop {
            match self.shelf.list(None).await {
                Ok(all) => {
                    for shelved in all {
                        self.remove_if_expired(&shelved).await;
                    }
                }
                Err(error) if error.is_forbidden() => {}
                Err(error) => tracing::warn!(problem = %error, "cannot list the copies"),
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn remove_if_expired(&self, shelved: &Shelved) {
        let Some(Header { target, .. }) = shelved.header().ok().filter(|header| header.expires <= Timestamp::now())
        else {
            return;
        };
        match self.shelf.remove(shelved).await {
            Ok(()) => {
                self.expired.inc();
                tracing::info!(namespace = target.namespace, object = target.reference(), "deleted an expired copy");
            }
            Err(error) if error.is_conflict() => {}
            Err(error) => tracing::warn!(copy = shelved.name(), problem = %error, "cannot delete an expired copy"),
        }
    }
}
