//! What a command prints for the person who ran it. A server's log goes through `observe`.

use std::io::{self, Write};

/// Returns whether it worked. Unlike `println!`, it does not panic when stdout is closed.
pub fn print(text: &str) -> bool {
    writeln!(io::stdout(), "{text}").is_ok()
}

pub fn print_error(text: &str) {
    let _ = writeln!(io::stderr(), "{text}");
}
