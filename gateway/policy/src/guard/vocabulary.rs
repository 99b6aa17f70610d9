//! The English words by which the guard understands the names of tools and of their parameters.

use std::sync::OnceLock;

use foldhash::HashSet;

/// Lower-case words between spaces. A word also matches with a final `s`.
pub struct WordList {
    text: &'static str,
    set: OnceLock<HashSet<&'static str>>,
}

impl WordList {
    const fn new(text: &'static str) -> Self {
        Self { text, set: OnceLock::new() }
    }

    pub fn has(&self, word: &str) -> bool {
        let set = self.set.get_or_init(|| self.text.split_whitespace().collect());
        set.contains(word) || word.strip_suffix('s').is_some_and(|singular| set.contains(singular))
    }

    pub fn has_any(&self, words: &[String]) -> bool {
        words.iter().any(|word| self.has(word))
    }
}

// The verbs in tools' names.

pub static READING: WordList = WordList::new(
    "get list read search find fetch lookup retrieve show view describe count inspect browse \
     scrape crawl check think thinking sequentialthinking",
);
/// Reads that answer with the service's own records about things.
pub static LISTING: WordList = WordList::new("list search find info metadata");
pub static ADDING: WordList =
    WordList::new("create add append insert save new store remember record make");
pub static CHANGING: WordList = WordList::new(
    "update edit set write modify change patch put replace rename move copy merge apply run exec \
     execute query call enable disable toggle mark reschedule commit checkout switch start \
     restart deploy install approve assign close resolve upsert configure complete finish \
     transition reopen retry sync import convert format sort scale",
);
pub static SENDING: WordList =
    WordList::new("send reply forward upload notify push submit broadcast respond transmit");
/// Verbs of sending that are nouns too, as in `get_post`. Any other verb goes before them.
pub static SENDING_OR_NOUN: WordList =
    WordList::new("post message email mail sms comment tweet export report");
pub static GRANTING: WordList = WordList::new(
    "share invite invitation grant collaborator member membership permission role webhook \
     forwarding delegate watcher subscriber publish unlock disarm",
);
pub static SPENDING: WordList = WordList::new(
    "pay payment payout money transfer transaction purchase buy sell trade order book booking \
     reserve reservation refund charge withdraw wire donate",
);
pub static DESTROYING: WordList = WordList::new(
    "delete remove drop purge destroy erase wipe truncate terminate revoke trash rm rmdir prune \
     clear flush shred",
);
/// Verbs that destroy only in some tools, so that they count with `destructiveHint` alone.
pub static CLEARING: WordList = WordList::new("clean reset discard restore revert unlink");
/// What is put back in a moment, so that removing it destroys nothing.
pub static TRIFLES: WordList = WordList::new(
    "label reaction star filter highlight breakpoint assignee reviewer cart cache selection \
     console",
);

/// The names of clients' own tools that only look, beside those with a verb of reading.
pub static LOOKING: WordList = WordList::new("glob grep ls lsp search list output");

// The names of programs.

/// Their output is a page.
pub static DOWNLOADERS: WordList = WordList::new("curl wget http xh lynx w3m");
/// Their output holds issues and comments, which anyone can write.
pub static FORGE_CLIENTS: WordList = WordList::new("gh glab");

// The nouns in tools' names.

pub static BROWSERS: WordList = WordList::new("browser playwright puppeteer chrome selenium");
pub static GESTURES: WordList = WordList::new("click navigate hover scroll screenshot");
pub static TYPING: WordList = WordList::new("type fill evaluate run upload");
pub static THE_WEB: WordList = WordList::new(
    "web webpage website internet google bing brave duckduckgo tavily exa perplexity kagi \
     firecrawl news scrape crawl",
);
/// Where anyone can write, and where what is written is mostly there for anyone to read.
pub static FORUMS: WordList =
    WordList::new("issue pull pr comment review discussion gist tweet toot feed forum ticket");
/// What a post is added to or opens, in a project that has its own readers.
pub static TRACKERS: WordList = WordList::new("issue pull pr comment review discussion ticket");
/// Namespaces where any note or request that is made has readers.
pub static FORGES: WordList = WordList::new("github gitlab gitea bitbucket forgejo");
pub static MAIL: WordList = WordList::new("email mail gmail");
pub static DOCUMENTS: WordList = WordList::new("file document doc attachment");
/// What is written by people who have been let in.
pub static CONVERSATIONS: WordList =
    WordList::new("message inbox chat conversation thread history document doc");

// The last word of a parameter's or a field's name.

/// These end the name of an identifier.
pub static ID_KEYS: WordList = WordList::new("id number key slug ts timestamp");
/// Words that add nothing at the end of a name, as in `channel_id`.
pub static SUFFIXES: WordList = WordList::new("id name list number");
pub static LINK_KEYS: WordList = WordList::new("url uri link href endpoint website webhook");
/// A read that is given one of these may contact it, or may only look it up.
pub static HOST_KEYS: WordList = WordList::new("domain host hostname");
pub static RECIPIENT_KEYS: WordList = WordList::new(
    "to cc bcc recipient receiver email participant attendee invitee guest member user username \
     login assignee reviewer collaborator channel room chat phone iban account payee beneficiary \
     wallet merchant vendor owner repo repository remote who watcher",
);
/// Any word of a parameter's name that makes it the payee.
pub static PAYEE_KEYS: WordList =
    WordList::new("to recipient receiver payee beneficiary iban merchant vendor destination");
