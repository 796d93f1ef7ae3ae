//! Drives the built server as a client would, against a real Postgres. One module per topic.

pub mod harness;

mod approvals;
mod audit;
mod authentication;
mod catalog;
mod clients;
mod command_line;
mod config_files;
mod connection_strings;
mod connections;
mod deployment;
mod discovery;
mod dist;
mod docs;
mod examples;
mod faults;
mod guards;
mod harness_checks;
mod http;
mod jobs;
mod layers;
mod like_psql;
mod listings;
mod packages;
mod pgbouncer;
mod protocol;
mod results;
mod round_trips;
mod secrets;
mod setup;
mod start_checks;
mod tables;
mod teams;
mod tls;
mod values;
mod writes;
