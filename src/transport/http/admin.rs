//! What `admin_listen` serves, to anybody who reaches it: two probes and the metrics.

use std::sync::Arc;

use hyper::{Response, StatusCode};

use super::body::Content;
use super::response::plain;
use crate::call::audit;
use crate::mcp::Endpoint;
use crate::server::{Snapshot, probes};

pub async fn answer(endpoint: &Endpoint, path: &str) -> Response<Content> {
    let snapshot = endpoint.server.snapshot();
    let (status, text) = match path {
        "/healthz" => (StatusCode::OK, "ok\n".into()),
        "/readyz" if endpoint.is_stopping() => {
            (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n".into())
        }
        "/readyz" => match why_not_ready(&snapshot).await {
            None => (StatusCode::OK, "ok\n".into()),
            Some(why) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
        },
        "/metrics" => {
            return plain(
                StatusCode::OK,
                "text/plain; version=0.0.4; charset=utf-8",
                probes::metrics(&snapshot).await,
            );
        }
        _ => (StatusCode::NOT_FOUND, "there are /healthz, /readyz and /metrics\n".into()),
    };
    plain(status, "text/plain; charset=utf-8", text)
}

/// Only what would fail every call counts.
async fn why_not_ready(snapshot: &Arc<Snapshot>) -> Option<String> {
    if !probes::has_usable_login(snapshot).await {
        let names = Vec::from_iter(snapshot.databases.iter().map(|database| database.name()));
        Some(format!("down: {}", names.join(", ")))
    } else if !audit::is_writable(snapshot).await {
        Some("the audit log cannot be written".into())
    } else {
        snapshot.access.waits_for_keys().then(|| "the issuer's keys are missing".into())
    }
}
