//! The webhook routes: bytes in, a job's decision, bytes out.

use std::net::IpAddr;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::Response as HttpResponse;
use axum::routing::post;
use axum::{Extension, Router};
use futures::future::BoxFuture;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;

use super::body::{Budget, Received};
use super::heavy::{HeavyThread, is_heavy};
use super::protect::{self, Call, Facts, Matched, Step};
use super::waiting::WaitingRoom;
use crate::admission::{Malformed, Response, Review};
use crate::cluster::events::Events;
use crate::fields::managed::Deployers;
use crate::jobs::defer;
use crate::jobs::hold::{Admission, Hold};
use crate::jobs::registration;
use crate::jobs::reload::Reload;
use crate::services::audit::Audit;
use crate::services::copies::Store;
use crate::services::metrics::Metrics;
use crate::services::protections::Protections;

pub struct Webhooks {
    pub deployers: Deployers,
    pub audit: Audit,
    pub events: Events,
    pub metrics: Arc<Metrics>,
    pub hold: Option<Arc<Hold>>,
    pub reload: Option<Arc<Reload>>,
    pub protections: Arc<Protections>,
    pub copies: Option<Arc<Store>>,
    pub budget: Budget,
    pub waiting: WaitingRoom,
    pub heavy: HeavyThread,
    /// The runtime of the controllers.
    pub background: Handle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Route {
    Protect(protect::Route),
    MutateHold { namespace_opted_in: bool },
    MutateReload { opted_in: bool },
    ValidateDeferred,
    ValidateProtection,
    ProbeProtection,
    Baseline,
}

const ROUTES: &[(&str, Route)] = &[
    ("/mutate/protect", Route::Protect(protect::Route { call: Call::Work, matched: Matched::Label })),
    ("/validate/protect", Route::Protect(protect::Route { call: Call::Handover, matched: Matched::Label })),
    ("/mutate/protect/assigned", Route::Protect(protect::Route { call: Call::Work, matched: Matched::Protection })),
    (
        "/validate/protect/assigned",
        Route::Protect(protect::Route { call: Call::Handover, matched: Matched::Protection }),
    ),
    ("/mutate/hold", Route::MutateHold { namespace_opted_in: false }),
    ("/mutate/hold/namespace", Route::MutateHold { namespace_opted_in: true }),
    ("/mutate/reload", Route::MutateReload { opted_in: false }),
    ("/mutate/reload/inherited", Route::MutateReload { opted_in: true }),
    ("/validate/deferred", Route::ValidateDeferred),
    ("/validate/protection", Route::ValidateProtection),
    ("/probe/protection", Route::ProbeProtection),
    ("/baseline", Route::Baseline),
];

pub fn router(webhooks: Arc<Webhooks>, with_baseline: bool) -> Router {
    let mut router = Router::new();
    for &(path, route) in ROUTES.iter().filter(|(_, route)| with_baseline || *route != Route::Baseline) {
        drop(webhooks.metrics.reviews.get_or_create(&[("route", path), ("outcome", "error")]));
        router = router.route(
            path,
            post(async move |State(webhooks), Extension(caller), body| {
                handle(webhooks, path, route, caller, body).await
            }),
        );
    }
    router.with_state(webhooks)
}

struct Answer {
    status: StatusCode,
    uid: String,
    decision: Decision,
}

impl Answer {
    /// For a body that was not read as far as its uid.
    fn anonymous(status: StatusCode, response: Response) -> Self {
        Self { status, uid: String::new(), decision: Decision::Final(response) }
    }
}

enum Decision {
    Final(Response),
    /// The answer needs calls to the API server.
    Pending(BoxFuture<'static, Response>),
    Protect(Step),
}

impl Decision {
    fn may_wait(&self) -> bool {
        match self {
            Self::Final(_) => false,
            Self::Pending(_) | Self::Protect(Step::Asks(_)) => true,
            Self::Protect(Step::Judged(verdict)) => verdict.errand.is_some(),
        }
    }
}

async fn handle(webhooks: Arc<Webhooks>, path: &'static str, route: Route, caller: IpAddr, body: Body) -> HttpResponse {
    let started = Instant::now();
    let (status, uid, response) = match webhooks.budget.receive(body).await {
        Err(rejected) => (rejected.status, String::new(), Response::malformed(rejected.problem)),
        Ok(body) => respond(&webhooks, route, caller, Arc::new(body)).await,
    };
    webhooks.metrics.reviews.get_or_create(&[("route", path), ("outcome", response.outcome())]).inc();
    let mut reply = HttpResponse::new(response.into_body(&uid).into());
    *reply.status_mut() = status;
    reply.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
    webhooks.metrics.review_seconds.get_or_create(&[("route", path)]).observe(started.elapsed().as_secs_f64());
    reply
}

async fn respond(
    webhooks: &Arc<Webhooks>,
    route: Route,
    caller: IpAddr,
    body: Arc<Received>,
) -> (StatusCode, String, Response) {
    let mut facts: Option<Arc<Facts>> = None;
    let mut seat = if is_heavy(&body.bytes) { webhooks.waiting.enter_if_huge(&body.bytes).await } else { None };
    loop {
        let Answer { status, uid, decision } = answer_in_turn(webhooks, route, body.clone(), facts.clone()).await;
        if decision.may_wait() && seat.is_none() {
            seat = webhooks.waiting.try_enter(&body.bytes);
            if seat.is_none() {
                // Until there is room, the review takes no more than its bytes. It is parsed again afterwards.
                drop(decision);
                seat = webhooks.waiting.enter(&body.bytes).await;
                if seat.is_none() {
                    return (StatusCode::SERVICE_UNAVAILABLE, uid, Response::busy());
                }
                continue;
            }
        }
        let verdict = match decision {
            Decision::Final(response) => return (status, uid, response),
            // What is left to do between its calls is heavy too, and must not delay the light reviews.
            Decision::Pending(response) if is_heavy(&body.bytes) => {
                drop(body);
                return match AbortOnDropHandle::new(webhooks.background.spawn(response)).await {
                    Ok(response) => (status, uid, response),
                    Err(_) => (StatusCode::INTERNAL_SERVER_ERROR, uid, Response::internal_error()),
                };
            }
            Decision::Pending(response) => {
                drop(body);
                return (status, uid, response.await);
            }
            Decision::Protect(Step::Judged(verdict)) => verdict,
            Decision::Protect(Step::Asks(question)) => match webhooks.look_up(*question, caller).await {
                Ok(found) => {
                    facts = Some(Arc::new(found));
                    continue;
                }
                Err(verdict) => verdict,
            },
        };
        return (status, uid, webhooks.conclude(verdict, caller).await);
    }
}

async fn answer_in_turn(
    webhooks: &Arc<Webhooks>,
    route: Route,
    body: Arc<Received>,
    facts: Option<Arc<Facts>>,
) -> Answer {
    // A copy may be large, however small the review that gets it back.
    if !is_heavy(&body.bytes) && !facts.as_deref().is_some_and(Facts::holds_a_copy) {
        return webhooks.answer(route, &body.bytes, facts.as_deref());
    }
    let judge = webhooks.clone();
    let answer = webhooks.heavy.run(move || judge.answer(route, &body.bytes, facts.as_deref())).await;
    answer.unwrap_or_else(|| Answer::anonymous(StatusCode::INTERNAL_SERVER_ERROR, Response::internal_error()))
}

impl Webhooks {
    fn answer(&self, route: Route, body: &[u8], facts: Option<&Facts>) -> Answer {
        match route {
            Route::Baseline => Answer::anonymous(StatusCode::OK, Response::allow()),
            Route::Protect(protect) => guarded(route, Review::parse_lazily(body), |review| {
                Decision::Protect(self.judge(protect, review, facts))
            }),
            _ => guarded(route, Review::parse(body), |review| self.decide(route, review)),
        }
    }

