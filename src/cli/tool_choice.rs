//! Checks the list of `-tools` against the other flags. No message repeats an unknown name, which may be a secret.

use super::flag_config::FlagSettings;
use crate::base::changes::Changes;
use crate::base::nearest::nearest;
use crate::config::Undo;
use crate::tools::definition::Definition;
use crate::tools::registry::{self, BUILTINS};

pub fn names(list: &str) -> Option<Vec<String>> {
    let names = list.split(',').map(str::trim).filter(|name| !name.is_empty());
    Some(Vec::from_iter(names.map(String::from))).filter(|names| !names.is_empty())
}

pub fn validate(settings: &FlagSettings) -> Result<(), String> {
    for (name, number) in settings.tools.iter().flatten().zip(1..) {
        let tool = registry::named(name).ok_or_else(|| unknown(name, number))?;
        let missing = missing_flags(tool, settings);
        if !missing.is_empty() {
            return Err(format!("-tools: {name} needs {}.", missing.join(" and ")));
        }
    }
    Ok(())
}

fn unknown(name: &str, number: usize) -> String {
    let all = BUILTINS.iter().map(|tool| tool.name);
    let choices = match &nearest(name, all.clone())[..] {
        [] => format!("The tools are {}.", Vec::from_iter(all).join(", ")),
        near => format!("Did you mean {}?", near.join(" or ")),
    };
    format!("-tools: item {number} is no tool. {choices}")
}

fn missing_flags(tool: &Definition, settings: &FlagSettings) -> Vec<&'static str> {
    let changes = if tool.name == "list_writes" { Changes::Rows } else { tool.changes() };
    let to_change = if changes == Changes::Structure { "-ddl" } else { "-write" };
    let has_job = || {
        let mut chosen = settings.tools.iter().flatten().filter_map(|name| registry::named(name));
        chosen.any(Definition::is_job)
    };
    let own = match tool.name {
        "undo" | "list_writes" if settings.undo == Undo::Off => Some("an -undo other than off"),
        "execute_bulk" if settings.limits.bulk_rows == 0 => Some("-bulk-rows N"),
        "export" if settings.exports.is_none() => Some("-exports FOLDER"),
        "import" if settings.imports.is_none() => Some("-imports FOLDER"),
        "job" if settings.limits.answer_within.is_none() => {
            Some("an -answer-within other than off")
        }
        "job" if !has_job() => Some("a tool that starts one, such as migrate"),
        _ => None,
    };
    (changes > settings.may_change).then_some(to_change).into_iter().chain(own).collect()
}
