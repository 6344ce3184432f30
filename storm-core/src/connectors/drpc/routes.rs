//! DRPC over HTTP: Storm's routes for callers, and ours for topologies that pull from afar.

use std::net::SocketAddr;
use std::task::Poll;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::http::header::X_CONTENT_TYPE_OPTIONS;
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};

use super::hub::{Drpc, DrpcError, Outcome};
use crate::Error;
use crate::http::{Guard, Listener, Serving};

/// How long a pull waits for a request before it is answered with none.
pub(super) const PULL: Duration = Duration::from_secs(5);
/// The longest answer that a pulling topology may post.
pub(super) const MAX_ANSWER: usize = 64 << 20;

/// A listening DRPC server. Dropping it closes it.
#[must_use = "dropping it ends the server"]
pub struct DrpcServer {
    address: SocketAddr,
    _serving: Serving,
}

impl DrpcServer {
    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drpc {
    /// Serves `GET /drpc/{function}/{args}` and `POST /drpc/{function}` on a thread of its own. Only
    /// topologies in this process answer.
    ///
    /// # Errors
    /// The address is taken, or is not loopback and there is no token.
    pub fn listen(&self, address: impl Into<SocketAddr>, token: Option<&str>) -> Result<DrpcServer, Error> {
        self.serve(address.into(), token, Router::new())
    }

    /// As [`listen`](Self::listen), and topologies elsewhere may [`pull`](super::Requests::pull) requests too.
    ///
    /// # Errors
    /// As [`listen`](Self::listen).
    pub fn stand_alone(
        &self,
        address: impl Into<SocketAddr>,
        token: Option<&str>,
    ) -> Result<DrpcServer, Error> {
        let routes = Router::new()
            .route("/pull/{function}", get(known).post(pull))
            .route("/answer/{id}", post(answer))
            .layer(axum::extract::DefaultBodyLimit::max(MAX_ANSWER));
        self.serve(address.into(), token, routes)
    }

    fn serve(
        &self,
        address: SocketAddr,
        token: Option<&str>,
        routes: Router<Self>,
    ) -> Result<DrpcServer, Error> {
        let listener = Listener::bind(address, token, "the DRPC server", "give it one")?;
        let bare = |State(drpc), Path(function), body| call(drpc, function, body);
        let with_args =
            |State(drpc), Path((function, args)): Path<(String, String)>| call(drpc, function, args.into());
        let routes = routes
            .route("/drpc/{function}", get(bare).post(bare))
            .route("/drpc/{function}/", get(bare))
            .route("/drpc/{function}/{*args}", get(with_args))
            .layer(middleware::from_fn_with_state(listener.guard.clone(), admit));
        Ok(DrpcServer {
            address: listener.address,
            _serving: listener.serve(routes.with_state(self.clone()), async {})?,
        })
    }
}

async fn admit(State(guard): State<Guard>, request: Request, next: Next) -> Response {
    match guard.check(request.headers(), false) {
        // An answer is the user's text, and no browser may take it for anything else.
        Ok(()) => ([(X_CONTENT_TYPE_OPTIONS, "nosniff")], next.run(request).await).into_response(),
        Err(refusal) => refusal.into_response(),
    }
}

async fn call(drpc: Drpc, function: String, args: Body) -> Outcome {
    let answered = async {
        let args = axum::body::to_bytes(args, drpc.max_size)
            .await
            .map_err(|_| DrpcError::TooLarge(drpc.max_size))?;
        let args = std::str::from_utf8(&args)
            .map_err(|error| DrpcError::Failed(format!("the arguments are not text: {error}")))?;
        let (sender, answer) = tokio::sync::oneshot::channel();
        let _ticket = drpc.submit(&function, args, move |outcome| drop(sender.send(outcome)))?;
        answer.await.unwrap_or(Err(DrpcError::Timeout(drpc.deadline)))
    };
    tokio::time::timeout(drpc.deadline, answered).await.unwrap_or(Err(DrpcError::Timeout(drpc.deadline)))
}

async fn known(State(drpc): State<Drpc>, Path(function): Path<String>) -> Result<(), DrpcError> {
    drpc.taker(&function).map(drop)
}

async fn pull(
    State(drpc): State<Drpc>,
    Path(function): Path<String>,
) -> Result<Json<Option<(u64, String)>>, DrpcError> {
    let taker = drpc.taker(&function)?;
    let request = std::future::poll_fn(|task| taker.take(task.waker()).map_or(Poll::Pending, Poll::Ready));
    Ok(Json(tokio::time::timeout(PULL, request).await.ok().map(|(id, args)| (id, (*args).to_owned()))))
}

/// With no outcome, the request is given back.
async fn answer(State(drpc): State<Drpc>, Path(id): Path<u64>, Json(outcome): Json<Option<Outcome>>) {
    match outcome {
        Some(outcome) => drpc.finish(id, outcome),
        None => drpc.enqueue(id),
    }
}

impl IntoResponse for DrpcError {
    fn into_response(self) -> Response {
        let (status, name) = match self {
            Self::Failed(_) => (StatusCode::BAD_REQUEST, "FAILED_REQUEST"),
            Self::Unknown(_) => (StatusCode::NOT_FOUND, "FAILED_REQUEST"),
            Self::TooLarge(_) => (StatusCode::PAYLOAD_TOO_LARGE, "FAILED_REQUEST"),
            Self::Internal(_) => (StatusCode::INTERNAL_SERVER_ERROR, "INTERNAL_ERROR"),
            Self::Unavailable(_) => (StatusCode::SERVICE_UNAVAILABLE, "SERVER_SHUTDOWN"),
            Self::Timeout(_) => (StatusCode::GATEWAY_TIMEOUT, "SERVER_TIMEOUT"),
        };
        (status, Json(serde_json::json!({ "error": name, "errorMessage": self.to_string() }))).into_response()
    }
}
