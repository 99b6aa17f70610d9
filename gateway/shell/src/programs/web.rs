//! HTTP clients.

use super::hosts::{connect, url_of, with_scheme};
use super::{Effects, Invocation, Options, is_among};
use crate::Access;
use crate::value::{Content, Stream, Value};

const DOWNLOAD: Stream = Stream { content: Content::Unknown, is_download: true };

const CURL_DATA: &str = "-d --data --data-binary --data-ascii --data-urlencode --json -F --form \
    -H --header --url-query";
/// These send their value as it is, even if it begins with `@`.
const CURL_TEXT: &str =
    "--data-raw --form-string -u --user -A --user-agent -e --referer -b --cookie --oauth2-bearer";
const CURL_OTHER: &str = "-o --output --output-dir -T< --upload-file< -K< --config< -c> -D> \
    --cookie-jar> --dump-header> --trace> --stderr> -E^ --cert^ --key^ --cacert^ --capath^ \
    --netrc-file^ --unix-socket^ --url -x --proxy -X --request -w --write-out -m --max-time -r \
    --range -C --continue-at -z -y -Y -U --connect-timeout --retry --retry-delay --retry-max-time \
    --proto --proto-redir --resolve --connect-to --max-redirs --limit-rate --noproxy --interface \
    --max-filesize --aws-sigv4 --ciphers --tls-max";

/// What a request sends beside its URL.
#[derive(Default)]
struct Body {
    texts: Vec<Value>,
    uploads: bool,
    has_input: bool,
}

impl Body {
    fn add_file(&mut self, call: &Invocation<'_>, file: &Value, effects: &mut Effects) {
        match &call.input.content {
            Content::Text(text) if file.text == "-" && !self.has_input => {
                self.has_input = true;
                self.texts.push(text.clone());
            }
            _ => self.uploads = true,
        }
        effects.touch(file, Access::Reads);
    }

    /// Connects to `address`, which may lack a scheme, or reads it if it is a `file:` URL.
    fn send(&self, address: &Value, effects: &mut Effects) {
        if is_file_url(address) {
            let path = address.after("file:".len());
            return effects.touch(&path.strip_prefix("//localhost").unwrap_or(path), Access::Reads);
        }
        if !address.begins_unknown() {
            let url = url_of(address).unwrap_or_else(|| with_scheme("http", address));
            connect(effects, &url, &self.texts, self.uploads);
        }
    }
}

fn is_file_url(address: &Value) -> bool {
    address.text.get(.."file:".len()).is_some_and(|scheme| scheme.eq_ignore_ascii_case("file:"))
}

pub fn curl(call: &Invocation<'_>, effects: &mut Effects) {
    let options = Options::parse(call.args, &format!("{CURL_DATA} {CURL_TEXT} {CURL_OTHER}"));
    options.touch_files(effects);
    let mut body = Body { uploads: options.has("-T --upload-file"), ..Body::default() };
    for given in &options.given {
        let Some(value) = &given.value else { continue };
        if is_among(&given.name, CURL_DATA)
            && let Some(file) = file_in(&given.name, value)
        {
            body.add_file(call, &file, effects);
        } else if is_among(&given.name, CURL_DATA) || is_among(&given.name, CURL_TEXT) {
            body.texts.push(value.clone());
        }
    }
    let urls = Vec::from_iter(options.operands.iter().chain(options.values("--url")));
    for address in urls.iter().copied().chain(options.values("-x --proxy")) {
        body.send(address, effects);
    }
    let mut files = Vec::from_iter(options.values("-o --output").cloned());
    if options.has("-O --remote-name --remote-name-all") {
        files.extend(urls.iter().map(|url| remote_name(url)));
    }
    save(&files, options.value("--output-dir"), effects);
    if !urls.is_empty() && urls.iter().all(|url| is_file_url(url)) {
        effects.output = None;
        effects.saves.clear();
    }
}

/// The file that the value of one of curl's options names, as in `@file` and `field=@file;type=x`.
fn file_in(option: &str, value: &Value) -> Option<Value> {
    match option {
        "-F" | "--form" => {
            let (_, content) = value.split_once('=')?;
            let file = content.strip_prefix("@").or_else(|| content.strip_prefix("<"))?;
            Some(file.slice(0..file.text.find(';').unwrap_or(file.text.len())))
        }
        "--data-urlencode" | "--url-query" => {
            value.split_once('@').filter(|(name, _)| !name.contains('=')).map(|(_, file)| file)
        }
        _ => value.strip_prefix("@"),
    }
}

fn remote_name(url: &Value) -> Value {
    url.slice(0..url.known_start().find(['?', '#']).unwrap_or(url.text.len())).file_name()
}

/// Notes that a download goes to `files`, or to the output if there are none.
fn save(files: &[Value], folder: Option<&Value>, effects: &mut Effects) {
    let is_output = |file: &Value| ["-", "/dev/stdout"].contains(&file.text.as_str());
    let prints = files.is_empty() || files.iter().any(is_output);
    effects.output = Some(if prints { DOWNLOAD } else { Stream::default() });
    for file in files.iter().filter(|file| !is_output(file)) {
        let file = folder.map_or_else(|| file.clone(), |folder| folder.child(file));
        effects.touch(&file, Access::Writes);
        effects.saves.push((file, DOWNLOAD));
    }
}

pub fn wget(call: &Invocation<'_>, effects: &mut Effects) {
    const TEXT: &str =
        "--post-data --body-data --header -U --user-agent --user --password --referer";
    const OTHER: &str = "-O --output-document -P --directory-prefix -o> -a> --output-file> -i< \
        --input-file< --post-file< --body-file< -t --tries -T --timeout -w --wait -e -l -A -R \
        --method --progress";
    let options = Options::parse(call.args, &format!("{TEXT} {OTHER}"));
    options.touch_files(effects);
    let texts = options.values(TEXT).cloned().collect();
    let body = Body { texts, uploads: options.has("--post-file --body-file"), has_input: false };
    for address in &options.operands {
        body.send(address, effects);
    }
    match options.value("-O --output-document") {
        Some(file) => save(std::slice::from_ref(file), None, effects),
        None if options.has("--spider") => {}
        None => {
            let files = Vec::from_iter(options.operands.iter().map(remote_name));
            save(&files, options.value("-P --directory-prefix"), effects);
        }
    }
}

pub fn httpie(call: &Invocation<'_>, effects: &mut Effects) {
    let options = Options::parse(call.args, "-o --output -a --auth -A -p --print --timeout");
    let is_method = |first: &Value| is_among(&first.text, "GET POST PUT PATCH DELETE HEAD OPTIONS");
    let operands =
        options.operands_from(usize::from(options.operands.first().is_some_and(is_method)));
    let Some((address, items)) = operands.split_first() else { return };
    let mut body = Body::default();
    for item in items {
        match item
            .split_once('@')
            .filter(|(name, _)| !name.trim_end_matches([':', '=']).contains([':', '=']))
        {
            Some((_, file)) => body.add_file(call, &file, effects),
            None => body.texts.push(item.clone()),
        }
    }
    if !call.input.is_empty() {
        body.add_file(call, &Value::known("-"), effects);
    }
    body.send(address, effects);
    save(&Vec::from_iter(options.value("-o --output").cloned()), None, effects);
}

/// A client of which only the URLs are understood.
pub fn downloader(call: &Invocation<'_>, effects: &mut Effects) {
    super::unknown::describe(call, effects);
    for url in call.args.iter().filter_map(url_of) {
        connect(effects, &url, &[], false);
    }
    effects.output = Some(DOWNLOAD);
}
