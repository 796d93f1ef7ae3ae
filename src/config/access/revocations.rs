//! Reads who is still allowed in, from files that may not load as a whole.
//!
//! What comes out of here never lets anybody in. It only bounds the configuration that is running, so
//! it need not fit server.yaml, and a fault elsewhere does not hold it up.

use std::path::Path;

use crate::base::limits::Limits;
use crate::config::access::shared::Shared;
use crate::config::access::{self, CALLER_KEYS, Caller, ServerSettings};
use crate::config::builtins::BuiltinTool;
use crate::config::files::Files;
use crate::config::findings::Findings;
use crate::config::server::{self, Mode};
use crate::config::yaml::reader::{Document, Field};

/// The callers of access.yaml, which joins `files`. `None` if it has no list of callers that can be read.
/// `limits` are those of the running server.
pub fn callers(
    path: &Path,
    limits: Limits,
    builtins: &[BuiltinTool],
    files: &mut Files,
) -> Option<Mode> {
    files.add(path);
    // A pipe cannot be read a second time.
    if !path.is_file() {
        return None;
    }
    let findings = &Findings::default();
    let settings = ServerSettings { databases: &[], builtins, limits, has_oidc: true };
    let document = Document::open(path, findings)?;
    let keys = document.keys(&["version", "callers"])?;
    let callers =
        access::entries(keys.optional("callers")?, |it| still_given(it, &settings, findings))?;
    Some(Mode::Standalone { callers })
}

/// What an entry gives beyond doubt. One without a readable proof is nobody's. An unknown key is passed
/// over, but a value that cannot be read may be meant to take anything away, so it leaves nothing.
fn still_given(field: &Field, settings: &ServerSettings, findings: &Findings) -> Option<Caller> {
    let keys = field.keys(&CALLER_KEYS)?;
    let proof = findings.unless_faulty(|| access::proof(&keys, true))?;
    // Reading the entries again finds a repeated key, and no unknown one.
    let read = findings.unless_faulty(|| field.entries().and(access::caller(&keys, settings)));
    // The empty entry keeps its place, so that its people do not fall through to a later one.
    Some(read.unwrap_or_else(|| Caller {
        name: String::new(),
        proof,
        expires: None,
        tools: Vec::new(),
        databases: Vec::new(),
        tables: None,
        calls_per_minute: None,
        approve_writes: false,
        logins: Vec::new(),
        limits: None,
        context: Vec::new(),
        shared: Shared::Only(Vec::new()),
    }))
}

/// The gateway's tokens, which stand in server.yaml. `None` if it has neither those nor their mode.
pub fn gateway_tokens(server_yaml: &Path) -> Option<Mode> {
    if !server_yaml.is_file() {
        return None;
    }
    let findings = &Findings::default();
    let document = Document::open(server_yaml, findings)?;
    let keys = document.keys(&server::KEYS)?;
    let is_straza = keys.optional("mode").is_some_and(|mode| mode.is("straza"));
    server::straza(&keys).filter(|mode| {
        is_straza
            || matches!(mode, Mode::Straza { gateway_tokens, .. } if !gateway_tokens.is_empty())
    })
}
