//! Probes and metrics.

use std::sync::Arc;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tokio_util::sync::CancellationToken;

use super::liveness::Liveness;
use crate::services::metrics::Metrics;
use crate::services::tls::Serving;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// Readiness does not wait for the Secret index: Protect needs none, and Hold gates a Pod when it cannot tell.
pub fn router(serving: Arc<Serving>, metrics: Arc<Metrics>, liveness: Liveness, draining: CancellationToken) -> Router {
    let readiness = async move || match (draining.is_cancelled(), serving.is_ready()) {
        (true, _) => (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n"),
        (_, false) => (StatusCode::SERVICE_UNAVAILABLE, "no certificate that the API server trusts\n"),
        _ => (StatusCode::OK, "ok\n"),
    };
    let health = async move || match liveness.check().await {
        Ok(()) => (StatusCode::OK, "ok\n"),
        Err(problem) => (StatusCode::SERVICE_UNAVAILABLE, problem),
    };
    Router::new()
        .route("/healthz", get(health))
        .route("/readyz", get(readiness))
        .route("/metrics", get(async move || ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.render())))
}
