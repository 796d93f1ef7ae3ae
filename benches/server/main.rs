//! Measures the server from outside, and prints Markdown. docs/performance.md has the method.
//!
//! A wrong answer ends the run with a panic. A missed target is only reported.

#[path = "../../tests/it/harness/mod.rs"]
pub mod harness;

mod driver;
mod http_client;
mod items;
mod measure;
mod peers;
mod report;
mod sections;
mod stage;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::time::Instant;

use sections::SECTIONS;
use stage::Stage;

fn main() -> ExitCode {
    let (flags, names): (Vec<_>, Vec<_>) =
        std::env::args().skip(1).partition(|argument| argument.starts_with('-'));
    // `cargo test --all-targets` runs this program too, without the flag.
    if !flags.iter().any(|flag| flag == "--bench") {
        return ExitCode::SUCCESS;
    }
    let known = SECTIONS.map(|(name, _)| name);
    if let Some(name) = names.iter().find(|name| !known.contains(&name.as_str())) {
        eprintln!("error: no section is called {name}; choose from {}", known.join(", "));
        return ExitCode::from(2);
    }
    let stage = Stage::new();
    println!("{}", stage.describe());
    let mut code = ExitCode::SUCCESS;
    for (name, run) in SECTIONS {
        if names.is_empty() || names.iter().any(|wanted| wanted == name) {
            let started = Instant::now();
            // A wrong answer ends its section, and the others still run.
            match catch_unwind(AssertUnwindSafe(|| run(&stage))) {
                Ok(report) => println!("\n### {name}\n\n{report}"),
                Err(_) => code = ExitCode::FAILURE,
            }
            eprintln!("({name} took {:.0?})", started.elapsed());
        }
    }
    code
}
