//! Streams a read to a new file, which appears whole or not at all.

use std::io::ErrorKind;
use std::path::PathBuf;

use super::export_folder::{self, DRAFT};
use crate::base::error::{Result, ToolError};
use crate::base::files::{self, Draft};
use crate::base::refusal::Refusal;
use crate::base::{calendar, random};
use crate::config::Exports;
use crate::db::{Budget, CallSettings, FileSink, Format, Read, Returned, Rows, Sql, unwritable};
use crate::tools::arguments::{self, Arguments};
use crate::tools::context::Context;
use crate::tools::output::{ExportedFile, Output};
use crate::tools::sql::statement;

pub struct Export {
    pub statement: Sql,
    call_settings: CallSettings,
    format: Format,
    name: String,
    folder: PathBuf,
    settings: Exports,
}

impl Export {
    pub fn new(context: &Context, arguments: &Arguments) -> Result<Self> {
        let settings =
            context.exports.ok_or_else(|| ToolError::internal("exports is not set"))?.clone();
        let name = arguments.optional("name", arguments::text)?.unwrap_or_else(|| {
            format!(
                "export-{}-{}",
                calendar::now()[..19].replace(['-', ':'], ""),
                random::id::<8>()
            )
        });
        // The file may be downloaded to Windows, so every system refuses these names.
        if files::is_device_name(&name) {
            return Err(ToolError::invalid(
                "name: Windows keeps that name for a device, with any ending. Choose another.",
            ));
        }
        if !export_folder::is_name(&name) {
            return Err(ToolError::invalid(
                "name: expected up to 120 ASCII letters, digits, dots, dashes and underscores, starting with a letter or digit.",
            ));
        }
        let chosen =
            arguments.optional("format", |value| arguments::choice(value, &Format::NAMES))?;
        let implied = export_folder::format_of(&name);
        let format = chosen.and_then(Format::named).or(implied).unwrap_or(Format::Jsonl);
        let name = if implied.map(Format::extension) == Some(format.extension()) {
            name
        } else {
            format!("{name}.{}", format.extension())
        };
        let folder = match context.origin {
            Some(_) => export_folder::of_remote(&settings, context.permit.principal()),
            None => settings.folder.clone(),
        };
        if folder.join(&name).symlink_metadata().is_ok() {
            return Err(taken(&name));
        }
        let (statement, call_settings) =
            (statement::read(arguments)?, statement::read_settings(context, arguments)?);
        Ok(Self { statement, call_settings, format, name, folder, settings })
    }

    pub async fn run(self, context: &Context<'_>) -> Result<Output> {
        let Self { statement, call_settings, format, name, folder, settings } = self;
        let target = &context.target;
        target.announce("Exporting");
        let draft = settings.folder.join(format!("{DRAFT}{}", random::id::<8>()));
        let created =
            files::make_private_folder(&settings.folder).and_then(|()| Draft::create(draft));
        let (draft, file) = created.map_err(unwritable)?;
        let budget = Budget {
            max_rows: u32::MAX - 1,
            max_bytes: settings.bytes.try_into().unwrap_or(usize::MAX),
        };
        let mut rows = Rows::with_sink(budget, FileSink::new(file, format));
        let read = Read { settings: call_settings, ..statement.clone().into() };
        let mut report = match target.read_into(&read, &mut rows).await {
            Ok(report) => report,
            Err(error) => return Err(statement::advise_read(context, &[statement], error).await),
        };
        let (bytes, count) = (crate::db::Sink::size(&rows.sink), rows.count);
        if rows.cut.is_some() || bytes > budget.max_bytes {
            let why = format!(
                "the file would be over the limit of {} bytes, which {count} rows have reached, so none is left. \
                 Export less at a time, or have the operator raise exports.bytes.",
                settings.bytes
            );
            return Err(ToolError::refused(Refusal::ExportBytes, why));
        }
        if rows.columns.is_empty() {
            return Err(ToolError::invalid(
                "the statement gives no columns, so there is nothing to export.",
            ));
        }
        rows.sink.finish().await?;
        let path = folder.join(&name);
        match files::make_private_folder(&folder).and_then(|()| draft.publish(&path)) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Err(taken(&name)),
            linked => linked.map_err(unwritable)?,
        }

        report.remarks.extend(Some(rows.sink.doubtful_values).filter(|&it| it > 0).map(|cells| match format {
            Format::Csv | Format::Excel => format!("{cells} cells that a spreadsheet would run as formulas start with an added apostrophe. jsonl keeps them as they are."),
            Format::Jsonl => format!("{cells} nulls are JSON's and not SQL's. Cast their column to text to tell them apart."),
        }));
        let mut first = Rows::new(u32::MAX, target.limits.bytes);
        first.describe(rows.columns);
        let _ = rows.sink.first_rows.iter().all(|row| first.push(row));
        // The file is whole, however few of its rows can be shown.
        first.cut = None;
        let mut output = Output::of(target, Returned { rows: first, report }, "").await;
        let url = context.origin.map(|origin| format!("{origin}{}{name}", export_folder::ROUTE));
        let path = std::path::absolute(&path).unwrap_or(path).display().to_string();
        (output.row_count, output.file) = (count, Some(ExportedFile { path, url, bytes }));
        Ok(output)
    }
}

fn taken(name: &str) -> ToolError {
    ToolError::invalid(format!(
        "name: there is a file {name} already, and an export replaces none. Choose another name."
    ))
}
