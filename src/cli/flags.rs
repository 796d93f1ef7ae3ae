//! Reads the command line. No message repeats a value, which may be a connection string.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use adaptive_pg_wire::Secret;
use pico_args::Arguments;

use super::call::Request;
use super::flag_config::FlagSettings;
use super::setup::{ClientKind, SetupOptions};
use super::source::{DsnFlag, Source};
use super::tool_choice;
use crate::base::changes::Changes;
use crate::base::duration::parse_duration;
use crate::base::limits::Limits;
use crate::config::{
    DEFAULT_MAX_CONNECTIONS, Exports, RecordPlace, Storage, Undo, column_name, is_credential,
};
use crate::db::Format;

pub const USAGE: &str = "\
A PostgreSQL server for AI agents (MCP).

Usage:
  adaptive-pg-mcp setup -dsn ADMIN [FLAGS]  Print the SQL for a proper login
  adaptive-pg-mcp serve [FLAGS]             Run the start checks, then serve
  adaptive-pg-mcp check [FLAGS]             Run the start checks only
  adaptive-pg-mcp call [FLAGS] TOOL [JSON]  Make one call and print its result
  adaptive-pg-mcp token                     Print a new token and its hash
  adaptive-pg-mcp -version | -help

For setup, which takes an admin's connection string as serve does:
  -apply                 Run the SQL, store the connection strings in files,
                         and print what a client needs
  -write                 Add a login that may change rows
  -ddl                   For development: make one login that works as the
                         tables' owner, and hides nothing
  -owner ROLE            With -ddl, the owner to work as
  -hide S.TABLE.COLUMN   Withhold a column, besides those that look like secrets
  -show S.TABLE.COLUMN   Do not withhold a column. Both can be repeated
  -schema NAME           Grant only this schema. It can be repeated
  -later                 Also grant the tables and views that are made later
  -monitor               Add pg_monitor, for health. It shows the statements
                         of other sessions
  -rotate                Make new passwords
  -print-password        Print the connection strings, in place of storing them
  -client NAME           claude-code (default), claude-desktop, cursor or vscode
  -name NAME             Call the roles NAME_read, NAME_write and NAME_ddl

For call:
  -format NAME           Print only the rows, as csv, excel or jsonl

With files:
  -config FILE           Default ./server.yaml. On stdio, and for call, the
                         token is in ADAPTIVE_PG_MCP_TOKEN

Without files, one database on stdio:
  -dsn STRING            A connection string, as for psql
  -dsn-env VARIABLE      The variable that holds it, which keeps it out of ps
  -dsn-file FILE         The file that holds it, read again when it changes
  -write                 Add the tools that change rows
  -ddl                   Add those, execute_ddl, migrate and maintain
  -bulk-rows N           With -write, add execute_bulk for up to N rows
  -exports FOLDER        Add export, which writes its files there
  -imports FOLDER        With -write, add import, which reads its files there
  -tools LIST            Serve only these tools, such as search_schema,query_sql
  -approve               Ask a person before each write is committed
  -undo FOLDER           Keep the records for undo there, not in your state folder
  -undo memory           Keep them only until the process ends
  -undo off              Keep no rows of committed writes, and show none
  -rows N                Rows per result (1000)
  -bytes N               Bytes of rows per result (40000)
  -timeout DURATION      Per call (30s)
  -job-timeout DURATION  Per job, such as a migration, an import or an undo (10m)
  -answer-within TIME    A slower job answers with a handle, unless off (45s)
  -warn-within TIME      To look for a mistake in a read, unless off (100ms)
  -blocking DURATION     How long DDL may keep another session waiting (5s)
  -write-rows N          Rows that one call may change (100)
  -drop-rows N           Rows whose data DDL may destroy (as -write-rows)
  -cost N                The most that the planner may estimate (no limit)
  -max-connections N     Connections to Postgres, spares included (10)
  -allow-superuser       Allow free SQL on a superuser's login
  -allow-cross-database  Allow free SQL beside dblink or postgres_fdw
  -reuse-connections     Reuse reset backends for free SQL

