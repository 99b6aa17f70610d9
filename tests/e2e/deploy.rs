//! What ties `deploy/` to the binary. `tests/deploy` has the checks that need Helm, Kubernetes and
//! Prometheus.

use crate::support::*;

#[test]
fn every_metric_of_the_alerts_and_the_dashboard_is_served() {
    let Some(redis) = Redis::new() else { return };
    let d = Deployment::new();
    d.configure(&format!("store.redis = '{}'", redis.url()));
    d.upstream("a", TRUSTED);
    d.scripted(
        "b",
        Transport::Stdio,
        &format!("{TRUSTED}\nretries = 1\ntools.read.fallback = ['a__read']"),
        json!({ "fault": { "exit": 1 } }),
    );
    d.policy("[[output]]\nid = 'short'\nmax_tokens = 1000");
    let gateway = d.serve();
    gateway.modern().call("b__read", saying(&"word ".repeat(30_000)));
    gateway.modern().call("unknown", json!({}));
    let served = HttpResponse::fetch(gateway.admin_address(), "GET /metrics", &[], "").text();
    let files = ["alerts.yaml", "dashboard.json"]
        .map(|file| std::fs::read_to_string(project_root().join("deploy").join(file)).unwrap())
        .concat();
    let names = Vec::from_iter(
        regex::Regex::new(r"toolgate_\w+").unwrap().find_iter(&files).map(|name| name.as_str()),
    );
    assert!(names.len() > 20);
    for name in names {
        assert!(
            served.lines().any(|line| line.split(['{', ' ']).next() == Some(name)),
            "{name} is not in:\n{served}"
        );
    }
}

#[test]
fn a_config_map_that_is_swapped_as_kubernetes_does_it_is_reloaded() {
    let d = Deployment::new();
    let _upstream = d.scripted("a", Transport::Http, TRUSTED, json!({}));
    d.configure(&format!("frozen = true\nstate = {:?}", d.path("state")));
    d.run(&["lock"]).exits(0);
    let files =
        ["gateway.toml", "gateway.lock", "namespaces/a.toml"].map(|file| (file, d.read(file)));
    let link = |target: &str, name: &str| {
        std::os::unix::fs::symlink(target, d.path("mounted/..new")).unwrap();
        std::fs::rename(d.path("mounted/..new"), d.path("mounted").join(name)).unwrap();
    };
    let publish = |version: &str, action: &str| {
        files.iter().for_each(|(file, text)| d.write(&format!("mounted/{version}/{file}"), text));
        d.write(
            &format!("mounted/{version}/policies/p.toml"),
            format!("[[rule]]\nid = 'r'\naction = '{action}'\nwhen = '!has(args.excuse)'"),
        );
        link(version, "..data");
    };
    publish("..1", "allow");
    ["gateway.toml", "gateway.lock", "namespaces", "policies"]
        .into_iter()
        .for_each(|name| link(&format!("..data/{name}"), name));
    let gateway = Gateway::start(d.command(&["serve", "-c", "mounted/gateway.toml"]));
    let call = || outcome(&gateway.modern().call("a__read", json!({})));
    assert_eq!(call(), "ok");
    publish("..2", "deny");
    std::fs::remove_dir_all(d.path("mounted/..1")).unwrap();
    until("the new policy holds", || call() == "policy_denied");
}
