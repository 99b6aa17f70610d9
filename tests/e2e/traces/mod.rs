//! Traces and metrics as a collector gets them, and traces as `trace show` draws them.

mod collector;

use std::sync::atomic::{AtomicBool, Ordering};

use collector::{GrpcCollector, attribute, decode, is_metrics, metric_in, spans, spans_in};

use crate::support::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const PARENT: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";
const OTHER: &str = "00-11111111111111111111111111111111-2222222222222222-01";

fn exporting(settings: &str) -> (Deployment, Service) {
    let (mut d, collector) = (Deployment::new(), Service::agreeing());
    d.configure(&format!("telemetry.otlp = '{}'\n{settings}", collector.url));
    // So whatever arrives was flushed at the end.
    d.set_env("OTEL_BSP_SCHEDULE_DELAY", "900000");
    (d, collector)
}

fn traced_call(
    client: &Client,
    tool: &str,
    arguments: Value,
    meta: Value,
    headers: &[(&str, &str)],
) -> Value {
    client
        .send("tools/call", json!({ "name": tool, "arguments": arguments, "_meta": meta }), headers)
        .response()
        .json()
}

#[test]
fn a_call_is_a_span_under_the_callers_and_the_upstream_is_under_its_attempt() {
    let (d, collector) = exporting("");
    let upstream = d.scripted(
        "a",
        Transport::Http,
        TRUSTED,
        json!({ "fault": { "first": 1, "status": 503 } }),
    );
    let gateway = d.serve();
    let meta = json!({ "traceparent": PARENT, "tracestate": "v=1", "baggage": "k=v" });
    assert_eq!(
        outcome(&traced_call(
            &gateway.legacy(),
            "a__read",
            json!({ "n": 1 }),
            meta,
            &[("traceparent", OTHER)]
        )),
        "ok"
    );
    gateway.stop();

    let (all, id) = (spans(&collector), d.ledger()[0]["id"].take());
    assert_eq!(collector.last().target, "/v1/traces");
    assert_eq!(
        each(&all, "name"),
        [
            "tools/call a__read",
            "authorize",
            "tools/call a__read",
            "tools/call a__read",
            "shape output"
        ]
    );
    assert_eq!(each(&all, "kind"), [2, 1, 3, 3, 1]);
    let expected = json!({
        "parentSpanId": "b7ad6b7169203331", "traceState": "v=1", "mcp.method.name": "tools/call", "gen_ai.tool.name": "a__read",
        "gen_ai.operation.name": "execute_tool", "mcp.protocol.version": "2025-11-25", "jsonrpc.request.id": "1", "network.transport": "tcp",
        "client.address": "127.0.0.1", "toolgate.call.id": id, "gen_ai.tool.call.arguments": r#"{"n":1}"#, "gen_ai.tool.call.result": null, "error.type": null,
    });
    expected
        .as_object()
        .unwrap()
        .iter()
        .for_each(|(key, value)| assert_eq!(all[0][key], *value, "{key}"));
    assert_eq!(all[0]["links"][0]["spanId"], "2222222222222222");
    let time = |span: &Value, key: &str| span[key].as_str().unwrap().parse::<u64>().unwrap();
    for child in &all[1..] {
        assert_eq!((&child["traceId"], &child["parentSpanId"]), (&json!(TRACE), &all[0]["spanId"]));
        assert!(
            time(&all[0], "startTimeUnixNano") <= time(child, "startTimeUnixNano")
                && time(child, "endTimeUnixNano") <= time(&all[0], "endTimeUnixNano")
        );
    }
    assert_eq!(
        (&all[1]["toolgate.decision"], &all[2]["status"]["code"], &all[3]["server.port"]),
        (&json!("allow"), &json!(2), &json!(upstream.port.to_string()))
    );
    assert_contains(all[2]["status"]["message"].as_str().unwrap(), "503");
    assert_eq!(upstream.calls().len(), 2);
    for (call, attempt) in upstream.calls().iter().zip(&all[2..]) {
        let parent = format!("00-{TRACE}-{}-01", attempt["spanId"].as_str().unwrap());
        assert_eq!(
            call["json"]["params"]["_meta"],
            json!({ "traceparent": parent, "tracestate": "v=1", "baggage": "k=v" })
        );
    }
    let offline =
        spans_in(&d.run(&["trace", "show", id.as_str().unwrap(), "--otlp"]).exits(0).json());
    for key in [
        "traceId",
        "spanId",
        "parentSpanId",
        "name",
        "startTimeUnixNano",
        "endTimeUnixNano",
        "status",
    ] {
        assert_eq!(each(&offline, key), each(&all, key));
    }
}

