//! The paths that are served. Only a `POST` changes anything.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::header::{CONTENT_SECURITY_POLICY, CONTENT_TYPE, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use serde::Deserialize;

use super::live::{Wanted, Watcher};
use crate::Handle;
use crate::http::Guard;
use crate::metrics::Status;

type Run = State<Arc<Watcher>>;

pub(super) fn all(watcher: Arc<Watcher>, guard: Guard) -> Router {
    Router::new()
        .route("/", get(async || page()))
        .route("/metrics", get(prometheus))
        .route("/health", get(health))
        .route("/api/metrics", get(async |run: Run| Json(run.handle.metrics())))
        .route("/api/graph", get(async |run: Run| Json(run.handle.graph())))
        .route("/api/drawing", get(async |run: Run| run.handle.graph().to_live_svg()))
        .route("/api/live", get(async |run: Run, wanted: Query<Wanted>| Json(run.view(&wanted))))
        .route("/api/activate", verb(Handle::activate, "activating\n"))
        .route("/api/deactivate", verb(Handle::deactivate, "deactivating\n"))
        .route("/api/stop", verb(Handle::stop, "stopping\n"))
        .route("/api/rebalance", post(rebalance))
        .with_state(watcher)
        .layer(middleware::from_fn_with_state(guard, admit))
}

async fn admit(guard: State<Guard>, request: Request, next: Next) -> Response {
    let is_page = request.method() == Method::GET && request.uri().path() == "/";
    let mut response = match guard.check(request.headers(), is_page) {
        Ok(()) => next.run(request).await,
        Err((status @ StatusCode::UNAUTHORIZED, why)) => {
            // The page holds nothing of the run, and it is what asks for the token.
            let body = if is_page { page() } else { why.into_response() };
            (status, [(WWW_AUTHENTICATE, "Bearer")], body).into_response()
        }
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in [
        ("cache-control", "no-store"),
        ("cross-origin-resource-policy", "same-origin"),
        ("cross-origin-opener-policy", "same-origin"),
        ("x-content-type-options", "nosniff"),
        ("x-frame-options", "DENY"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn page() -> Response {
    let nonce = format!("{:x}", RandomState::new().hash_one(0));
    let policy = format!(
        "default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; connect-src 'self'; \
         img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    );
    let page = format!(
        include_str!("page.html"),
        style = format_args!("<style nonce=\"{nonce}\">\n{}</style>", include_str!("page.css")),
        script =
            format_args!("<script type=\"module\" nonce=\"{nonce}\">\n{}</script>", include_str!("page.js")),
    );
    ([(CONTENT_SECURITY_POLICY, policy)], Html(page)).into_response()
}

async fn prometheus(run: Run) -> impl IntoResponse {
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], run.handle.metrics().to_prometheus())
}

async fn health(run: Run) -> impl IntoResponse {
    let status = run.handle.status();
    (
        if status.is_healthy() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE },
        format!("{status}\n"),
    )
}

fn verb(act: fn(&Handle), answer: &'static str) -> MethodRouter<Arc<Watcher>> {
    post(async move |run: Run| {
        if matches!(run.handle.status(), Status::Stopping | Status::Finished | Status::Failed) {
            return (StatusCode::CONFLICT, "the run is stopping or has ended\n");
        }
        act(&run.handle);
        (StatusCode::ACCEPTED, answer)
    })
}

#[derive(Deserialize)]
struct Rebalance {
    component: String,
    executors: usize,
}

async fn rebalance(run: Run, Json(Rebalance { component, executors }): Json<Rebalance>) -> impl IntoResponse {
    let done =
        format!("`{component}` now has {executors} executor{}\n", if executors == 1 { "" } else { "s" });
    match tokio::task::spawn_blocking(move || run.handle.rebalance(&component, executors)).await {
        Ok(Ok(())) => (StatusCode::OK, done),
        Ok(Err(refusal)) => (StatusCode::CONFLICT, format!("{refusal}\n")),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, format!("{error}\n")),
    }
}
