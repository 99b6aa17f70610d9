//! The real binary, against real and scripted peers. It is one test program, so it links once.
//!
//! No test sleeps or measures time: each waits for the thing that it needs to have happened.

#![cfg(unix)]

mod approvals;
mod arguments;
mod catalog;
mod children;
mod configuration;
mod data_flow;
mod docs;
mod elicitation;
mod faults;
mod fidelity;
mod http_front;
mod http_upstreams;
mod ledger;
mod lifecycle;
mod limits;
mod pins;
mod policy_tools;
mod real_peers;
mod reload;
mod routing;
mod rules;
mod schemas;
mod secrets;
mod stdio_front;
mod support;
mod suspensions;
mod trust;
