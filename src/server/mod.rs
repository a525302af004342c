//! `holdfast serve`: wires the routes, the certificate and the background tasks together.

mod background;
mod body;
mod heavy;
mod listener;
mod liveness;
mod logging;
mod ops;
mod options;
mod protect;
mod register;
mod waiting;
mod webhooks;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::timeout;

pub use listener::runtime;
pub use options::Options;

use crate::cluster::events::Events;
use crate::cluster::watch::Watcher;
use crate::cluster::{Clients, NoCluster};
use crate::fields::managed::Deployers;
use crate::services::audit::Audit;
use crate::services::metrics::Metrics;
use crate::services::tls::{Address, Serving};
use background::Background;
use listener::{Shutdown, bind};
use webhooks::Webhooks;

pub use crate::services::install::DEFAULT_NAMESPACE;
/// The API server waits no longer for a review.
const DRAIN_DEADLINE: Duration = Duration::from_secs(10);

/// With `--tls-cert`, Protect also works if there is nothing to `connect` to, though it then sends no Events.
pub async fn serve(options: Options, namespace: &str, connect: impl Future<Output = Result<Clients>>) -> Result<()> {
    let metrics = Arc::new(Metrics::default());
    let log = logging::start(options.log_level, &metrics)?;
    allow_many_connections();
    let outcome = run(&options, namespace, connect, metrics).await;
    log.flush();
    outcome
}

/// Through a proxy each watch is a connection of its own, and a container may start with a soft limit of 1,024 open files.
fn allow_many_connections() {
    let files = getrlimit(Resource::Nofile);
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files }) {
        tracing::debug!(%error, "cannot raise the limit of open files");
    }
}

async fn run(
    options: &Options,
    namespace: &str,
    connect: impl Future<Output = Result<Clients>>,
    metrics: Arc<Metrics>,
) -> Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let watcher = match connect.await {
        Ok(clients) => Some(Watcher { clients, errors: metrics.watch_errors.clone() }),
        Err(error) if !error.is::<NoCluster>() => return Err(error),
        Err(error) if options.tls_cert.is_none() || options.advertise_url.is_some() => return Err(error),
        Err(error) => {
            tracing::warn!(problem = format!("{error:#}"), "no cluster: serving Protect alone, without Events");
            None
        }
    };
    let audit =
        Audit::open(options.audit_log.as_deref(), metrics.clone()).context("cannot open --audit-log for appending")?;
    let (webhook_socket, ops_socket) = (bind("--listen", options.listen)?, bind("--ops-listen", options.ops_listen)?);
    let files = background::load_certificate_files(options)?;
    if let (Some(watcher), Some(Address::Url { url, .. })) = (&watcher, &options.advertise_url) {
        register::register(&watcher.clients.calls, options, namespace, url).await?;
    }

    let (serving, events) = (Serving::new(metrics.certificate_expiry.clone()), Events::new(metrics.dropped("events")));
    let mut background = Background { options, namespace, watcher: watcher.as_ref(), tasks: JoinSet::new() };
    background.keep_certificate(files, serving.clone());
    let hold = background.start_controllers(&events, &metrics);
    let protections = background.start_protections();
    let reload = background.start_reload(&protections, &events, &metrics);
    let copies = background.start_copies(&metrics);
    let mut tasks = background.tasks;
    let webhooks = Arc::new(Webhooks {
        deployers: Deployers::with(&options.deployers),
        audit,
        events,
        metrics: metrics.clone(),
        hold,
        reload,
        protections,
        copies,
        budget: body::Budget::default(),
        waiting: waiting::WaitingRoom::default(),
        heavy: heavy::HeavyThread::start()?,
        background: tokio::runtime::Handle::current(),
    });
    let shutdown = Shutdown::default();
    let acceptor = Arc::new(serving.server_config()?).into();
    let router = webhooks::router(webhooks.clone(), options.bench_baseline);
    let (reviews, reviews_ended) = listener::accept_on_own_thread(webhook_socket, acceptor, router, shutdown.clone())?;
    let liveness = liveness::Liveness::new(reviews, webhooks.heavy.clone());
    tasks.spawn(listener::accept(
        ops_socket,
        None,
        ops::router(serving, metrics, liveness, shutdown.draining.clone()),
        shutdown.clone(),
    ));
    tracing::info!(version = env!("CARGO_PKG_VERSION"), listen = %options.listen, ops = %options.ops_listen, "started");

    let delay = tokio::select! {
        _ = terminate.recv() => options.shutdown_delay,
        _ = interrupt.recv() => Duration::ZERO,
        // A replica that has lost a thread or a task must not go on looking healthy.
        _ = reviews_ended => bail!("the thread that serves reviews ended; this is a bug"),
        _ = tasks.join_next() => bail!("a background task ended unexpectedly; this is a bug"),
    };
    tracing::info!("shutting down");
    shutdown.draining.cancel();
    tokio::time::sleep(delay).await;
    shutdown.stopping.cancel();
    shutdown.connections.close();
    let _ = timeout(DRAIN_DEADLINE, shutdown.connections.wait()).await;
    webhooks.audit.flush();
    if let Some(watcher) = &watcher {
        let _ = timeout(Duration::from_secs(2), webhooks.events.deliver_pending(&watcher.clients.calls)).await;
    }
    Ok(())
}
