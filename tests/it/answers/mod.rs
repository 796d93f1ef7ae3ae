//! What keeps an answer right: warnings, settings for one call, and notes on how to read a value.

mod settings;
mod warnings;
