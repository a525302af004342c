//! Finds, merges and reads kubeconfig files. No error quotes one, since it may hold a token.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::http::Uri;
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Config;
use kube::config::Cluster;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::Value;

use super::proxy;
use crate::base::object::Object;
use crate::base::text::{listed, quoted};
use crate::cli::files::broken_file;
use crate::cluster::NoCluster;
use crate::manifest;

/// Each document with its file, in the order in which they win.
pub struct Kubeconfig(Vec<(PathBuf, Value)>);

/// A cluster, a user or a context.
#[derive(Default)]
pub struct Entry {
    pub name: String,
    pub file: PathBuf,
    pub settings: Value,
}

/// What one context selects.
pub struct Chosen {
    pub config: Config,
    pub cluster: Entry,
    pub user: Entry,
}

impl Kubeconfig {
    /// `None` if none is set: no flag, no KUBECONFIG and no ~/.kube/config.
    pub fn find(flag: Option<PathBuf>) -> Result<Option<Self>> {
        if let Some(path) = flag {
            return Self::merge([path]).map(Some);
        }
        // One that we may not look at is there, and an error.
        let is_there = |path: &PathBuf| {
            use std::io::ErrorKind::{NotADirectory, NotFound};
            !path.metadata().is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
        };
        let Some(list) = std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
            // In a container, HOME may be a folder of root's.
            let usual = std::env::home_dir().map(|home| home.join(".kube/config"));
            return usual.filter(|path| path.symlink_metadata().is_ok()).map(|path| Self::merge([path])).transpose();
        };
        let paths: Vec<PathBuf> = std::env::split_paths(&list).filter(is_there).collect();
        ensure!(!paths.is_empty(), NoCluster(format!("KUBECONFIG names no file that exists ({})", list.display())));
        Self::merge(paths).map(Some)
    }

    fn merge(paths: impl IntoIterator<Item = PathBuf>) -> Result<Self> {
        let mut documents = Vec::new();
        for path in paths {
            documents.extend(read(&path)?.into_iter().map(|document| (path.clone(), document)));
        }
        Ok(Self(documents))
    }

    pub fn choose(&self, context: Option<&str>) -> Result<Chosen> {
        let current = self.0.iter().map(|(_, document)| document["current-context"].text());
        let Some(name) = context.into_iter().chain(current).find(|name| !name.is_empty()) else {
            bail!(NoCluster("the kubeconfig has no current context".into()));
        };
        let context = self.entry("context", name).map_err(|error| anyhow!("{error}; choose one with --context"))?;
        let cluster = self.entry("cluster", context.settings["cluster"].text())?;
        // Without a user, kubectl goes on as nobody.
        let user = self.entry("user", context.settings["user"].text()).unwrap_or_default();
        let mut config = reach(&cluster).with_context(|| cluster.describe("cluster"))?;
        if !user.settings.is_null() {
            config.auth_info = user.typed().with_context(|| user.describe("user"))?;
        }
        for path in [&mut config.auth_info.client_certificate, &mut config.auth_info.client_key].into_iter().flatten() {
            *path = user.beside(path).to_string_lossy().into_owned();
        }
        match &context.settings["namespace"] {
            Value::Null => {}
            Value::String(namespace) => config.default_namespace.clone_from(namespace),
            _ => bail!("{}: its namespace is not text; put it in quotes", context.describe("context")),
        }
        Ok(Chosen { config, cluster, user })
    }

    fn entry(&self, kind: &str, name: &str) -> Result<Entry> {
        let all = || {
            let list = format!("{kind}s");
            self.0.iter().flat_map(move |(file, document)| document[&list].items().iter().map(move |item| (file, item)))
        };
        let Some((file, item)) = all().find(|(_, item)| item["name"] == name) else {
            let known = listed(all().map(|(_, item)| quoted(item["name"].text())));
            let known = if known.is_empty() { "none" } else { &known };
            bail!("the kubeconfig has no {kind} {}; it has {known}", quoted(name));
        };
        // To kubectl, an empty setting is no setting.
        let is_set = |(_, value): &(&String, &Value)| !crate::base::object::is_empty(Some(value));
        let settings = item[kind].entries().filter(is_set).map(|(key, value)| (key.clone(), value.clone())).collect();
        Ok(Entry { name: name.into(), file: file.clone(), settings })
    }
}