    fn decide(&self, route: Route, review: Review) -> Decision {
        Decision::Final(match route {
            Route::MutateHold { namespace_opted_in } => {
                match self.hold.as_ref().map(|hold| (hold, hold.admit(&review, namespace_opted_in))) {
                    Some((hold, Admission::Pending(plan))) => {
                        let hold = hold.clone();
                        return Decision::Pending(Box::pin(async move { hold.confirm(plan).await }));
                    }
                    Some((_, Admission::Done(response))) => response,
                    None => Response::allow(),
                }
            }
            Route::MutateReload { opted_in } => match self.reload.clone() {
                Some(reload) => {
                    return Decision::Pending(Box::pin(async move { reload.admit(review, opted_in).await }));
                }
                None => Response::allow(),
            },
            Route::ValidateDeferred => defer::validate(&review),
            Route::ValidateProtection => {
                registration::validate(&review, &self.protections.within(&review.namespace), self.reload.is_some())
            }
            Route::ProbeProtection => registration::answer_probe(),
            Route::Protect(_) | Route::Baseline => Response::allow(),
        })
    }
}

/// Answers a malformed review, and one whose decision panics.
fn guarded<Object>(
    route: Route,
    review: Result<Review<Object>, Malformed>,
    decide: impl FnOnce(Review<Object>) -> Decision,
) -> Answer {
    // The API server shows the message of an HTTP 200, but applies the failure policy only to other statuses.
    let failed = |status, uid: String, response| {
        let fails_open = matches!(route, Route::MutateHold { .. } | Route::MutateReload { .. });
        Answer {
            status: if fails_open || uid.is_empty() { status } else { StatusCode::OK },
            uid,
            decision: Decision::Final(response),
        }
    };
    let review = match review {
        Ok(review) => review,
        Err(Malformed { uid, problem }) => {
            tracing::warn!(problem, "refused a malformed review");
            return failed(StatusCode::BAD_REQUEST, uid, Response::malformed(&problem));
        }
    };
    let uid = review.uid.clone();
    match catch_unwind(AssertUnwindSafe(|| decide(review))) {
        Ok(decision) => Answer { status: StatusCode::OK, uid, decision },
        Err(_) => failed(StatusCode::INTERNAL_SERVER_ERROR, uid, Response::internal_error()),
    }
}