Flags take one dash or two, and -flag value or -flag=value.";

/// Clients keep only about this many bytes of a result.
const DEFAULT_LIMITS: Limits = Limits {
    rows: 1000,
    bytes: 40_000,
    timeout: Duration::from_secs(30),
    write_rows: 100,
    answer_within: Limits::ANSWER_WITHIN_ON_STDIO,
    ..Limits::LEAST
};

pub enum Command {
    Help,
    Version,
    Token,
    Setup(DsnFlag, Box<FlagSettings>, SetupOptions),
    Serve(Source),
    Check(Source),
    Call(Source, Request),
}

pub fn parse(arguments: impl Iterator<Item = OsString>) -> Result<Command, String> {
    let words = arguments.map(|word| word.into_string().map_err(|_| "an argument is not UTF-8"));
    let words: Vec<_> = words.collect::<Result<_, _>>()?;
    let meant = words.iter().filter(|word| *word != "--").map(|word| normalised(word));
    let mut flags = Flags(Arguments::from_vec(meant.collect()));
    if words.first().is_some_and(|word| word == "help")
        || flags.switch("--help")?
        || flags.switch("--h")?
    {
        return Ok(Command::Help);
    }
    if flags.switch("--version")? {
        return Ok(Command::Version);
    }
    let format = flags.value("--format", "csv, excel or jsonl", Format::named)?;
    let setup_options =
        words.iter().any(|word| word == "setup").then(|| setup_options(&mut flags)).transpose()?;
    let source = source(&mut flags)?;
    let rest: Vec<_> =
        flags.0.finish().into_iter().filter_map(|word| word.into_string().ok()).collect();
    if let Some(flag) = rest.iter().find_map(|word| word.strip_prefix("--")?.split('=').next()) {
        let is_name = flag.bytes().all(|byte| byte.is_ascii_lowercase() || b"-_".contains(&byte));
        return Err(format!(
            "the flag {}is unknown or repeated.",
            if is_name { format!("-{flag} ") } else { String::new() }
        ));
    }
    let is_default = source.is_none();
    let source = source.unwrap_or(Source::File("server.yaml".into()));
    match Vec::from_iter(rest.iter().map(String::as_str))[..] {
        [command, ..] if command != "call" && format.is_some() => Err("-format goes with call.".into()),
        ["setup"] => match (source, setup_options) {
            (Source::Flags(_, settings), _) if settings.tools.is_some() => {
                Err("-tools goes with serve, check or call.".into())
            }
            (Source::Flags(admin, settings), Some(setup_options)) => {
                let options = SetupOptions { may_change: settings.may_change, ..setup_options };
                options.validate()?;
                Ok(Command::Setup(admin, settings, options))
            }
            _ => Err("setup needs an admin's connection string, in -dsn, -dsn-env or -dsn-file.".into()),
        },
        ["token"] if is_default => Ok(Command::Token),
        ["serve"] => Ok(Command::Serve(source)),
        ["check"] => Ok(Command::Check(source)),
        ["call", tool] => Ok(Command::Call(source, Request::new(tool, "{}", format)?)),
        ["call", tool, arguments] => Ok(Command::Call(source, Request::new(tool, arguments, format)?)),
        ["call", ..] => Err("call takes a tool and, in one quoted argument, its JSON.".into()),
        ["token", ..] => Err("token takes no argument.".into()),
        ["serve" | "check" | "setup", ..] => {
            Err("this command takes only flags, such as -dsn or -config. Quote a value that has spaces.".into())
        }
        _ => Err("name a command: setup, serve, check, call or token.".into()),
    }
}