impl Entry {
    pub fn describe(&self, kind: &str) -> String {
        format!("the {kind} {} in {}", quoted(&self.name), self.file.display())
    }

    /// A relative path starts at the kubeconfig's folder.
    pub fn beside(&self, path: &str) -> PathBuf {
        self.file.with_file_name("").join(path)
    }

    fn typed<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(&self.settings).map_err(|_| {
            let is_wrong = |(key, value): &(&String, &Value)| {
                T::deserialize(Value::from_iter([(key.to_string(), (*value).clone())])).is_err()
            };
            anyhow!("{} is not valid", self.settings.entries().find(is_wrong).map_or("it", |(key, _)| key))
        })
    }

    pub fn authority(&self) -> Result<Option<Vec<u8>>> {
        pem(&self.settings, "certificate-authority", &self.beside(""))
    }
}

/// The PEM text that `settings` has under `key-data`, or in the file under `key`.
pub fn pem(settings: &Value, key: &str, folder: &Path) -> Result<Option<Vec<u8>>> {
    match (settings[format!("{key}-data")].text(), settings[key].text()) {
        ("", "") => Ok(None),
        ("", path) => {
            let path = folder.join(path);
            std::fs::read(&path).map(Some).with_context(|| format!("cannot read {key} {}", path.display()))
        }
        (data, _) => {
            let decoded = BASE64_STANDARD.decode(data.replace(['\r', '\n'], ""));
            decoded.map(Some).map_err(|_| anyhow!("{key}-data is not base64"))
        }
    }
}

/// The documents of one file.
pub fn read(path: &Path) -> Result<Vec<Value>> {
    let name = path.display().to_string();
    let file = std::fs::File::open(path).with_context(|| format!("cannot read the kubeconfig {name}"))?;
    let broken = |broken| broken_file(&name, &broken).context("the kubeconfig is not valid");
    let text = manifest::read(name.clone(), file)?.text.map_err(broken)?;
    let documents: Vec<Value> =
        manifest::documents(&text).map(|document| document.content.map_err(broken)).collect::<Result<_>>()?;
    let is_kubeconfig = |document: &Value| {
        let is_list = |key: &&str| document[key].is_array() || document[key].is_null();
        (document.is_object() || document.is_null())
            && matches!(document.kind(), "" | "Config")
            && (document["current-context"].is_string() || document["current-context"].is_null())
            && ["clusters", "contexts", "users"].iter().all(is_list)
    };
    ensure!(documents.iter().all(is_kubeconfig), "{name} is not a valid kubeconfig; kubectl config view will say why");
    Ok(documents)
}

fn reach(entry: &Entry) -> Result<Config> {
    let cluster: Cluster = entry.typed()?;
    let server = cluster.server.context("it has no server")?;
    let authority = entry.authority()?;
    let insecure = cluster.insecure_skip_tls_verify.unwrap_or_default();
    let scheme = if authority.is_some() || insecure { "https" } else { "http" };
    let url = proxy::with_scheme(&server, scheme).context("its server is not a URL")?;
    let mut config = trusting(url, authority.as_deref(), cluster.proxy_url.as_deref())?;
    config.accept_invalid_certs = insecure;
    config.tls_server_name = cluster.tls_server_name;
    Ok(config)
}

/// Without an `authority`, the system's are trusted. Without a `proxy`, the environment says which to use.
pub fn trusting(url: Uri, authority: Option<&[u8]>, proxy: Option<&str>) -> Result<Config> {
    let mut config = Config::new(url);
    config.proxy_url = proxy::choose(&config.cluster_url, proxy, |name| std::env::var(name).ok())?;
    if let Some(pem) = authority {
        let certificates: Vec<_> = CertificateDer::pem_slice_iter(pem).flatten().map(|der| der.to_vec()).collect();
        ensure!(!certificates.is_empty(), "its certificate authority holds no PEM certificate");
        config.root_cert = Some(certificates);
    } else if config.cluster_url.scheme_str() == Some("http") && config.proxy_url.is_none() {
        // Plain HTTP must work on a system that has no authorities.
        config.root_cert = Some(Vec::new());
    }
    Ok(config)
}
