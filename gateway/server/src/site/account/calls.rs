//! A person's own calls, from the ledger.

use axum::extract::State;
use futures_util::TryStreamExt;
use http::request::Parts;
use maud::{Markup, html};
use toolgate_core::{CallRecord, CallState};
use toolgate_store::Filter;

use super::PAGE;
use crate::browser::Visit;
use crate::site::SharedSite;
use crate::site::page::utc;
use crate::site::page::{Page, PageError};
use crate::site::session::SignedIn;

const CALLS_IN_OVERVIEW: u32 = 20;
const CALLS_IN_PAGE: u32 = 100;

pub async fn section(visit: &Visit<'_>, user: &SignedIn) -> Result<Markup, PageError> {
    let table = table(visit, user, None, CALLS_IN_OVERVIEW).await?;
    Ok(html! { section #calls { h2 { "Your calls" } (table) } })
}

pub async fn page(
    State(site): State<SharedSite>,
    user: SignedIn,
    head: Parts,
) -> Result<Page, PageError> {
    let visit = site.visit(&head);
    let before = visit.parameter("before").filter(|id| ulid::Ulid::from_string(id).is_ok());
    let table = table(&visit, &user, before, CALLS_IN_PAGE).await?;
    let body = html! {
        p { a href={ (visit.base) (PAGE) } { "Back to your account" } }
        section { (table) }
    };
    Ok(Page::new("Your calls", body))
}

/// The latest `count` calls whose ids come `before` that one, the newest first.
async fn table(
    visit: &Visit<'_>,
    user: &SignedIn,
    before: Option<String>,
    count: u32,
) -> Result<Markup, PageError> {
    let filter =
        Filter { principal: Some(user.identity.name.clone()), before, ..Filter::default() };
    // One more than is shown tells whether there are earlier ones.
    let found = visit.service.store.reader().calls(filter, Some(count + 1));
    let mut calls: Vec<CallRecord> = found.try_collect().await?;
    calls.reverse();
    let has_earlier = calls.len() > count as usize;
    calls.truncate(count as usize);
    Ok(html! {
        @if calls.is_empty() {
            p.muted { "The ledger has no call of yours." }
        } @else {
            table.calls {
                thead { tr { th { "When" } th { "Tool" } th { "Outcome" } } }
                tbody { @for call in &calls { (row(call)) } }
            }
        }
        @if let (true, Some(oldest)) = (has_earlier, calls.last()) {
            p { a href={ (visit.base) "/account/calls?before=" (oldest.id) } { "Earlier calls" } }
        }
    })
}

fn row(call: &CallRecord) -> Markup {
    let tone = match call.state {
        CallState::Succeeded => "good",
        CallState::Started | CallState::Uncertain => "warn",
        _ => "bad",
    };
    html! {
        tr {
            td.muted { (utc(call.started_at)) }
            td title=(call.id) { code { (call.tool) } }
            td {
                span class={ "badge " (tone) } { (call.state.as_str()) }
                @if let Some(code) = call.code { " " code.muted { (code.as_str()) } }
            }
        }
    }
}
