//! Redirections.

use super::Walker;
use crate::programs::{Disk, Touch};
use crate::syntax::Redirect;
use crate::value::{Stream, Value};
use crate::{Access, Command, Connection, Redirection, Unknown};

/// Where a command's input and output have been sent.
#[derive(Default)]
pub struct Redirected {
    pub input: Option<Stream>,
    /// The file for its output, and whether that is appended to.
    output: Option<(Value, bool)>,
}

impl Walker<'_> {
    pub(super) fn redirect(
        &mut self,
        redirects: &[Redirect],
        input: &Stream,
        command: &mut Command,
    ) -> Redirected {
        let mut redirected = Redirected::default();
        for redirect in redirects {
            let operator = redirect.operator;
            let targets = match operator.starts_with("<<") {
                true => self.scalar(&redirect.target, input),
                false => self.arguments(std::slice::from_ref(&redirect.target), input),
            };
            for target in targets {
                command.redirections.push(Redirection {
                    operator: format!("{}{operator}", redirect.descriptor),
                    target: target.text.clone(),
                });
                let is_descriptor = target.text.chars().all(|c| c.is_ascii_digit() || c == '-');
                if let Some(body) = &redirect.body {
                    let text = body.get().and_then(|body| self.scalar(body, input).pop());
                    redirected.input = Some(Stream::text(text.unwrap_or_default()));
                } else if operator == "<<<" {
                    redirected.input = Some(Stream::text(target));
                } else if !(operator.ends_with('&') && is_descriptor) {
                    self.open(redirect, target, &mut redirected, command);
                } else if operator == ">&" && ["", "1"].contains(&&*redirect.descriptor) {
                    redirected.output = Some((Value::known("/dev/null"), false));
                }
            }
        }
        redirected
    }

    fn open(
        &mut self,
        redirect: &Redirect,
        target: Value,
        redirected: &mut Redirected,
        command: &mut Command,
    ) {
        let reads = redirect.operator.contains('<');
        let writes = redirect.operator.contains('>');
        if !target.is_exact() {
            command.unknown.insert(Unknown::Argument);
        }
        let socket = socket(&target.text, writes);
        let is_download = socket.is_some();
        match socket {
            Some(connection) => command.connections.push(connection),
            None => {
                for (applies, access) in [(reads, Access::Reads), (writes, Access::Writes)] {
                    if applies {
                        self.touch(&Touch::new(&target, access), command);
                    }
                }
            }
        }
        if reads && ["", "0"].contains(&&*redirect.descriptor) {
            let mut input = self.contents(&target);
            input.is_download |= is_download;
            redirected.input = Some(input);
        } else if writes && ["", "1"].contains(&&*redirect.descriptor) {
            redirected.output = Some((target, redirect.operator.ends_with(">>")));
        }
    }

    /// Moves a command's output to the file that it is redirected to.
    pub(super) fn deliver(&mut self, redirected: &Redirected, output: &mut Stream) {
        let Some((file, appends)) = &redirected.output else { return };
        if ["/dev/stdout", "/dev/fd/1"].contains(&file.text.as_str()) {
            return;
        }
        let mut content = if *appends { self.contents(file) } else { Stream::default() };
        content.append(std::mem::take(output));
        self.save(file, content);
    }
}

/// Bash opens `/dev/tcp/HOST/PORT` as a connection.
fn socket(path: &str, uploads: bool) -> Option<Connection> {
    let address = path.strip_prefix("/dev/tcp/").or_else(|| path.strip_prefix("/dev/udp/"))?;
    let (host, port) = address.split_once('/')?;
    let host = host.to_lowercase();
    Some(Connection { url: format!("tcp://{host}:{port}"), host, texts: Vec::new(), uploads })
}
