//! One file for each method that has work to do. `dispatch` maps the names to them.

mod about;
pub mod call_tool;
pub mod discover;
pub mod initialize;
pub mod list_tools;
pub mod listen;
pub mod resources;
