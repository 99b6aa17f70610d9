//! The proxies of a comparison, and the loads that each is given.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::deployment::{self, Deployment, Setup};
use super::stores::{Store, Stores};
use super::{Bench, OTHER_CORE, peers, upstream, way_to};
use crate::Result;
use crate::process::{Process, free_port};

pub const NGINX: &str = "nginx";
pub const READ: &str = "toolgate";
const BUSY: &str = "--connections 32";
const ALONE: &str = "--connections 1";
const RESULT: &str = "--connections 32 --tool blob --bytes 20000";
const LIST: &str = "--connections 2 --tool none --list 10000";

/// Its part of the benchmark, its label, its proxy, and its load.
const CASES: [(&str, &str, &str, &str); 30] = [
    ("", NGINX, "nginx", BUSY),
    ("", READ, "usual", BUSY),
    ("write", "toolgate, a write", "usual", "--connections 32 --tool write"),
    ("otlp", "toolgate, OTLP export", "otlp", BUSY),
    ("tools", "toolgate, 10,000 tools and 1,000 rules", "tools", BUSY),
    ("ledger", "toolgate, a large ledger", "ledger", BUSY),
    ("variants", "toolgate, trusted", "trusted", BUSY),
    ("variants", "toolgate, 50 rules and a budget", "rules", BUSY),
    ("stdio", "toolgate, a stdio upstream", "child", BUSY),
    ("stdio", "toolgate, stdio on both sides", "stdio", BUSY),
    ("stores", "toolgate, PostgreSQL", "postgres", BUSY),
    ("stores", "toolgate, PostgreSQL and Redis", "redis", BUSY),
    ("stores", "toolgate, PostgreSQL and Redis, a write", "redis", "--connections 32 --tool write"),
    ("stores", "toolgate, PostgreSQL and Redis, alone", "redis", ALONE),
    (
        "stores",
        "toolgate, PostgreSQL and Redis, a write, alone",
        "redis",
        "--connections 1 --tool write",
    ),
    ("peers", "FastMCP", "fastmcp", "--connections 32 --warmup 2 --duration 4"),
    ("result", "nginx, 20 KB", "nginx", RESULT),
    ("result", "toolgate, 20 KB", "usual", RESULT),
    ("result", "toolgate, 20 KB, trusted", "trusted", RESULT),
    ("result", "toolgate, 20 KB, 50 rules and a budget", "rules", RESULT),
    ("tools", "nginx, a list of 10,000", "nginx of many", LIST),
    ("tools", "toolgate, a list of 10,000", "tools", LIST),
    ("latency", "no proxy, alone", "direct", ALONE),
    ("latency", "nginx, alone", "nginx", ALONE),
    ("latency", "toolgate, alone", "usual", ALONE),
    ("latency", "toolgate, a write, alone", "usual", "--connections 1 --tool write"),
    ("peers", "FastMCP, alone", "fastmcp", ALONE),
    ("stdio", "no proxy, stdio, alone", "direct stdio", ALONE),
    ("stdio", "toolgate, a stdio upstream, alone", "child", ALONE),
    ("stdio", "toolgate, stdio on both sides, alone", "stdio", ALONE),
];

pub struct Case {
    pub label: String,
    pub proxy: String,
    pub load: String,
}

#[derive(Default)]
pub struct Proxy {
    /// The options of `load` that lead to it.
    pub way: Vec<String>,
    /// With the entries that it began with.
    pub deployment: Option<(Deployment, u64)>,
    _processes: Vec<Process>,
    _stores: Vec<Store>,
}

