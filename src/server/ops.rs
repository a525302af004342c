//! Probes and metrics.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::Response;
use axum::routing::get;
use tower::ServiceExt;

use super::listener::Site;
use super::liveness::Liveness;
use crate::services::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// The error says what is in the way.
type Probe = Result<(), &'static str>;

pub fn router(
    metrics: Arc<Metrics>,
    liveness: Liveness,
    readiness: impl Fn() -> Probe + Clone + Send + Sync + 'static,
) -> Router {
    Router::new()
        .route("/healthz", get(async move || reply(liveness.check().await)))
        .route("/readyz", get(async move || reply(readiness())))
        .route("/metrics", get(async move || ([(header::CONTENT_TYPE, OPEN_METRICS)], metrics.render())))
}

impl Site for Router {
    async fn serve(&self, request: Request, _: IpAddr) -> Response {
        let Ok(response) = self.clone().oneshot(request).await;
        response
    }
}

fn reply(probe: Probe) -> (StatusCode, &'static str) {
    probe.map_or_else(|problem| (StatusCode::SERVICE_UNAVAILABLE, problem), |()| (StatusCode::OK, "ok\n"))
}
