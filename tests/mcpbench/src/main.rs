//! A yardstick for MCP proxies: a fast upstream, and a load generator that checks every reply.

mod client;
mod compare;
mod corpus;
mod http;
mod large;
mod ledger;
mod load;
mod pipe;
mod process;
mod procfs;
mod upstream;

use std::process::ExitCode;
use std::str::FromStr;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The last revision with `initialize` and `Mcp-Session-Id`.
const LEGACY: &str = "2025-11-25";
/// The first stateless revision.
const MODERN: &str = "2026-07-28";
const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";

const USAGE: &str = "\
usage: mcpbench upstream [--listen 127.0.0.1:18100] [--extra-tools 0]
         Serves MCP at /mcp, and counters of the traffic it has seen at /stats.
         With `--listen stdio` it serves stdin and stdout.
       mcpbench load --url http://IP:PORT/PATH [options]
         --command WORD     in place of --url, each word of a server on stdio
         --tool NAME        the tool's name as the target lists it (echo)
         --era VERSION      2025-11-25 (default) or 2026-07-28
         --connections N    closed loop, one call in flight on each (1)
         --duration SECS    measured time (5); with no warm-up, 0 checks one call each
         --warmup SECS      unmeasured time before it (1)
         --bytes N          for the blob tool: ask for, and check, an N-byte reply
         --list N           in place of calls, list the tools and expect at least N
         --overload true    count `rate_limited` as pushing back, not as a failure
         --header 'K: V'    added to every request; may be repeated
         --pid PID          report the CPU and memory of this process and its descendants
--store-pid PID    report their CPU apart; may be repeated
         Prints one JSON line; exits 1 if any call failed.
       mcpbench compare [options]
         Measures toolgate against its targets. Needs Linux, two cores, nginx and taskset.
         --only PART,…      read write latency result otlp tools ledger stdio variants peers
                            stores start hook streams soak scale windows
         --rounds N, --duration SECS, --soak SECS, --rows N     (5, 2, 600, 5000000)
         --fastmcp PATH     FastMCP's program
         --stores FOLDER    has initdb, postgres and redis-server
         --peer NAME,URL,PID[,TOOL]   a running proxy, pinned to core 0; may be repeated
         --upstream-port N  where those proxies expect the upstream
         --toolgate PATH
       mcpbench large [--toolgate PATH]
         Measures what a 50 MB result costs toolgate and its other callers.
       mcpbench ledger [--toolgate PATH] [--calls 1000000]
         Times queries and long jobs on a large ledger.
       mcpbench corpus --list FILE [--toolgate PATH]
         Loads OpenAPI descriptions. FILE lies beside them, with the tab-separated columns
         `file` and `operations`.";

/// Command-line options, all of the form `--name value`.
struct Flags(Vec<(String, String)>);

impl Flags {
    fn parse(args: &[String], known: &[&str]) -> Result<Self> {
        let pair = |pair: &[String]| match pair {
            [name, value] if known.contains(&name.as_str()) => Ok((name.clone(), value.clone())),
            _ => Err(format!("unknown or incomplete option {}\n{USAGE}", pair[0]).into()),
        };
        args.chunks(2).map(pair).collect::<Result<_>>().map(Self)
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        let named = self.0.iter().filter(move |(n, _)| n == name);
        named.map(|(_, value)| value.as_str())
    }

    fn get<T: FromStr>(&self, name: &str) -> Result<Option<T>> {
        let parse = |v: &str| v.parse().map_err(|_| format!("bad {name}: {v}").into());
        self.all(name).last().map(parse).transpose()
    }
}

fn main() -> ExitCode {
    let args: Vec<String> = std::env::args().skip(1).collect();
    match run(&args) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn runtime() -> Result<tokio::runtime::Runtime> {
    Ok(tokio::runtime::Builder::new_current_thread().enable_all().build()?)
}

fn run(args: &[String]) -> Result<()> {
    let runtime = runtime()?;
    match args {
        [command, rest @ ..] if command == "upstream" => runtime.block_on(upstream::run(rest)),
        [command, rest @ ..] if command == "load" => runtime.block_on(load::run(rest)),
        [command, rest @ ..] if command == "large" => large::run(rest),
        [command, rest @ ..] if command == "ledger" => ledger::run(rest),
        [command, rest @ ..] if command == "corpus" => corpus::run(rest),
        [command, rest @ ..] if command == "compare" => compare::run(rest),
        _ => Err(USAGE.into()),
    }
}
