//! OpenAPI services as upstreams.

mod agentkit;
mod bodies;
mod containment;
mod conversion;
mod corpus;
mod credentials;
mod documents;
mod gitea;
mod live;
mod parameters;
mod paths;
mod prism;
mod redirects;
mod responses;

use crate::support::*;

/// A gateway in front of a service that agrees to everything.
struct Setup {
    client: Client,
    service: Service,
    _gateway: Gateway,
    d: Deployment,
}

impl Setup {
    fn new(description: &Value, settings: &str) -> Self {
        Self::with(Service::agreeing(), description, settings)
    }

    fn with(service: Service, description: &Value, settings: &str) -> Self {
        let d = Deployment::new();
        d.api(description, &format!("{}/v2/", service.url), settings);
        let gateway = d.serve();
        Self { client: gateway.modern(), service, _gateway: gateway, d }
    }

    fn call(&self, tool: &str, arguments: Value) -> Value {
        self.client.call(&format!("api__{tool}"), arguments)
    }

    /// The request that a call makes.
    #[track_caller]
    fn sent(&self, tool: &str, arguments: Value) -> Received {
        let response = self.call(tool, arguments);
        assert_eq!(outcome(&response), "ok", "{response}");
        self.service.last()
    }

    /// Why a call is refused, without anything being sent.
    #[track_caller]
    fn refused(&self, tool: &str, arguments: Value) -> String {
        let before = self.service.received().len();
        let response = self.call(tool, arguments);
        assert_failure(&response, "args_invalid", &format!("api__{tool}"));
        assert_eq!(self.service.received().len(), before);
        text(&response).to_owned()
    }

    #[track_caller]
    fn schema(&self, tool: &str) -> Value {
        listed(&self.client.list(), tool)["inputSchema"].clone()
    }
}

#[track_caller]
fn listed<'a>(tools: &'a Value, tool: &str) -> &'a Value {
    let found = tools.as_array().unwrap().iter().find(|one| one["name"] == format!("api__{tool}"));
    found.unwrap_or_else(|| panic!("{tool} is not in {tools}"))
}

/// Why `toolgate tools` says that a tool is withheld.
#[track_caller]
fn reason<'a>(report: &'a Value, tool: &str) -> &'a str {
    listed(&report["withheld"], tool)["reason"].as_str().unwrap()
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

fn parameter(name: &str, place: &str, more: Value) -> Value {
    let mut parameter = json!({ "name": name, "in": place, "schema": {} });
    parameter.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    parameter
}

/// An operation with a required body.
fn taking(id: &str, media: &str, schema: Value) -> Value {
    json!({ "operationId": id, "requestBody": { "required": true, "content": { media: { "schema": schema } } } })
}

/// An operation with a required JSON body.
fn taking_json(id: &str, schema: Value) -> Value {
    taking(id, "application/json", schema)
}
