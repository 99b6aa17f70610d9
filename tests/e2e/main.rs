//! The real binary, against real and scripted peers. It is one test program, so it links once.
//!
//! No test sleeps or measures time: each waits for the thing that it needs to have happened.

#![cfg(unix)]

mod add;
mod agents;
mod approvals;
mod arguments;
mod artifacts;
mod breaker;
mod budgets;
mod catalog;
mod children;
mod commands;
mod compensation;
mod configuration;
mod conformance;
mod curation;
mod data_flow;
mod docs;
mod drift;
mod elicitation;
mod endpoints;
mod endurance;
mod fallbacks;
mod faults;
mod fidelity;
mod http_front;
mod http_upstreams;
mod idempotency;
mod isolation;
mod lazy;
mod ledger;
mod lifecycle;
mod limits;
mod openapi;
mod pins;
mod poisoning;
mod policy_tools;
mod prompts;
mod questions;
mod real_peers;
mod redaction;
mod reload;
mod resources;
mod retries;
mod review;
mod routing;
mod rules;
mod schemas;
mod search;
mod secrets;
mod stdio_front;
mod streams;
mod subscriptions;
mod support;
mod suspensions;
mod tasks;
mod trust;
mod uncertain;
