//! What toolgate is measured against.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use super::PROXY_CORE;
use crate::Result;
use crate::process::Process;

/// A blind keep-alive hop, in one process.
pub fn nginx(folder: &Path, upstream: u16) -> Result<Process> {
    Process::start(PROXY_CORE, Path::new("nginx"), |command, port| {
        let temp_paths = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path temp;"));
        let config = format!(
            "daemon off; master_process off; pid nginx.pid; events {{ worker_connections 4096; }}
             http {{
               access_log off; keepalive_requests 1000000000; {}
               upstream mcp {{
                 server 127.0.0.1:{upstream}; keepalive 256; keepalive_requests 1000000000;
               }}
               server {{
                 listen 127.0.0.1:{port};
                 location / {{
                   proxy_pass http://mcp; proxy_http_version 1.1; proxy_set_header Connection \"\";
                 }}
               }}
             }}",
            temp_paths.join(" ")
        );
        fs::create_dir_all(folder)?;
        fs::write(folder.join("nginx.conf"), config)?;
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder);
        Ok(())
    })
}

/// As `fastmcp run URL` makes it.
pub fn fastmcp(program: &Path, upstream: u16) -> Result<Process> {
    Process::start(PROXY_CORE, program, |command, port| {
        command.args([
            "run",
            &format!("http://127.0.0.1:{upstream}/mcp"),
            "--port",
            &port.to_string(),
        ]);
        command.args(["--transport", "http", "--no-banner", "--log-level", "ERROR"]);
        command.env("FASTMCP_CHECK_FOR_UPDATES", "off").stderr(Stdio::null());
        Ok(())
    })
}
