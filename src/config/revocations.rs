//! Reads who is still allowed in, from files that may not load as a whole.
//!
//! What comes out of here never lets anybody in. It only bounds the configuration that is running, so
//! it need not fit server.yaml, and a fault elsewhere does not hold it up.

use std::path::Path;

use super::access::{self, CALLER_KEYS, Caller, Surroundings};
use super::builtins::BuiltinTool;
use super::files::Files;
use super::findings::Findings;
use super::reader::{Document, Field};
use super::server::{self, Mode};
use crate::base::limits::Limits;

/// The callers of access.yaml, which joins `files`. `None` if it has no list of callers that can be read.
/// `before` are the callers as they were last read, and `limits` are those of the running server.
pub fn callers(
    path: &Path,
    before: &[Caller],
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
    let around = Surroundings { databases: &[], builtins, limits, has_oidc: true };
    let document = Document::open(path, findings)?;
    let keys = document.keys(&["version", "callers"])?;
    let entries = keys.optional("callers")?.list(|field| {
        Some(match findings.unless_faulty(|| access::caller(field, &around)) {
            Some(caller) => Some(Some(caller)),
            None => stand_in(field, before, findings),
        })
    })?;
    let callers = entries.into_iter().collect::<Option<Vec<_>>>()?;
    Some(Mode::Standalone { callers: callers.into_iter().flatten().collect() })
}

/// A typo must not lock a caller out, so an entry with a fault stands for what that caller had before,
/// under its new token if that can be read. `Some(None)` is a new caller, and `None` an entry that could be
/// anybody's.
fn stand_in(field: &Field, before: &[Caller], findings: &Findings) -> Option<Option<Caller>> {
    let keys = field.keys(&CALLER_KEYS)?;
    let name = keys.optional("name").and_then(Field::name);
    let proof = findings.unless_faulty(|| access::proof(&keys, true));
    if name.is_none() && proof.is_none() {
        return None;
    }
    let by_name = before.iter().find(|known| Some(&known.name) == name.as_ref());
    let known =
        by_name.or_else(|| before.iter().find(|known| Some(&known.proof) == proof.as_ref()));
    Some(known.map(|known| Caller { proof: proof.unwrap_or(known.proof.clone()), ..known.clone() }))
}

/// The gateway's tokens, which stand in server.yaml. `None` if it lists none that can be read.
pub fn gateway_tokens(server_yaml: &Path) -> Option<Mode> {
    if !server_yaml.is_file() {
        return None;
    }
    let findings = &Findings::default();
    let document = Document::open(server_yaml, findings)?;
    server::straza(&document.keys(&server::KEYS)?).filter(
        |mode| matches!(mode, Mode::Straza { gateway_tokens, .. } if !gateway_tokens.is_empty()),
    )
}
