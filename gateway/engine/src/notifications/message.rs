//! A notice as the body of a post: JSON of our own, Slack's Block Kit, or an Adaptive Card.
//!
//! Callers and upstreams choose some of the text, such as a tool's name. In a chat message that
//! stands only in elements that are not read as markup: Slack's `plain_text`, and a card's
//! `TextRun`. It is [made inert](inert) as well, since clients turn addresses into links of their
//! own accord, and other services accept these formats with other habits.

use serde_json::{Map, Value, json};
use toolgate_config::{MessageFormat, Topic};
use toolgate_wire::text::{excerpt, percent_encode, printable};

use super::notice::{Notice, SUMMARY};

/// Slack takes 2,000 characters in a field and 3,000 in a section, and Teams 28 KB in all.
const MAX_FACT_BYTES: usize = 400;
const MAX_REASON_BYTES: usize = 2000;
const LINK_TITLE: &str = "Open the console";

/// `console` is the console's address, with no slash at its end.
pub fn body(format: MessageFormat, notice: &Notice, console: Option<&str>) -> String {
    let link = console.map(|base| format!("{base}/#/{}", page(notice)));
    let body = match format {
        MessageFormat::Json => own_json(notice, link),
        MessageFormat::Slack => ChatMessage::of(notice, link).for_slack(),
        MessageFormat::Teams => ChatMessage::of(notice, link).for_teams(),
    };
    body.to_string()
}

fn page(notice: &Notice) -> String {
    match (notice.topic(), notice.text("id")) {
        (Some(Topic::Requests | Topic::Rulings), _) => "approvals".into(),
        (Some(Topic::Drift), _) => "tools".into(),
        (Some(Topic::Uncertain), _) => "uncertain".into(),
        (Some(Topic::Denials), Some(id)) => format!("call?id={}", percent_encode(id)),
        (Some(Topic::Denials), None) => "calls".into(),
        (Some(Topic::Suspensions) | None, _) => String::new(),
    }
}

/// Holds no text but the gateway's own.
fn title(notice: &Notice) -> String {
    let still_needed = notice.number("approvals_needed").unwrap_or_default();
    let title = match notice.event.as_str() {
        "approval_requested" => "A call needs approval",
        "approved" if still_needed > 0 => {
            return format!("A request has an approval, and needs {still_needed} more");
        }
        "approved" => "A request was approved",
        "rejected" => "A request was rejected",
        "drifted" => "A tool is not as it was pinned",
        "drift_flood" => "A server's tools change too often to report each change",
        "quarantined" => "A tool is withheld until its change is reviewed",
        "released" => "A tool is served again",
        "pin_approved" => "A tool's change was approved",
        "suspended" => "An operator has suspended something",
        "resumed" => "A suspension was lifted",
        "call_uncertain" => "A call's outcome is uncertain",
        "call_denied" => "A call was denied",
        SUMMARY => {
            let count = notice.number("count").unwrap_or_default();
            let topic = notice.topic().map_or("", Topic::as_str);
            return format!("Further events, too many to post one by one ({topic}): {count}");
        }
        "test" => "A test message from toolgate",
        _ => "Something has happened at the gateway",
    };
    title.to_owned()
}

fn own_json(notice: &Notice, link: Option<String>) -> Value {
    // A chat service that is given this form shows `text`, and reads it as markup.
    let text = match (notice.event.as_str(), notice.text("principal"), notice.text("id")) {
        ("approval_requested", Some(principal), Some(id)) => {
            format!("A call by {} needs approval: {id}", inert(principal, MAX_FACT_BYTES))
        }
        _ => title(notice),
    };
    let time = humantime::format_rfc3339_seconds(notice.at).to_string();
    let mut members = Map::from_iter([("event".to_owned(), notice.event.as_str().into())]);
    members.extend(notice.members.clone());
    members.insert("time".into(), time.into());
    members.insert("url".into(), link.into());
    members.insert("text".into(), text.into());
    members.into()
}