/// pico-args knows long flags only by two dashes.
fn normalised(word: &str) -> OsString {
    let is_short = word.starts_with('-') && !word.starts_with("--");
    if is_short { format!("-{word}").into() } else { word.into() }
}

fn source(flags: &mut Flags) -> Result<Option<Source>, String> {
    let file = flags.value("--config", "a file", |path| Some(PathBuf::from(path)))?;
    let text = flags
        .value("--dsn", "a connection string", |text| Some(DsnFlag::Text(Secret::new(text))))?;
    let variable =
        flags.value("--dsn-env", "the name of a variable, not a connection string", |name| {
            crate::config::is_variable_name(name).then(|| DsnFlag::Variable(name.into()))
        })?;
    let dsn_file = flags.value("--dsn-file", "a file, not a connection string", |path| {
        folder(path).map(|path| DsnFlag::File(path.into()))
    })?;
    let before = flags.0.clone().finish();
    let (number, time) = ("a whole number", "a duration such as 500ms, 30s or 1m30s");
    let time_or_off = "a duration such as 100ms or 45s, or off";
    let undo = flags.value("--undo", "a folder, memory or off", folder)?;
    let options = FlagSettings {
        limits: Limits {
            rows: flags.value("--rows", number, |n| n.parse().ok())?.unwrap_or(DEFAULT_LIMITS.rows),
            bytes: flags
                .value("--bytes", number, |n| n.parse().ok())?
                .unwrap_or(DEFAULT_LIMITS.bytes),
            timeout: flags
                .value("--timeout", time, parse_duration)?
                .unwrap_or(DEFAULT_LIMITS.timeout),
            write_rows: flags
                .value("--write-rows", number, |n| n.parse().ok())?
                .unwrap_or(DEFAULT_LIMITS.write_rows),
            write_rows_from_bulk: false,
            drop_rows: flags.value("--drop-rows", number, |n| n.parse().ok())?,
            cost: flags.value("--cost", number, |n| n.parse().ok())?,
            blocking: flags
                .value("--blocking", time, parse_duration)?
                .unwrap_or(DEFAULT_LIMITS.blocking),
            bulk_rows: flags
                .value("--bulk-rows", number, |n| n.parse().ok())?
                .unwrap_or(DEFAULT_LIMITS.bulk_rows),
            job_timeout: flags
                .value("--job-timeout", time, parse_duration)?
                .unwrap_or(DEFAULT_LIMITS.job_timeout),
            answer_within: flags
                .value("--answer-within", time_or_off, duration_or_off)?
                .unwrap_or(DEFAULT_LIMITS.answer_within),
            warn_within: flags
                .value("--warn-within", time_or_off, duration_or_off)?
                .unwrap_or(DEFAULT_LIMITS.warn_within),
        },
        may_change: match (flags.switch("--write")?, flags.switch("--ddl")?) {
            (_, true) => Changes::Structure,
            (true, false) => Changes::Rows,
            (false, false) => Changes::Nothing,
        },
        undo: if undo.as_deref() == Some("off") { Undo::Off } else { Undo::On },
        records: RecordPlace::new(match undo.as_deref() {
            None => Storage::StateFolder,
            Some("off" | "memory") => Storage::Memory,
            Some(folder) => Storage::Folder(folder.into()),
        }),
        exports: flags.value("--exports", "a folder", folder)?.map(|it| Exports::new(it.into())),
        imports: flags.value("--imports", "a folder", folder)?.map(PathBuf::from),
        tools: flags.value("--tools", "names of tools, with commas between", tool_choice::names)?,
        approve_writes: flags.switch("--approve")?,
        allow_superuser: flags.switch("--allow-superuser")?,
        allow_cross_database: flags.switch("--allow-cross-database")?,
        reuse_connections: flags.switch("--reuse-connections")?,
        max_connections: flags
            .value("--max-connections", "a whole number from 1 to 65535", |n| {
                n.parse().ok().filter(|&n: &u16| n > 0)
            })?
            .map_or(DEFAULT_MAX_CONNECTIONS, usize::from),
    };
    options.limits.validate().map_err(|(key, fix)| format!("-{}: {fix}", key.replace('_', "-")))?;
    let after = flags.0.clone().finish();
    // The first word that `options` took is the name of a flag, and so is safe to repeat.
    let option = before
        .iter()
        .filter(|word| !after.contains(word))
        .find_map(|word| word.to_str()?.strip_prefix("--")?.split('=').next());
    let mut dsns = [text, variable, dsn_file].into_iter().flatten();
    match (file, dsns.next(), dsns.next()) {
        (None, Some(dsn), None) => {
            tool_choice::validate(&options)?;
            Ok(Some(Source::Flags(dsn, options.into())))
        }
        (file, None, None) => match option {
            Some(flag) => Err(format!(
                "-{flag} goes with -dsn, -dsn-env or -dsn-file. With files, server.yaml decides."
            )),
            None => Ok(file.map(Source::File)),
        },
        _ => Err("give only one of -config, -dsn, -dsn-env and -dsn-file.".into()),
    }
}

