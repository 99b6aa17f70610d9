//! A team's gateway as its guide sets it up, with every part real: oidc-provider, Gitea, Chromium,
//! the official client, and two replicas behind nginx.

use super::*;
use crate::support::peers::{Node, chromium, gitea};

/// The `toml` block of the guide that is for `file`.
fn from_guide(file: &str) -> String {
    let guide = std::fs::read_to_string(project_root().join("docs/team.md")).unwrap();
    let start = format!("toml\n# {file}\n");
    guide.split("```").find_map(|block| block.strip_prefix(&start)).unwrap().to_owned()
}

/// Writes the guide's files with these addresses, and pins Gitea's tools.
fn set_up(d: &mut Deployment, base: &str, provider: &RealProvider, gitea: &Gitea) {
    let application = json!({
        "name": "toolgate",
        "redirect_uris": [format!("{base}/account/callback/gitea")],
        "confidential_client": true,
    });
    let client = gitea.api("first", "POST /api/v1/user/applications/oauth2", application);
    d.set_env("GITEA_CLIENT_ID", client["client_id"].as_str().unwrap());
    d.set_env("GITEA_CLIENT_SECRET", client["client_secret"].as_str().unwrap());
    d.set_env("OIDC_CLIENT_SECRET", Provider::CLIENT_SECRET);
    d.set_env("ENCRYPTION_KEY", "a-key-that-no-replica-stores-0123456789");
    let settings = from_guide("gateway.toml")
        .replace("\"0.0.0.0:8700\"", "'127.0.0.1:0'")
        .replace("0.0.0.0:8701", "127.0.0.1:0")
        .replace("https://mcp.example.com", base)
        .replace("https://login.example.com", &provider.issuer);
    std::fs::remove_file(d.path("gateway.toml")).unwrap();
    d.run(&["init"]).exits(0);
    d.write("gateway.toml", settings);
    let service =
        from_guide("namespaces/gitea.toml").replace("https://git.example.com", &gitea.url);
    d.namespace("gitea", service);
    d.run(&["lock"]).exits(0);
    d.run(&["doctor"]).exits(0);
}

#[test]
fn new_users_sign_in_connect_gitea_and_act_there_as_themselves_on_either_replica() {
    let Some(((node, browser), installed)) = Node::find().zip(chromium()).zip(gitea()) else {
        return;
    };
    let Some(postgres) = Postgres::new() else { return };
    let gitea = Gitea::start(&installed, &["first", "second"]);
    let ports = [unused_port(), unused_port()];
    let addresses = ports.map(|port| format!("127.0.0.1:{port}"));
    let balancer = Balancer::before(&addresses.each_ref().map(String::as_str));
    let base = format!("http://{}", balancer.address);
    let users = json!({ "dev-1": ["developers"], "dev-2": ["developers"] });
    let provider = RealProvider::start(&node, &[&base], users);
    let mut d = Deployment::new();
    d.set_env("DATABASE_URL", postgres.url());
    set_up(&mut d, &base, &provider, &gitea);
    let replicas = ports.map(|port| replica(&d, port));

    let plan = json!({
        "browser": browser,
        "base": base,
        "password": Gitea::PASSWORD,
        "users": [
            { "name": "dev-1", "atGitea": "first", "mode": "auto" },
            { "name": "dev-2", "atGitea": "second", "mode": "legacy" },
        ],
    });
    let printed = node.run_script("team.ts", &d, &plan);
    let tokens: [String; 2] = serde_json::from_slice(&printed).unwrap();

    let login_of = |gateway: &Gateway, token: &str| {
        let response = gateway.modern().with_key(token).call("gitea__userGetCurrent", json!({}));
        response["result"]["structuredContent"]["login"].clone()
    };
    for gateway in &replicas {
        assert_eq!(tokens.each_ref().map(|token| login_of(gateway, token)), ["first", "second"]);
    }
    for user in ["first", "second"] {
        let repositories = gitea.api(user, "GET /api/v1/user/repos", json!({}));
        assert_eq!(each(repositories.as_array().unwrap(), "full_name"), [format!("{user}/notes")]);
    }
    // Gitea's tokens are JWTs, which all begin alike.
    let readable = "SELECT count(*) FROM auth_records WHERE position('eyJhbGci' IN body) > 0";
    assert_eq!(postgres.sql(readable).trim(), "0");

    d.run(&["offboard", "dev-1"]).exits(0);
    for gateway in &replicas {
        assert_eq!(gateway.status_with(&tokens[0]), 401);
        assert_eq!(login_of(gateway, &tokens[1]), "second");
    }
}
