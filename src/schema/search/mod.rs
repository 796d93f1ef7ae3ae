//! From a question to the tables that answer it, with no model: names, comments, keys and values.
//!
//! `question` takes the text apart, `matches` scores each table by itself, `order` follows the joins
//! between the best, `line` describes one table, and `page` fits them into an answer.

mod line;
pub mod matches;
pub mod order;
pub mod page;
pub mod question;