pub fn start(bench: &Bench) -> Result<(Vec<Case>, BTreeMap<String, Proxy>)> {
    let (mut cases, mut proxies) = (Vec::new(), BTreeMap::new());
    let is_wanted = |part: &str| match part {
        "" => [
            "read", "write", "otlp", "tools", "ledger", "variants", "stdio", "peers", "stores",
            "result",
        ]
        .iter()
        .any(|part| bench.wants(part)),
        part => bench.wants(part),
    };
    for (part, label, name, load) in CASES {
        let lacks_program = [("peers", "--fastmcp"), ("stores", "--stores")]
            .iter()
            .any(|(own, flag)| *own == part && bench.flags.all(flag).next().is_none());
        if is_wanted(part) && !lacks_program {
            if !proxies.contains_key(name) {
                proxies.insert(name.to_owned(), proxy(bench, name)?);
            }
            cases.push(Case { label: label.into(), proxy: name.into(), load: load.into() });
        }
    }
    for peer in bench.flags.all("--peer") {
        let [name, url, pid, ref tool @ ..] = peer.split(',').collect::<Vec<_>>()[..] else {
            return Err("--peer takes NAME,URL,PID[,TOOL]".into());
        };
        let way = ["--url", url, "--pid", pid, "--tool", tool.first().unwrap_or(&"echo")]
            .map(String::from)
            .into();
        proxies.insert(format!("peer {name}"), Proxy { way, ..Proxy::default() });
        for (label, load) in [(name.to_owned(), BUSY), (format!("{name}, alone"), ALONE)] {
            cases.push(Case { label, proxy: format!("peer {name}"), load: load.into() });
        }
    }
    Ok((cases, proxies))
}

fn proxy(bench: &Bench, name: &str) -> Result<Proxy> {
    let (port, usual, scratch) = (bench.upstream.port, bench.usual(), bench.scratch.path());
    let url = |port| ["--url".to_owned(), format!("http://127.0.0.1:{port}/mcp")];
    let peer = |process: Process, behind: Option<Process>| Proxy {
        way: [url(process.port), ["--pid".into(), process.child.id().to_string()]].concat(),
        _processes: behind.into_iter().chain([process]).collect(),
        ..Proxy::default()
    };
    let served = |deployment: (Deployment, u64), behind: Option<Process>| {
        let process = deployment.0.serve()?;
        Ok(Proxy {
            way: way_to(&deployment.0, &process),
            deployment: Some(deployment),
            _processes: behind.into_iter().chain([process]).collect(),
            _stores: Vec::new(),
        })
    };
    let gateway = |setup, behind| served((Deployment::new(bench, name, setup)?, 0), behind);
    let piped = |words: Vec<String>| {
        Vec::from_iter(words.into_iter().flat_map(|word| ["--command".into(), word]))
    };
    let many = || upstream(&bench.me, free_port()?, 10_000);
    match name {
        "direct" => Ok(Proxy { way: url(port).into(), ..Proxy::default() }),
        "direct stdio" => {
            let words = [
                "taskset",
                "-c",
                OTHER_CORE,
                &bench.me.to_string_lossy(),
                "upstream",
                "--listen",
                "stdio",
            ]
            .map(String::from);
            Ok(Proxy { way: piped(words.into()), ..Proxy::default() })
        }
        "nginx" => Ok(peer(peers::nginx(&scratch.join(name), port)?, None)),
        "nginx of many" => many()
            .and_then(|many| Ok(peer(peers::nginx(&scratch.join("many"), many.port)?, Some(many)))),
        "fastmcp" => Ok(peer(
            peers::fastmcp(&bench.flags.get::<PathBuf>("--fastmcp")?.unwrap_or_default(), port)?,
            None,
        )),
        "otlp" => gateway(
            Setup { gateway: format!("telemetry.otlp = 'http://127.0.0.1:{port}'"), ..usual },
            None,
        ),
        "tools" => many().and_then(|many| {
            gateway(
                Setup { policy: deployment::policy(1000), upstream: Some(many.port), ..usual },
                Some(many),
            )
        }),
        "postgres" | "redis" => {
            let Stores { settings, processes } = Stores::start(
                &bench.flags.get::<PathBuf>("--stores")?.unwrap_or_default(),
                name == "redis",
            )?;
            let mut proxy = gateway(Setup { gateway: settings, ..usual }, None)?;
            proxy.way.extend(
                processes
                    .iter()
                    .flat_map(|store| ["--store-pid".into(), store.process.child.id().to_string()]),
            );
            Ok(Proxy { _stores: processes, ..proxy })
        }
        "ledger" => served(bench.with_large_ledger()?, None),
        "trusted" => gateway(Setup { trust: "trusted", ..usual }, None),
        "rules" => gateway(Setup { policy: deployment::policy(50), ..usual }, None),
        "child" => gateway(Setup { upstream: None, ..usual }, None),
        "stdio" => {
            let deployment = Deployment::new(bench, name, Setup { upstream: None, ..usual })?;
            Ok(Proxy {
                way: piped(deployment.stdio_command()),
                deployment: Some((deployment, 0)),
                ..Proxy::default()
            })
        }
        _ => gateway(usual, None),
    }
}
