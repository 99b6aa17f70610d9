//! Messages for Slack and Teams.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const MARKUP: &str = "<!channel> <@U1> <at>all</at> @here [click](https://x.example) {{DATE(x)}}";

/// Each text of `message`, with the type of the element that it stands in.
fn texts(message: &Value) -> Vec<(&str, &str)> {
    let children: Vec<&Value> = match message {
        Value::Object(members) => members.values().collect(),
        Value::Array(items) => items.iter().collect(),
        _ => return Vec::new(),
    };
    let own = message["text"].as_str().map(|text| (message["type"].as_str().unwrap_or(""), text));
    own.into_iter().chain(children.into_iter().flat_map(texts)).collect()
}

#[test]
fn other_peoples_text_stays_text_within_the_limits_and_the_link_leads_to_the_console() {
    let mut d = Deployment::new();
    let service = Service::new(|_| Reply::json(202, ""));
    d.set_env("API_TOKEN", "a-secret-of-the-gateways");
    let slack = destination("slack", &service, "format = 'slack'\nsecret = '${API_TOKEN}'");
    d.configure(&(slack + &destination("teams", &service, "format = 'teams'")));
    d.offering("a", "", &[MARKUP]);
    let reason = format!("a-secret-of-the-gateways {MARKUP} {}", "<\\u0007".repeat(2000));
    d.policy(&format!("[[rule]]\nid = 'r'\naction = 'ask'\nreason = \"{reason}\""));
    let gateway = d.serve();
    let listed = names(&gateway.modern().list()).remove(0);
    gateway.modern().call(listed.as_str().unwrap(), json!({}));

    let link = format!("http://{}/#/approvals", gateway.admin_address());
    let slack = messages(&service, "slack", 1).remove(0);
    let teams = messages(&service, "teams", 1).remove(0);
    for (message, inert_element) in [(&slack, "plain_text"), (&teams, "TextRun")] {
        let all = texts(message);
        let foreign = all.iter().filter(|(kind, text)| !kind.is_empty() && text.contains("click"));
        assert_eq!(Vec::from_iter(foreign.map(|(kind, _)| *kind)), [inert_element; 2]);
        for (_, text) in all.iter().filter(|(_, text)| !text.contains(&link)) {
            let live = ["<", "@here", "](", "https://", "{{", "\u{7}", "a-secret"];
            assert!(!live.iter().any(|markup| text.contains(markup)), "{text}");
            assert!((1..=3000).contains(&text.chars().count()));
        }
        assert!(message.to_string().len() < 20_000);
    }
    assert_eq!(slack["mrkdwn"], false);
    assert!(texts(&slack).contains(&("mrkdwn", &format!("<{link}|Open the console>"))));
    let attachment = &teams["attachments"][0];
    assert_eq!(attachment["contentType"], "application/vnd.microsoft.card.adaptive");
    assert_eq!(attachment["content"]["actions"][0]["url"], link);
}

#[test]
fn a_flood_is_summed_up_for_a_chat_room_and_whole_for_a_service() {
    let d = Deployment::new();
    let is_up = Arc::new(AtomicBool::new(false));
    let answers = Arc::clone(&is_up);
    let service = Service::new(move |_| {
        let status = if answers.load(Ordering::SeqCst) { 200 } else { 503 };
        Reply::json(status, "")
    });
    let events = "events = ['denials', 'requests']";
    let room = destination("room", &service, &format!("{events}\nformat = 'slack'"));
    d.configure(&(room + &destination("siem", &service, events)));
    d.upstream("a", "");
    d.policy("[[rule]]\nid = 'no'\ntools = ['a__read']\naction = 'deny'");
    let gateway = d.serve();
    for _ in 0..40 {
        gateway.modern().call("a__read", json!({}));
    }
    d.ledger_of(40);
    request(&gateway, 1);
    gateway.stop();

    let failed = service.received().len();
    is_up.store(true, Ordering::SeqCst);
    delivery::make_due(&d);
    let _gateway = d.serve();
    let delivered = |name: &str| {
        let all = service.received().into_iter().skip(failed);
        Vec::from_iter(all.filter(|post| post.target.contains(name)).map(|post| body(&post)))
    };
    until("all is delivered", || delivered("siem").len() == 41 && delivered("room").len() == 27);
    let room = each(&delivered("room"), "text");
    assert_eq!(room[0], "A call needs approval: a__write");
    assert_eq!(room[26], "Further events, too many to post one by one (denials): 15");
}