/// What both chat services show. All of its text is inert.
struct ChatMessage {
    title: String,
    /// Each with its label. There are at most ten, as Slack requires.
    facts: Vec<(&'static str, String)>,
    reason: Option<String>,
    link: Option<String>,
}

impl ChatMessage {
    fn of(notice: &Notice, link: Option<String>) -> Self {
        let text = |key| notice.text(key).map(String::from);
        let target = |kind| if notice.text("kind") == Some(kind) { text("name") } else { None };
        let by = match notice.members.get("authenticated") {
            Some(Value::Bool(false)) => text("by").map(|name| format!("{name} (not signed in)")),
            _ => text("by"),
        };
        let is_about_request = matches!(notice.topic(), Some(Topic::Requests | Topic::Rulings));
        let is_open = notice.topic() == Some(Topic::Requests);
        let id_label = if is_about_request { "Request" } else { "Call" };
        let facts = [
            ("Tool", text("tool")),
            ("Namespace", text("namespace").or_else(|| target("namespace"))),
            ("Principal", text("principal").or_else(|| target("principal"))),
            ("Rules", Some(notice.rules().join(", "))),
            ("Approvers", text("waiting_for")),
            ("By", by),
            ("Reach", if notice.event == "approved" { text("ruling") } else { None }),
            ("Expires", if is_open { text("expires_at") } else { None }),
            (
                id_label,
                if notice.topic().is_some_and(Topic::has_rules) { text("id") } else { None },
            ),
        ];
        let shown = |text: Option<String>, max_bytes| {
            text.filter(|text| !text.trim().is_empty()).map(|text| inert(text.trim(), max_bytes))
        };
        let facts = facts.into_iter();
        Self {
            title: title(notice),
            facts: facts
                .filter_map(|(label, fact)| Some((label, shown(fact, MAX_FACT_BYTES)?)))
                .collect(),
            reason: shown(text("reason"), MAX_REASON_BYTES),
            link,
        }
    }

    fn for_slack(&self) -> Value {
        let plain = |text: &str| json!({ "type": "plain_text", "text": text, "emoji": false });
        let mut blocks = vec![json!({ "type": "header", "text": plain(&self.title) })];
        if !self.facts.is_empty() {
            let fields = self.facts.iter().map(|(label, fact)| plain(&format!("{label}: {fact}")));
            blocks.push(json!({ "type": "section", "fields": Vec::from_iter(fields) }));
        }
        if let Some(reason) = &self.reason {
            blocks.push(json!({ "type": "section", "text": plain(&format!("Reason: {reason}")) }));
        }
        // A button would need an app that answers its clicks.
        if let Some(link) = &self.link {
            let text = format!("<{}|{LINK_TITLE}>", link.replace('&', "&amp;").replace('|', "%7C"));
            let text = json!({ "type": "mrkdwn", "text": text, "verbatim": true });
            blocks.push(json!({ "type": "section", "text": text }));
        }
        // This is what a push notification shows.
        let text = match self.facts.first() {
            Some((_, subject)) => format!("{}: {}", self.title, subject.replace('&', "&amp;")),
            None => self.title.clone(),
        };
        json!({ "text": text, "mrkdwn": false, "unfurl_links": false, "blocks": blocks })
    }

    fn for_teams(&self) -> Value {
        let mut body = vec![json!({
            "type": "TextBlock",
            "text": self.title,
            "size": "medium",
            "weight": "bolder",
            "wrap": true,
        })];
        let facts = self.facts.iter().map(|(label, fact)| (*label, fact));
        for (label, text) in facts.chain(self.reason.iter().map(|reason| ("Reason", reason))) {
            let label =
                json!({ "type": "TextRun", "text": format!("{label}: "), "weight": "bolder" });
            let inlines = [label, json!({ "type": "TextRun", "text": text })];
            body.push(json!({ "type": "RichTextBlock", "spacing": "small", "inlines": inlines }));
        }
        let open = |link| json!({ "type": "Action.OpenUrl", "title": LINK_TITLE, "url": link });
        let card = json!({
            "$schema": "http://adaptivecards.io/schemas/adaptive-card.json",
            "type": "AdaptiveCard",
            "version": "1.2",
            "body": body,
            "actions": Vec::from_iter(self.link.iter().map(open)),
        });
        let attachment = json!({
            "contentType": "application/vnd.microsoft.card.adaptive",
            "contentUrl": null,
            "content": card,
        });
        json!({ "type": "message", "attachments": [attachment] })
    }
}

/// `text` on one line, with nothing that could open a tag, a mention, a link or a card's date
/// macro. It stays readable: `a < b` and `ann@example.com` are left as they are.
fn inert(text: &str, max_bytes: usize) -> String {
    let text = printable(text).replace("://", "[://]").replace("](", "] (");
    let mut safe = String::with_capacity(text.len());
    let mut characters = text.chars().peekable();
    let mut previous = ' ';
    while let Some(character) = characters.next() {
        match character {
            '<' if characters.peek() != Some(&' ') => safe.push('‹'),
            '@' if !previous.is_alphanumeric() => safe.push('＠'),
            '{' if previous == '{' => safe.push_str(" {"),
            other => safe.push(other),
        }
        previous = character;
    }
    excerpt(&safe, max_bytes).into_owned()
}