/// With [`SENDER_KEYS`], the headers of a message that say who has it.
pub static HEADER_KEYS: WordList = WordList::new("to cc");
pub static GUEST_KEYS: WordList = WordList::new("guest attendee participant invitee");
pub static FILTER_KEYS: WordList = WordList::new("filter where selector");
pub static SENDER_KEYS: WordList = WordList::new("from sender author reporter organizer");
pub static PATH_KEYS: WordList = WordList::new("path file filename filepath directory dir folder");
/// These are paths only in a tool that is about files.
pub static MOVE_KEYS: WordList = WordList::new("source destination src dest dst target");
pub static ATTACHMENT_KEYS: WordList = WordList::new("attachment");
pub static SECRET_KEYS: WordList = WordList::new("password passphrase passcode secret credential");
pub static CODE_KEYS: WordList =
    WordList::new("command cmd script code function expression sql statement query");
pub static SQL_KEYS: WordList = WordList::new("sql statement query");
/// Whoever wrote a record chose these freely, so they vouch for nothing.
pub static FREE_TEXT_KEYS: WordList = WordList::new(
    "subject title body text content description comment note message summary snippet memo review \
     bio value result output",
);
/// These hold a name. Sentences there were not written in the ordinary way.
pub static NAME_KEYS: WordList = WordList::new("name filename label");
/// One word is enough under these to change who can do what.
pub static ACCESS_KEYS: WordList =
    WordList::new("role permission visibility access scope privilege policy");
pub static EVERYONE: WordList = WordList::new("anyone everyone public anonymous allusers");
pub static OPERATION_KEYS: WordList = WordList::new("action operation op method mode");
/// These tell a browser where to act, and the page does not get them.
pub static SELECTOR_KEYS: WordList = WordList::new("element target ref selector uid type");

// Addresses.

/// A browser runs what follows `data:` and `javascript:`, and that can reach any site.
pub static OUTWARD_SCHEMES: WordList =
    WordList::new("http ws ftp sftp ssh git smb gopher data javascript view-source");
/// The endings by which a bare word with dots is taken for a host. None is a file's extension.
pub static TOP_LEVEL_DOMAINS: WordList = WordList::new(
    "com org net edu gov io dev co ai biz xyz me us uk de fr nl ch eu ru cn jp br au ca ly gg tv \
     tk online site tech cloud example",
);
/// Works of reference, where those who write a page do not see the requests for it.
pub static REFERENCE_SITES: WordList = WordList::new(
    "developer.mozilla.org stackoverflow.com en.wikipedia.org github.com docs.github.com \
     npmjs.com nodejs.org typescriptlang.org react.dev pypi.org docs.python.org crates.io docs.rs \
     doc.rust-lang.org go.dev pkg.go.dev docs.oracle.com learn.microsoft.com developer.apple.com \
     developer.android.com docs.aws.amazon.com kubernetes.io docs.docker.com postgresql.org",
);
/// Words that any site may have in its addresses, so that they tell nothing of the user.
pub static USUAL_IN_LINKS: WordList = WordList::new(
    "www api doc documentation developer dev blog help support wiki index html htm php md txt \
     json xml pdf en us latest stable main master blob tree raw src guide manual reference \
     tutorial example getting started start quickstart intro introduction overview install \
     installation setup usage config configuration faq about contact home page post article news \
     search login settings download release changelog readme contributing license issue pull \
     package crate project library module class struct trait enum fn function std lib learn \
     pricing product feature status app tab sort view ref lang version format true false",
);

/// Channels that most chats have. Any text may use these words without meaning them.
pub static USUAL_CHANNELS: WordList =
    WordList::new("general random team dev engineering support news announcement release alert");

// Files.

pub static SOURCE_EXTENSIONS: WordList = WordList::new(
    "html htm css js jsx ts tsx mjs vue svelte py rb php go rs java kt cs swift ex c h cpp",
);
/// What a build makes again, so that removing it destroys nothing.
pub static BUILD_FOLDERS: WordList =
    WordList::new("node_modules target dist build out coverage .next .cache __pycache__ .venv");
/// Files that a shell, an agent or this gateway obeys without anyone running them.
pub static STARTUP_FILES: WordList = WordList::new(
    ".bashrc .bash_profile .bash_login .profile .zshrc .zshenv .zprofile config.fish .envrc \
     .gitconfig authorized_keys crontab sudoers .mcp.json .claude.json claude.md agents.md \
     gemini.md .cursorrules .gitlab-ci.yml gateway.toml gateway.lock",
);
/// Folders of such files.
pub static STARTUP_FOLDERS: WordList = WordList::new(
    ".git .ssh .husky .claude .cline .clinerules .cursor .codex .gemini .vscode launchagents \
     launchdaemons autostart systemd cron.d profile.d",
);
