//! One request and its answer, with deadlines, and sent again when the API server says that it is too busy.

use std::time::Duration;

use axum::http::{Request, Response, StatusCode, header};
use http_body_util::BodyExt;
use kube::Client;
use kube::client::Body;
use serde_json::Value;

use super::Error;
use super::backoff::Backoff;
use crate::base::object::Object;
use crate::base::text::clipped;

/// For a 429 that names no time, or none worth the name.
const UNSTATED_PAUSE: Backoff = Backoff::new(Duration::from_millis(250), Duration::from_secs(1));
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Limits {
    /// For the answer to start, and between two parts of it.
    pub silence: Duration,
    /// For the whole body, unless it is a stream.
    pub body: Duration,
    /// The sum of the pauses that 429s ask for.
    pub busy: Duration,
}

impl Limits {
    /// The API server itself gives up on a call after a minute.
    pub const CALL: Self =
        Self { silence: Duration::from_secs(20), body: Duration::from_secs(60), busy: Duration::from_secs(60) };

    /// Returns as soon as the answer starts. `on_busy` hears of each 429 that is waited out.
    pub async fn open(
        self,
        client: &Client,
        request: Request<Vec<u8>>,
        on_busy: impl Fn(Duration),
    ) -> Result<Response<Body>, Error> {
        let (mut unstated, mut waited) = (UNSTATED_PAUSE, Duration::ZERO);
        loop {
            let response = within(self.silence, client.send(request.clone().map(Body::from))).await??;
            if response.status() != StatusCode::TOO_MANY_REQUESTS {
                return Ok(response);
            }
            let pause = retry_after(&response).unwrap_or_default().clamp(unstated.after_failure(), LONGEST_PAUSE);
            waited = waited.saturating_add(pause);
            if waited > self.busy {
                return Err(Error { code: 429, message: "the API server is too busy (429); try again later".into() });
            }
            drop(response);
            on_busy(pause);
            tokio::time::sleep(pause).await;
        }
    }

    pub async fn read(self, mut body: Body) -> Result<Vec<u8>, Error> {
        let whole = async {
            let mut bytes = Vec::new();
            while let Some(frame) = within(self.silence, body.frame()).await? {
                bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
            }
            Ok(bytes)
        };
        within(self.body, whole).await?
    }

    /// The body of a success, still unread.
    pub async fn succeed(self, client: &Client, request: Request<Vec<u8>>) -> Result<Body, Error> {
        let (head, body) = self.open(client, request, |_| {}).await?.into_parts();
        if head.status.is_success() { Ok(body) } else { Err(refusal(head.status, &self.read(body).await?)) }
    }
}

async fn within<T>(deadline: Duration, answer: impl Future<Output = T>) -> Result<T, Error> {
    let late = |_| Error::unanswered(format!("the API server did not answer within {deadline:?}"));
    tokio::time::timeout(deadline, answer).await.map_err(late)
}

/// The API server gives seconds. A proxy may give a date.
fn retry_after(response: &Response<Body>) -> Option<Duration> {
    let text = response.headers().get(header::RETRY_AFTER)?.to_str().ok()?;
    let until_date = || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok();
    let until_date = || until_date()?.duration_since(jiff::Timestamp::now()).try_into().ok();
    text.parse().ok().map(Duration::from_secs).or_else(until_date)
}

/// The API server sends a Status. A proxy may send a page of HTML, or nothing.
fn refusal(status: StatusCode, body: &[u8]) -> Error {
    let (json, text) = (serde_json::from_slice::<Value>(body).unwrap_or_default(), String::from_utf8_lossy(body));
    let message = match (json["message"].text(), text.trim()) {
        ("", "") => status.to_string(),
        ("", text) => clipped(text, 300).into_owned(),
        (message, _) => message.to_owned(),
    };
    Error { code: status.as_u16(), message }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use axum::body::Body as Served;

    use super::*;

    const BRIEF: Duration = Duration::from_millis(20);

    fn answering(answer: impl Fn() -> Response<Served> + Send + 'static) -> Client {
        Client::new(tower::service_fn(move |_| std::future::ready(Ok::<_, Infallible>(answer()))), "default")
    }

    #[tokio::test]
    async fn an_answer_that_never_starts_or_never_ends_is_an_error() {
        let limits = Limits { silence: BRIEF, ..Limits::CALL };
        let mute = tower::service_fn(|_| std::future::pending::<Result<Response<Served>, Infallible>>());
        let error = limits.succeed(&Client::new(mute, "default"), Request::default()).await.unwrap_err();
        assert_eq!(error.message, "the API server did not answer within 20ms");

        let endless = || Response::new(Served::from_stream(futures::stream::pending::<Result<String, Infallible>>()));
        for limits in [limits, Limits { body: BRIEF, ..Limits::CALL }] {
            let body = limits.succeed(&answering(endless), Request::default()).await.unwrap();
            assert_eq!(limits.read(body).await.unwrap_err().message, error.message);
        }
    }

    #[tokio::test]
    async fn a_server_that_asks_for_too_long_a_pause_is_not_asked_again() {
        for pause in ["61", "18446744073709551615", "Fri, 01 Jan 2100 00:00:00 GMT"] {
            let (calls, pause) = (Arc::new(AtomicUsize::new(0)), pause.to_owned());
            let counted = calls.clone();
            let client = answering(move || {
                counted.fetch_add(1, Ordering::Relaxed);
                Response::builder().status(429).header("retry-after", &pause).body(Served::empty()).unwrap()
            });
            let error = Limits::CALL.succeed(&client, Request::default()).await.unwrap_err();
            assert_eq!((error.code, calls.load(Ordering::Relaxed)), (429, 1));
            assert!(error.message.contains("too busy"));
        }
    }

    #[test]
    fn a_refusal_always_has_a_message() {
        let said = |body: &str| refusal(StatusCode::BAD_GATEWAY, body.as_bytes()).message;
        assert_eq!(said(r#"{"kind": "Status", "message": "no"}"#), "no");
        assert_eq!(said("upstream is down\n"), "upstream is down");
        assert_eq!(said(""), "502 Bad Gateway");
    }
}
