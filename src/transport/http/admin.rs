//! What `admin_listen` serves, to anybody who reaches it: two probes and the metrics.

use hyper::{Response, StatusCode};

use super::body::Content;
use super::response::plain;
use crate::mcp::Endpoint;
use crate::server::vitals;

pub async fn answer(endpoint: &Endpoint, path: &str) -> Response<Content> {
    let snapshot = endpoint.server.snapshot();
    let (status, text) = match path {
        "/healthz" => (StatusCode::OK, "ok\n".into()),
        "/readyz" if endpoint.is_stopping() => {
            (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n".into())
        }
        "/readyz" => match vitals::down(&snapshot).await.join(", ") {
            down if down.is_empty() => (StatusCode::OK, "ok\n".into()),
            down => (StatusCode::SERVICE_UNAVAILABLE, format!("down: {down}\n")),
        },
        "/metrics" => {
            return plain(
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                vitals::metrics(&snapshot).await,
            );
        }
        _ => (StatusCode::NOT_FOUND, "there are /healthz, /readyz and /metrics\n".into()),
    };
    plain(status, "text/plain; charset=utf-8", text)
}
