//! The calls that read and write copies, with the rights of whoever holds the client.

use kube::Client;
use serde_json::{Value, json};

use super::format::{self, Header, MARK};
use super::{Copy, Failure, Target};
use crate::base::kind::Kind;
use crate::base::object::{self, Object};
use crate::cluster::{Api, Error, Selector};

pub struct Shelf {
    client: Client,
    secrets: Api,
}

/// A copy's Secret. Not `Debug`: it may hold values.
pub struct Shelved(Value);

impl Shelved {
    pub fn header(&self) -> Result<Header, Failure> {
        Header::read(&self.0)
    }

    pub fn open(&self) -> Result<Copy, Failure> {
        format::decode(&self.header()?, &self.0)
    }

    pub fn name(&self) -> &str {
        self.0.name()
    }
}

impl Shelf {
    /// `namespace` is holdfast's own.
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self { client: client.clone(), secrets: Api::new(client, &Kind::SECRET, Some(namespace)) }
    }

    pub async fn get(&self, target: &Target) -> Result<Option<Shelved>, Error> {
        Ok(self.secrets.get(&format::secret_name(target)).await?.map(Shelved))
    }

    /// Without the values.
    pub async fn get_header(&self, target: &Target) -> Result<Option<Shelved>, Error> {
        Ok(self.secrets.get_metadata(&format::secret_name(target)).await?.map(Shelved))
    }

    /// The copies of one namespace or of all, without their values.
    pub async fn list(&self, namespace: Option<&str>) -> Result<Vec<Shelved>, Error> {
        let labels = namespace.map_or(MARK.into(), |namespace| format!("{MARK}={namespace}"));
        let secrets =
            self.secrets.list(Selector { labels: &labels, metadata_only: true, ..Selector::default() }).await?;
        Ok(secrets.into_iter().map(Shelved).collect())
    }

    /// Needs no right but `create`: a dry run of it is a conflict if the name is taken.
    pub async fn surely_holds(&self, target: &Target) -> bool {
        let probe = json!({"metadata": {"name": format::secret_name(target)}});
        self.secrets.create_in_dry_run(&probe).await.is_err_and(|error| error.is_conflict())
    }

    /// A conflict unless `existing` is still what is stored.
    pub async fn put(&self, mut secret: Value, existing: Option<&Shelved>) -> Result<(), Error> {
        let Some(Shelved(existing)) = existing else { return self.secrets.create(&secret).await.map(drop) };
        object::set(&mut secret, &["metadata", "resourceVersion"], existing.resource_version().into());
        self.secrets.replace(&secret).await.map(drop)
    }

    pub async fn put_header(&self, header: &Header, Shelved(existing): &Shelved) -> Result<(), Error> {
        let metadata = json!({"resourceVersion": existing.resource_version(), "annotations": {MARK: header.text()}});
        self.secrets.merge(existing.name(), &json!({"metadata": metadata})).await.map(drop)
    }

    pub async fn remove(&self, Shelved(existing): &Shelved) -> Result<(), Error> {
        self.secrets.delete_unchanged(existing.name(), existing.uid(), existing.resource_version()).await
    }

    /// The target's Namespace, or null. For a cluster-scoped object, kube-system stands for the cluster.
    pub async fn namespace_of(&self, target: &Target) -> Result<Value, Error> {
        let name = if target.namespace.is_empty() { "kube-system" } else { &target.namespace };
        Ok(Api::new(&self.client, &Kind::NAMESPACE, None).get_metadata(name).await?.unwrap_or_default())
    }
}
