//! The command line. `flags` reads it, and each command has a file: `serve`, `check`, `call`,
//! `setup` and `token`.

mod call;
mod check;
mod flag_config;
mod flags;
mod output;
mod reload;
mod rows;
mod runtime;
mod serve;
mod setup;
mod source;
mod start;
mod table;
mod token;
mod tool_choice;

use std::process::ExitCode;

pub use self::flag_config::FlagSettings;
use self::flags::{Command, USAGE};
use self::output::{print, print_error};
use crate::base::text::printable;
use crate::base::{NAME, VERSION};
use crate::observe::{Event, emit};

pub fn main() -> ExitCode {
    // A panic's message can quote the text that it was handling, which may be a secret.
    std::panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(ToString::to_string).unwrap_or_default();
        emit(Event::Panic(&place));
    }));
    let succeeded = match flags::parse(std::env::args_os().skip(1)) {
        Ok(Command::Help) => print(USAGE),
        Ok(Command::Version) => print(&format!("{NAME} {VERSION}")),
        Ok(Command::Token) => token::run(),
        Ok(Command::Setup(admin, settings, options)) => setup::run(&admin, &settings, &options),
        Ok(Command::Check(source)) => check::run(source),
        Ok(Command::Serve(source)) => serve::run(source),
        Ok(Command::Call(source, request)) => call::run(source, &request),
        Err(why) => {
            print_error(&format!("{NAME}: {}\nSee {NAME} -help.", printable(&why)));
            return ExitCode::from(2);
        }
    };
    if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
