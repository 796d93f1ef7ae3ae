//! Serves a file of `export` to the caller that has made it.

use hyper::header::{self, HeaderValue};
use hyper::{Response, StatusCode};
use tokio::fs::File;

use super::admission::Rejection;
use super::body::Content;
use crate::access::Principal;
use crate::call::audit;
use crate::db::Format;
use crate::server::Snapshot;
use crate::tools::jobs::export_folder;

/// Another caller's file reads like one that does not exist.
pub async fn answer(
    snapshot: &Snapshot,
    caller: &Principal,
    name: &str,
) -> Result<Response<Content>, Rejection> {
    let response = open(snapshot, caller, name).await;
    let response =
        response.ok_or(Rejection::new(StatusCode::NOT_FOUND, "you have no such export"))?;
    audit::log_download(snapshot, caller, name).await.map_err(|_| {
        Rejection::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "the audit log cannot be written, so the file is withheld",
        )
    })?;
    Ok(response)
}

async fn open(snapshot: &Snapshot, caller: &Principal, name: &str) -> Option<Response<Content>> {
    let may_export = snapshot.builtins_of(caller).any(|tool| tool.name == "export");
    let exports =
        snapshot.exports.as_ref().filter(|_| may_export && export_folder::is_name(name))?;
    let path = export_folder::of_remote(exports, &caller.id).join(name);
    let kind = match export_folder::format_of(name)
        .filter(|_| !export_folder::has_expired(exports, &path))?
    {
        Format::Csv | Format::Excel => "text/csv; charset=utf-8",
        Format::Jsonl => "application/jsonl",
    };
    let file = File::open(path).await.ok()?;
    let length = file.metadata().await.ok()?.len().try_into().ok()?;
    let mut response = Response::new(Content::file(file, length));
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_DISPOSITION, "attachment"),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    ];
    response
        .headers_mut()
        .extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Some(response)
}
