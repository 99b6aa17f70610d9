//! What inline code in Python, JavaScript and the like plainly does, going by its string literals.

use super::hosts::{connect, url_of};
use super::unknown::looks_like_path;
use super::{Effects, Run, is_among};
use crate::Access;
use crate::value::Value;

const READING: &str = "open readFile read_text read_bytes read_csv Path( File. \
    IO.read file_get_contents readTextFile createReadStream Bun.file getline shutil. copyFile \
    dotenv_values subprocess spawn execFile slurp";
const WRITING: &str = "writeFile appendFile write_text write_bytes writeTextFile File.write \
    file_put_contents createWriteStream Bun.write unlink rmSync rmtree rmdir os.remove rename \
    os.replace shutil.move shutil.copy copyFile truncate chmod File.delete FileUtils.";
const CONNECTING: &str = "urlopen urlretrieve requests. httpx. http.client aiohttp urllib3 fetch( \
    axios http.get https.get .request( Net::HTTP URI.open LWP file_get_contents curl_ WebSocket";
/// The modes of `open` that write.
const WRITE_MODES: &str = "w a x wb ab xb wt at w+ a+ r+ rb+ r+b > >>";
/// The first argument of these is a shell's command.
const SHELL_CALLS: &str =
    "system popen Popen execSync exec shell_exec getoutput run call check_call check_output";
const TREE_REMOVALS: &str = "rmtree rmSync rm_rf rm_r remove_tree";
/// The first argument of these is text, or a file that is only loaded or tested for.
const HARMLESS_CALLS: &str = "print log write append push add replace split startswith endswith \
    startsWith endsWith includes find index count load_dotenv exists existsSync isfile require";
const ONLY_READING_CALLS: &str = "readFile readFileSync read read_csv readTextFile";

/// A string in the code.
struct Literal<'a> {
    value: Value,
    /// The function whose first argument it is, or nothing.
    call: &'a str,
    after: &'a str,
}

pub fn describe_code(code: &Value) -> Effects {
    let mut effects = Effects::default();
    let has = |signs: &str| signs.split_ascii_whitespace().any(|sign| code.text.contains(sign));
    let literals = literals(code);
    let has_write_mode =
        has("open") && literals.iter().any(|it| is_among(&it.value.text, WRITE_MODES));
    let writes = has_write_mode || has(WRITING);
    let uses_files = writes || has(READING);
    let connects = has(CONNECTING);
    for literal in &literals {
        let text = literal.value.text.as_str();
        if let Some(url) = url_of(&literal.value) {
            if connects && !text.contains(' ') {
                connect(&mut effects, &url, &[], uses_files || has("environ process.env ENV["));
            }
        } else if is_among(literal.call, SHELL_CALLS) {
            effects.runs.push(Run::shell(literal.value.clone()));
        } else if is_among(literal.call, TREE_REMOVALS) {
            effects.touch_tree(&literal.value, Access::Removes, true);
        } else if uses_files && literal.is_path() {
            effects.touch(&literal.value, Access::Reads);
            if writes && !literal.is_only_read() {
                effects.touch(&literal.value, Access::Writes);
            }
        }
    }
    effects
}

impl Literal<'_> {
    fn is_path(&self) -> bool {
        let text = self.value.text.as_str();
        let is_compared =
            ["in ", "not in ", "==", "!="].iter().any(|it| self.after.trim_start().starts_with(it));
        let is_plain = !text.contains(|c: char| c.is_whitespace() || "<>|()=,;".contains(c));
        let has_name = text.contains(char::is_alphanumeric);
        is_plain
            && has_name
            && looks_like_path(text)
            && !is_compared
            && !self.after.starts_with(").exists(")
            && !is_among(self.call, HARMLESS_CALLS)
    }

    fn is_only_read(&self) -> bool {
        let has_no_mode = self.after.starts_with(')');
        (self.call == "open" && has_no_mode) || is_among(self.call, ONLY_READING_CALLS)
    }
}

fn literals(code: &Value) -> Vec<Literal<'_>> {
    /// Reading stops after this many, which no code written by hand has.
    const MAX_LITERALS: usize = 20_000;
    let text = code.text.as_str();
    let mut literals = Vec::new();
    let mut at = 0;
    while let Some(open) = text.get(at..).and_then(|rest| rest.find(['"', '\'', '`'])) {
        let (before, rest) = text.split_at(at + open);
        let is_triple = rest.starts_with("\"\"\"") || rest.starts_with("'''");
        let (quote, inner) = rest.split_at(if is_triple { 3 } else { 1 });
        let start = before.len() + quote.len();
        let (length, is_closed) = string_length(inner, quote);
        at = start + length + if is_closed { quote.len() } else { 0 };
        if is_closed && literals.len() < MAX_LITERALS {
            let after = text.get(at..).unwrap_or_default();
            literals.push(Literal {
                value: code.slice(start..start + length),
                call: call_before(before),
                after,
            });
        }
    }
    literals
}

/// How far a string goes, and whether it is closed. An apostrophe in a comment is not, and ends
/// with its line.
fn string_length(inner: &str, quote: &str) -> (usize, bool) {
    let spans_lines = quote.len() > 1 || quote == "`";
    let mut chars = inner.char_indices();
    while let Some((at, c)) = chars.next() {
        match c {
            '\\' => _ = chars.next(),
            '\n' if !spans_lines => return (at, false),
            _ if inner.get(at..).is_some_and(|rest| rest.starts_with(quote)) => return (at, true),
            _ => {}
        }
    }
    (inner.len(), false)
}

/// `open` for `with open(r`.
fn call_before(before: &str) -> &str {
    let before = before.strip_suffix(['r', 'f', 'b']).unwrap_or(before);
    let callee = before.trim_end().strip_suffix('(').unwrap_or_default();
    callee.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default()
}