fn setup_options(flags: &mut Flags) -> Result<SetupOptions, String> {
    let column = "a column, as schema.table.column";
    let hide = flags.values("--hide", column, column_name)?;
    let show = flags.values("--show", column, column_name)?;
    if show.iter().any(|column| hide.contains(column)) {
        return Err("-hide and -show name the same column.".into());
    }
    let schemas = flags.values("--schema", "the name of a schema", plain_name)?;
    let name = flags.value(
        "--name",
        "up to 50 small letters, digits and underscores, with a letter first",
        |name| {
            let is_plain =
                name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'));
            (is_plain && name.len() <= 50 && name.starts_with(|c: char| c.is_ascii_lowercase()))
                .then(|| name.into())
        },
    )?;
    let client = flags.value("--client", ClientKind::NAMES, ClientKind::named)?.unwrap_or_default();
    Ok(SetupOptions {
        name,
        may_change: Changes::Nothing,
        owner: flags.value("--owner", "the name of a role", plain_name)?,
        hide,
        show,
        schemas,
        grants_later: flags.switch("--later")?,
        monitors: flags.switch("--monitor")?,
        rotates: flags.switch("--rotate")?,
        prints_password: flags.switch("--print-password")?,
        applies: flags.switch("--apply")?,
        client,
    })
}

fn duration_or_off(text: &str) -> Option<Option<Duration>> {
    if text == "off" { Some(None) } else { parse_duration(text).map(Some) }
}

/// A message may repeat it.
fn plain_name(text: &str) -> Option<String> {
    (!is_credential(text)).then(|| text.into())
}

fn folder(text: &str) -> Option<String> {
    (!text.is_empty() && !is_credential(text)).then(|| text.into())
}

struct Flags(Arguments);

impl Flags {
    fn value<T>(
        &mut self,
        flag: &'static str,
        wanted: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, String> {
        let wrong = || format!("{} takes {wanted}.", &flag[1..]);
        let text: Option<String> = self.0.opt_value_from_str(flag).map_err(|_| wrong())?;
        text.map(|text| read(&text).filter(|_| !text.starts_with("--")).ok_or_else(wrong))
            .transpose()
    }

    /// A flag that can be repeated.
    fn values<T>(
        &mut self,
        flag: &'static str,
        wanted: &str,
        read: impl Fn(&str) -> Option<T>,
    ) -> Result<Vec<T>, String> {
        std::iter::from_fn(|| self.value(flag, wanted, &read).transpose()).collect()
    }

    /// `-flag`, `-flag=true` or `-flag=false`.
    fn switch(&mut self, flag: &'static str) -> Result<bool, String> {
        Ok(self.0.contains(flag)
            || self.value(flag, "true or false", |text| text.parse().ok())? == Some(true))
    }
}
