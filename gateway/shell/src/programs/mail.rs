//! Programs that send mail. Each recipient is a connection to the domain of their address.

use super::{Effects, Invocation, Options};
use crate::limits::MAX_WORDS;
use crate::value::{Content, Value};
use crate::{Access, Connection, Unknown};

/// The recipients of one message that each repeat its subject.
const MAX_WITH_SUBJECT: usize = 8;
const RECIPIENT_OPTIONS: &str = "--to --cc --bcc";

pub fn mail(call: &Invocation<'_>, effects: &mut Effects) {
    // The options that take a value, and those of them that name recipients.
    let (valued, naming) = match call.name {
        "swaks" => ("-t -f --from -s --server --header --h-Subject --body --attach", "-t"),
        "sendmail" | "msmtp" => ("-f -F -a -C^", ""),
        _ => ("-s --subject -c -b -r -e -S -F^ -a -A --attach -i< -q<", "-c -b"),
    };
    let options = Options::parse(call.args, &format!("{valued} {RECIPIENT_OPTIONS}"));
    options.touch_files(effects);
    // In some of these, `-a` adds a header instead.
    let attaching = if call.name == "msmtp" { "" } else { "-a -A --attach --body" };
    let files = options.values(attaching).filter(|file| !file.text.contains(": "));
    let files = Vec::from_iter(files.map(|it| it.strip_prefix("@").unwrap_or_else(|| it.clone())));
    effects.touch_all(&files, Access::Reads);

    let named = options.values(naming).chain(options.values(RECIPIENT_OPTIONS));
    let mut lists = Vec::from_iter(named.chain(&options.operands).map(|it| it.text.as_str()));
    if let Content::Text(message) = &call.input.content
        && options.has("-t")
    {
        let headers = message.text.lines().map_while(|line| line.split_once(':'));
        let is_recipient = |name: &str| ["to", "cc", "bcc"].contains(&&*name.to_lowercase());
        lists.extend(headers.filter(|(name, _)| is_recipient(name)).map(|(_, list)| list));
    }
    let subject = options.value(if call.name == "swaks" { "--h-Subject" } else { "-s --subject" });
    let uploads = !call.input.is_empty() || !files.is_empty() || options.has("-i -q");
    send(lists, subject, uploads, effects);
}

/// `git send-email`, which always sends patches.
pub fn send_patches(args: &[Value], effects: &mut Effects) {
    let options = Options::parse(args, &format!("--subject --from {RECIPIENT_OPTIONS}"));
    effects.touch_all(&options.operands, Access::Reads);
    if !options.has("--dry-run") {
        let lists = options.values(RECIPIENT_OPTIONS).map(|list| list.text.as_str());
        send(lists.collect(), options.value("--subject"), true, effects);
    }
}

/// Each of `lists` is like `Ann <ann@example.com>, bob@example.com`.
fn send(lists: Vec<&str>, subject: Option<&Value>, uploads: bool, effects: &mut Effects) {
    let uploads = uploads || subject.is_some_and(|subject| subject.gap.is_some());
    let words = lists.into_iter().flat_map(|list| list.split([' ', ',', ';', '<', '>']));
    let recipients = words.filter_map(|word| Some((word, word.rsplit_once('@')?.1)));
    for (index, (address, domain)) in recipients.enumerate() {
        if index == MAX_WORDS {
            return effects.unknown.extend([Unknown::Syntax, Unknown::Limit]);
        }
        let subject = subject.filter(|_| index < MAX_WITH_SUBJECT);
        effects.connections.push(Connection {
            host: domain.to_lowercase(),
            url: format!("mailto:{address}"),
            texts: Vec::from_iter(subject.map(|subject| subject.text.clone())),
            uploads,
        });
    }
}
