//! Says which column each of a file's headers means.

use std::collections::BTreeMap;

use super::destination::Column;
use crate::base::error::{Result, ToolError};
use crate::base::nearest::nearest;
use crate::base::text::quoted;

const MOST_NAMED: usize = 30;

/// The argument `columns`: from a header to a column, or to none.
#[derive(Default)]
pub struct Mapping(pub BTreeMap<String, Option<String>>);

/// Without its case, its spaces and its punctuation.
fn folded(name: &str) -> String {
    name.chars().filter(|it| it.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The position of the name itself, or else of the only one that differs from it in nothing but its form.
fn position<'n>(wanted: &str, names: impl Iterator<Item = &'n String> + Clone) -> Option<usize> {
    names.clone().position(|it| it == wanted).or_else(|| {
        let wanted = Some(folded(wanted)).filter(|it| !it.is_empty())?;
        let mut alike = names.enumerate().filter(|(_, it)| folded(it) == wanted);
        alike.next().filter(|_| alike.next().is_none()).map(|(at, _)| at)
    })
}

impl Mapping {
    /// The name of the column for a header, or `None` if it is to be left out.
    pub fn name_for<'m>(&'m self, header: &'m str) -> Option<&'m str> {
        let entry = position(header, self.0.keys()).and_then(|at| self.0.values().nth(at));
        entry.map_or(Some(header), Option::as_deref)
    }

    /// Gives a quick test for whether a text is one of the headers that would be understood.
    pub fn known(&self, columns: &[Column]) -> impl Fn(&str) -> bool + use<> {
        let names = self.0.keys().chain(columns.iter().map(|it| &it.name));
        let names = std::collections::HashSet::<_>::from_iter(names.map(|it| folded(it)));
        move |text| names.contains(&folded(text))
    }

    /// Adds the position among the `columns` of each header that `fields` lacks so far.
    pub fn extend(
        &self,
        fields: &mut Vec<Option<usize>>,
        headers: &[String],
        columns: &[Column],
    ) -> Result<()> {
        let names = columns.iter().map(|it| &it.name);
        for header in &headers[fields.len()..] {
            let found = self.name_for(header).map(|name| {
                position(name, names.clone()).ok_or_else(|| unknown(header, name, columns))
            });
            let field = found.transpose()?;
            if let Some(other) =
                fields.iter().position(|it| *it == field).filter(|_| field.is_some())
            {
                return Err(repeated(&headers[other], header));
            }
            fields.push(field);
        }
        Ok(())
    }

    /// A slip in the argument must not let a column through that was meant to be left out.
    pub fn check_all_used(&self, headers: &[String]) -> Result<()> {
        let used = Vec::from_iter(headers.iter().filter_map(|it| position(it, self.0.keys())));
        self.0.keys().enumerate().find(|(at, _)| !used.contains(at)).map_or(Ok(()), |(_, key)| {
            let (key, headers) = (quoted(key), listed(headers.iter()));
            Err(ToolError::invalid(format!(
                "columns: the file has no header {key}. It has: {headers}."
            )))
        })
    }
}

pub fn repeated(first: &str, second: &str) -> ToolError {
    ToolError::invalid(match first == second {
        true => format!("the header {} is there twice. Rename one in the file.", quoted(first)),
        false => format!(
            "the headers {} and {} mean one column twice. In columns, map one to null.",
            quoted(first),
            quoted(second)
        ),
    })
}

fn unknown(header: &str, name: &str, columns: &[Column]) -> ToolError {
    let names = columns.iter().filter(|it| !it.is_generated).map(|it| &it.name);
    let choices = match nearest(name, names.clone().map(String::as_str)) {
        near if near.is_empty() => format!("It has: {}", listed(names)),
        near => format!("Nearest: {}", near.join(", ")),
    };
    ToolError::invalid(format!(
        "the table has no column {} that this login may fill. {choices}. In columns, map the header to one, or leave it \
         out with {{{}: null}}.",
        quoted(name),
        quoted(header)
    ))
}

fn listed<'n>(names: impl Iterator<Item = &'n String>) -> String {
    Vec::from_iter(names.take(MOST_NAMED).map(|it| quoted(it))).join(", ")
}
