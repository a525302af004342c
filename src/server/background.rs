//! Starts the tasks that the flags ask for.

use std::sync::Arc;

use anyhow::Result;
use tokio::task::JoinSet;

use super::Options;
use crate::cluster::events::Events;
use crate::cluster::watch::Watcher;
use crate::jobs::defer::Controller;
use crate::jobs::hold::Hold;
use crate::jobs::registration;
use crate::jobs::reload::Reload;
use crate::services::copies::{Limits, Store};
use crate::services::index::Index;
use crate::services::metrics::Metrics;
use crate::services::protections::Protections;
use crate::services::tls::files::{Files, Loaded};
use crate::services::tls::{Address, Serving, Trust, self_issued};

pub struct Background<'a> {
    pub options: &'a Options,
    pub namespace: &'a str,
    /// `None` without a cluster.
    pub watcher: Option<&'a Watcher>,
    pub tasks: JoinSet<()>,
}

/// Done before anything is registered, so that a bad file changes nothing in the cluster.
pub fn load_certificate_files(options: &Options) -> Result<Option<(Files, Loaded)>> {
    let Some((certificate, key)) = options.tls_cert.clone().zip(options.tls_key.clone()) else { return Ok(None) };
    // In a trial nothing else would inject a bundle, so the chain itself stands in for its CA.
    let authority = options.tls_ca.clone().or_else(|| options.advertise_url.as_ref().map(|_| certificate.clone()));
    let files = Files { certificate, key, authority };
    let loaded = files.load()?;
    Ok(Some((files, loaded)))
}

impl Background<'_> {
    pub fn keep_certificate(&mut self, files: Option<(Files, Loaded)>, serving: Arc<Serving>) {
        let (options, namespace) = (self.options, self.namespace.to_owned());
        let address = options.advertise_url.clone().unwrap_or(Address::Service { namespace: namespace.clone() });
        if let Some((files, loaded)) = files {
            let trust =
                self.watcher.filter(|_| files.authority.is_some()).map(|watcher| Trust::watch(watcher, address));
            self.tasks.spawn(files.keep(loaded, trust, serving));
        } else if let Some(watcher) = self.watcher {
            self.tasks.spawn(self_issued::keep(watcher.clone(), namespace, address, options.ca_lifetime, serving));
        }
    }

    /// Returns the index, which admission and Reload read.
    pub fn start_protections(&mut self) -> Arc<Protections> {
        let protections = Protections::new(self.watcher.cloned());
        if let Some(watcher) = self.watcher.cloned() {
            let own_namespace = self.namespace.to_owned();
            self.tasks.spawn(protections.clone().follow());
            self.tasks
                .spawn(registration::Controller { watcher, protections: protections.clone(), own_namespace }.run());
        }
        protections
    }

    /// `None` without a cluster.
    pub fn start_copies(&mut self, metrics: &Metrics) -> Option<Arc<Store>> {
        let Options { copy_lifetime: lifetime, copy_quota: copies, copy_quota_mib: mebibytes, .. } = *self.options;
        let limits = Limits { lifetime, copies, mebibytes };
        let store = Store::new(&self.watcher?.clients.calls, self.namespace, limits, metrics.copies_expired.clone());
        self.tasks.spawn(store.clone().sweep());
        Some(store)
    }

    /// Returns Reload if it is on, since admission needs it too.
    pub fn start_reload(
        &mut self,
        protections: &Arc<Protections>,
        events: &Events,
        metrics: &Arc<Metrics>,
    ) -> Option<Arc<Reload>> {
        let watcher = self.watcher.filter(|_| self.options.enable_reload)?;
        let (protections, excluded) = (protections.clone(), &self.options.no_reload_in);
        let reload =
            Reload::new(watcher.clone(), protections, events.clone(), metrics.clone(), self.namespace, excluded);
        self.tasks.spawn(reload.clone().run());
        Some(reload)
    }

    /// Returns Hold if it is on, since admission needs it too.
    pub fn start_controllers(&mut self, events: &Events, metrics: &Arc<Metrics>) -> Option<Arc<Hold>> {
        let (watcher, holds) = (self.watcher?, !self.options.disable_hold);
        self.tasks.spawn(events.clone().deliver(watcher.clients.calls.clone()));
        let index = Index::new(watcher.clone());
        if holds || self.options.enable_deferred {
            self.tasks.spawn(index.clone().follow_crds());
        }
        if self.options.enable_deferred {
            let (watcher, index, not_ready) = (watcher.clone(), index.clone(), metrics.deferred_not_ready.clone());
            self.tasks.spawn(Controller { watcher, index, indexes_data: holds, not_ready }.run());
        }
        holds.then(|| {
            self.tasks.spawn(index.clone().follow_data());
            let hold = Hold::new(
                watcher.clone(),
                index,
                events.clone(),
                metrics.clone(),
                self.namespace,
                self.options.soft_wait,
            );
            self.tasks.spawn(hold.clone().release_pods());
            hold
        })
    }
}