#[test]
fn approvals_refusals_errors_and_fallbacks_are_in_the_trace() {
    let (d, collector) = exporting("approvals.wait = '60s'");
    d.upstream("a", "trust = 'reviewed'");
    let _upstream = d.scripted(
        "b",
        Transport::Stdio,
        "trust = 'trusted'\nretries = 0\ntools.read.fallback = ['a__read']",
        json!({ "fault": { "exit": 3 } }),
    );
    let gateway = d.serve();
    let held = gateway.modern().start_call("a__write", json!({ "is_error": "no such row" }));
    d.rule_on_request("approve", &["--by", "ann"]);
    held.response().json();
    gateway.modern().call("made up", json!({}));
    assert_eq!(outcome(&gateway.modern().call("b__read", json!({}))), "ok");
    gateway.stop();

    let all = spans(&collector);
    let named = |name: &str| {
        all.iter().find(|span| span["name"] == name).unwrap_or_else(|| panic!("{name}: {all:#?}"))
    };
    let (write, wait) = (named("tools/call a__write"), named("approval wait"));
    assert_eq!(
        (&write["error.type"], &write["status"]),
        (&json!("tool_error"), &json!({ "code": 2, "message": "no such row" }))
    );
    assert_eq!(
        (&wait["parentSpanId"], &wait["toolgate.approval.decided_by"]),
        (&write["spanId"], &json!("operator:ann"))
    );
    assert_eq!(write["gen_ai.tool.call.arguments"], r#"{"is_error":"no such row"}"#);
    assert_eq!(named("tools/call")["rpc.status_code"], "-32602");
    let (first, fallback) = (named("tools/call b__read"), named("tools/call a__read"));
    assert_eq!(
        (&fallback["traceId"], &fallback["parentSpanId"]),
        (&first["traceId"], &first["spanId"])
    );
    let steps = d
        .run(&["trace", "show", first["traceId"].as_str().unwrap(), "--json"])
        .exits(0)
        .json()["steps"]
        .take();
    assert_eq!(each(steps.as_array().unwrap(), "tool"), ["b__read", "a__read"]);
}

#[test]
fn payloads_follow_the_capture_level_and_hold_no_secret() {
    for (settings, has_arguments, has_result) in [
        ("capture = 'none'", false, false),
        ("", true, false),
        ("capture = 'full'", true, true),
        ("capture = 'full'\ntelemetry.capture = 'none'", false, false),
    ] {
        let (d, collector) = exporting(settings);
        d.upstream("a", "trust = 'trusted'\nmcp.env.API_KEY = 'configured-secret'");
        d.policy("[[redact]]\nid = 'credentials'");
        let gateway = d.serve();
        gateway
            .modern()
            .call("a__write", json!({ "is_error": "private words and configured-secret" }));
        gateway.modern().call("a__read", json!({ "long": "y".repeat(5000) }));
        gateway.stop();
        let roots = Vec::from_iter(spans(&collector).into_iter().filter(|span| span["kind"] == 2));
        let present = |span: &Value, keys: [&str; 2]| keys.map(|key| span[key].is_string());
        assert_eq!(
            present(&roots[0], ["gen_ai.tool.call.arguments", "gen_ai.tool.call.result"]),
            [has_arguments, has_result],
            "{settings}"
        );
        assert_eq!(
            present(&roots[1], ["toolgate.arguments.ref", "toolgate.result.ref"]),
            [has_arguments, has_result],
            "{settings}"
        );
        let sent = collector.last().text();
        assert!(
            !sent.contains("configured-secret")
                && !sent.contains("yyyy")
                && sent.contains("private words") == has_arguments,
            "{settings}"
        );
    }
}

#[test]
fn the_standard_variables_set_up_the_export_and_the_sampling() {
    let (mut d, collector) = (Deployment::new(), Service::agreeing());
    d.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{}/base/", collector.url));
    for (name, value) in [
        ("EXPORTER_OTLP_PROTOCOL", "http/json"),
        ("EXPORTER_OTLP_TRACES_COMPRESSION", "GZIP"),
        ("EXPORTER_OTLP_HEADERS", "authorization=Bearer%20abc, x-team=7"),
        ("SERVICE_NAME", "gate"),
        ("RESOURCE_ATTRIBUTES", "env=prod%2Ceu"),
        ("TRACES_SAMPLER", "parentbased_always_off"),
    ] {
        d.set_env(&format!("OTEL_{name}"), value);
    }
    let (upstream, mut client) = (d.upstream("a", TRUSTED), d.stdio());
    client.initialize("2025-11-25");
    for parent in [PARENT.to_owned(), OTHER.replace("-01", "-00"), "malformed".into()] {
        client.request(
            "tools/call",
            json!({ "name": "a__read", "_meta": { "traceparent": parent } }),
        );
    }
    client.close_stdin();
    until("the spans are exported", || !collector.received().is_empty());
    let (sent, all) = (collector.last(), spans(&collector));
    assert_eq!(
        [
            &sent.target,
            sent.header("authorization"),
            sent.header("x-team"),
            sent.header("content-type")
        ],
        ["/base/v1/traces", "Bearer abc", "7", "application/json"]
    );
    let resource = decode(&sent)["resourceSpans"][0]["resource"].take();
    assert_eq!(["env", "service.name"].map(|key| attribute(&resource, key)), ["prod,eu", "gate"]);
    assert_eq!(
        (each(&all, "traceId"), &all[0]["network.transport"]),
        (vec![json!(TRACE); 4], &json!("pipe"))
    );
    let flags = upstream.calls().into_iter().map(|call| {
        call["json"]["params"]["_meta"]["traceparent"].as_str().unwrap()[53..].to_owned()
    });
    assert_eq!(Vec::from_iter(flags), ["01", "00", "00"]);

    drop(upstream);
    d.set_env("OTEL_TRACES_SAMPLER", "always_on");
    d.set_env("OTEL_SDK_DISABLED", "true");
    d.run(&["call", "a__read"]).exits(0);
    assert_eq!(collector.received().len(), 1);
}

#[test]
fn the_variables_can_ask_for_grpc_and_for_metrics() {
    let mut d = Deployment::new();
    let collector = GrpcCollector::start(None);
    d.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://127.0.0.1:{}", collector.port));
    d.set_env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    d.set_env("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip");
    d.set_env("OTEL_METRICS_EXPORTER", "otlp");
    d.set_env("OTEL_BSP_SCHEDULE_DELAY", "900000");
    d.upstream("a", TRUSTED);
    d.run(&["call", "a__read"]).exits(0);

    let (metrics, traces): (Vec<_>, Vec<_>) =
        collector.received().into_iter().partition(is_metrics);
    assert_eq!(traces[0].target, "/opentelemetry.proto.collector.trace.v1.TraceService/Export");
    assert_eq!(traces[0].header("content-encoding"), "gzip");
    assert_eq!(
        each(&spans_in(&decode(&traces[0])), "name"),
        ["tools/call a__read", "authorize", "tools/call a__read", "shape output"]
    );
    let calls = metric_in(&decode(&metrics[0]), "toolgate.calls");
    assert_eq!(attribute(&calls["sum"]["dataPoints"][0], "tool"), "a__read");
}

#[test]
fn a_private_authority_and_the_tables_headers_serve_both_transports() {
    let over_http = Service::agreeing();
    let http_port = over_http.url.rsplit(':').next().unwrap().parse().unwrap();
    let (relay, http_authority) = tunnel::tls(http_port);
    let (over_grpc, grpc_authority) = GrpcCollector::with_tls();
    let received = || [over_http.received(), over_grpc.received()].concat();
    for (protocol, port, authority) in
        [("http/protobuf", relay.port, http_authority), ("grpc", over_grpc.port, grpc_authority)]
    {
        let mut d = Deployment::new();
        d.set_env("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20inherited,x-team=7");
        let settings = format!(
            "[telemetry]\notlp = 'https://localhost:{port}'\nprotocol = '{protocol}'\n\
             headers.Authorization = 'Bearer 100%25-secret'"
        );
        d.configure(&settings);
        let before = received().len();
        let gateway = d.serve();
        gateway.modern().call("nothing", json!({}));
        until("it is dropped", || gateway.metric("traces_dropped_total") == Some(1.0));
        let log = gateway.stop();
        assert_contains(&log, "traces cannot be exported");
        assert_contains(&log, "UnknownIssuer");
        assert!(!log.contains("-secret") && !log.contains("inherited"), "{log}");
        assert_eq!(received().len(), before);

        d.write("ca.pem", authority);
        d.configure(&format!("{settings}\nca_file = 'ca.pem'"));
        let gateway = d.serve();
        gateway.modern().call("nothing", json!({}));
        gateway.stop();
        let sent = &received()[before];
        assert_eq!(sent.header("authorization"), "Bearer 100%25-secret");
        assert_eq!(sent.header("x-team"), "7");
        assert_eq!(each(&spans_in(&decode(sent)), "name"), ["tools/call"]);
    }
}

#[test]
fn metrics_are_exported_when_asked_for_and_agree_with_prometheus() {
    let (mut d, collector) = exporting("telemetry.metrics = true");
    d.set_env("OTEL_TRACES_EXPORTER", "none");
    let upstream = d.upstream("a", TRUSTED);
    let gateway = d.serve();
    gateway.modern().call("a__read", json!({}));
    gateway.modern().call("a__read", json!({}));
    let series = r#"upstream_duration_seconds_count{tool="a__read"}"#;
    until("both are counted", || gateway.metric(series) == Some(2.0));
    gateway.stop();

    assert!(collector.received().iter().all(|sent| sent.target == "/v1/metrics"));
    assert_eq!(upstream.calls()[0]["json"]["params"]["_meta"]["traceparent"], Value::Null);
    let export = decode(&collector.last());
    let resource = &export["resourceMetrics"][0]["resource"];
    assert_eq!(attribute(resource, "service.name"), "toolgate");
    assert!(attribute(resource, "service.instance.id").is_string());
    let number = |value: &Value| value.to_string().replace('"', "");
    let calls = &metric_in(&export, "toolgate.calls")["sum"]["dataPoints"][0];
    assert_eq!(attribute(calls, "tool"), "a__read");
    assert_eq!(number(&calls["asInt"]), "2");
    let duration = metric_in(&export, "toolgate.upstream.duration");
    assert_eq!(duration["unit"], "s");
    assert_eq!(number(&duration["histogram"]["dataPoints"][0]["count"]), "2");
}

#[test]
fn a_collector_for_traces_gets_no_metrics_and_keeps_its_protocol() {
    let (mut d, collector) = exporting("");
    d.set_env("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    d.upstream("a", TRUSTED);
    d.run(&["call", "a__read"]).exits(0);
    let targets = Vec::from_iter(collector.received().into_iter().map(|sent| sent.target));
    assert_eq!(targets, ["/v1/traces"]);
}

#[test]
fn an_unusable_endpoint_stops_no_call_and_is_not_quoted() {
    let mut d = Deployment::new();
    d.set_env("OTEL_EXPORTER_OTLP_ENDPOINT", "http://127.0.0.1/a b?key=hidden");
    d.upstream("a", TRUSTED);
    let log = d.run(&["call", "a__read"]).exits(0).stderr;
    assert_contains(&log, "no traces are exported");
    assert!(!log.contains("hidden"), "{log}");
}

#[test]
fn a_service_and_a_program_get_the_context_of_a_header() {
    let (d, service) = (Deployment::new(), Service::agreeing());
    d.api(&description(json!({ "/x": { "get": { "operationId": "get" } } })), &service.url, "");
    d.namespace("c", "trust = 'trusted'\ncommand.tools.show.argv = ['printenv', 'TRACEPARENT']");
    let gateway = d.serve();
    gateway.modern().call("api__get", json!({}));
    assert_eq!(service.last().header("traceparent"), "");
    let call = |tool| {
        traced_call(
            &gateway.modern(),
            tool,
            json!({}),
            json!({}),
            &[("traceparent", PARENT), ("tracestate", "v=1")],
        )
    };
    call("api__get");
    for seen in [service.last().header("traceparent"), text(&call("c__show")).trim()] {
        assert!(seen.starts_with(&format!("00-{TRACE}-")) && seen != PARENT, "{seen}");
    }
    assert_eq!(service.last().header("tracestate"), "v=1");
}

#[test]
fn a_collector_that_never_answers_holds_up_no_call_and_no_shutdown() {
    let (mut d, collector) = (
        Deployment::new(),
        Service::new(|_| {
            loop {
                std::thread::park();
            }
        }),
    );
    d.configure(&format!("telemetry.otlp = '{}'", collector.url));
    let spans_of_one_call = "4";
    d.set_env("OTEL_BSP_MAX_QUEUE_SIZE", spans_of_one_call);
    d.set_env("OTEL_EXPORTER_OTLP_TIMEOUT", "900000");
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    gateway.modern().call("a__read", json!({}));
    until("the export begins", || collector.received().len() == 1);
    (0..10).for_each(|_| assert_eq!(outcome(&gateway.modern().call("a__write", json!({}))), "ok"));
    assert_eq!(gateway.metric("traces_dropped_total"), Some(9.0));
    assert_contains(&gateway.stop(), "the collector did not take the last traces in time");
}

#[test]
fn an_export_that_takes_too_long_is_given_up_and_counted() {
    let mut d = Deployment::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    d.configure(&format!("telemetry.otlp = 'http://{}'", silent.local_addr().unwrap()));
    d.set_env("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "100");
    d.upstream("a", TRUSTED);
    let gateway = d.serve();
    gateway.modern().call("a__read", json!({}));
    until("it is dropped", || gateway.metric("traces_dropped_total") == Some(1.0));
}

#[test]
fn a_busy_collector_gets_the_same_spans_again() {
    let (d, is_busy) = (Deployment::new(), AtomicBool::new(true));
    let collector = Service::new(move |_| {
        Reply::json(if is_busy.swap(false, Ordering::Relaxed) { 503 } else { 200 }, "{}")
    });
    d.configure(&format!("telemetry.otlp = '{}'", collector.url));
    let gateway = d.serve();
    gateway.modern().call("nothing", json!({}));
    until("it is sent again", || collector.received().len() == 2);
    assert_eq!(
        (&collector.received()[0].body, gateway.metric("traces_dropped_total")),
        (&collector.last().body, Some(0.0))
    );
}

#[test]
fn the_text_of_an_error_leads_to_its_cause_and_a_run_is_one_principals() {
    let d = Deployment::new();
    d.configure(ANN_AND_BOB);
    let _upstream = d.scripted("a", Transport::Http, "trust = 'trusted'\nretries = 1", json!({}));
    let gateway = d.serve();
    let failed = gateway
        .modern()
        .with_key("ann-key")
        .in_run("job")
        .call("a__read", json!({ "status": 503, "body": "pool \u{1b}[2J exhausted" }));
    gateway.modern().with_key("bob-key").in_run("job").call("a__read", json!({}));
    gateway.stop();
    let drawn = d.run(&["trace", "show", text(&failed)]).exits(0).stdout;
    for part in [
        "a__read: failed (upstream_unavailable)",
        "attempt 2",
        "allow: the namespace is trusted",
        "At dispatch: ",
        "exhausted",
    ] {
        assert_contains(&drawn, part);
    }
    assert!(!drawn.contains('\u{1b}'));
    assert_contains(&d.run(&["trace", "show", "job"]).exits(2).stderr, "choose with --principal");
    let run = d.run(&["trace", "show", "job", "--principal", "ann", "--json"]).exits(0).json();
    let faults =
        run["steps"][0]["timeline"].as_array().unwrap().iter().filter(|part| part["fault"] == true);
    assert_eq!(
        (run["steps"].as_array().unwrap().len(), each(faults, "name")),
        (1, ["dispatch", "attempt", "attempt"].map(Value::from).to_vec())
    );
}

#[test]
fn a_contracts_trace_level_says_how_much_of_its_calls_is_exported() {
    let (d, collector) = exporting("telemetry.capture = 'arguments'");
    d.upstream("a", TRUSTED);
    for level in ["full", "minimal", "none"] {
        d.agent(level, &format!("tools: a__*\nobservability: {{trace_level: {level}}}"));
        d.run(&[
            "call",
            "a__read",
            "--agent",
            level,
            "--args",
            &json!({ "mark": format!("mark-{level}") }).to_string(),
        ])
        .exits(0);
    }
    let (spans, calls) = (json!(spans(&collector)).to_string(), d.ledger_of(3));
    let is_exported = |call: &Value| {
        [&call["id"], &call["arguments"]["mark"]].map(|text| spans.contains(text.as_str().unwrap()))
    };
    assert_eq!(
        Vec::from_iter(calls.iter().map(is_exported)),
        [[true, true], [true, false], [false, false]]
    );
}
