//! Gateways behind one address, with a provider that people sign in at.

use super::*;

pub const BASE: &str = "https://example.com/tools";
pub const OWN: &str = "per_principal = true\n";

pub struct Team {
    pub d: Deployment,
    pub provider: Provider,
    pub gateways: Vec<Gateway>,
}

impl Team {
    /// `prepare` writes the namespaces.
    pub fn new(gateways: usize, prepare: impl FnOnce(&Deployment)) -> Self {
        let d = Deployment::new();
        let provider = Provider::new();
        d.configure(&format!("public_url = '{BASE}'\n{}", provider.sign_on_settings()));
        prepare(&d);
        let gateways = (0..gateways).map(|_| d.serve()).collect();
        Self { d, provider, gateways }
    }

    /// A gateway for `service`, which is the namespace `notes`.
    pub fn with_notes(gateways: usize, service: &OAuthService) -> Self {
        Self::new(gateways, |d| {
            service.serve_as(d, "notes", OWN);
            log_in(d, "notes").exits(0);
        })
    }

    pub fn browser(&self, user: &str) -> Browser {
        let mut browser = Browser::of(user);
        browser.route("example.com", &self.gateways[0].address);
        browser
    }

    pub fn call_with(&self, user: &str, tool: &str, arguments: Value) -> Value {
        let token = self.provider.token(json!({ "sub": user }));
        self.gateways.last().unwrap().modern().with_key(&token).call(tool, arguments)
    }

    pub fn call(&self, user: &str, tool: &str) -> Value {
        self.call_with(user, tool, json!({}))
    }

    /// The link with which a call is refused.
    #[track_caller]
    pub fn link(&self, user: &str, tool: &str) -> String {
        let refusal = self.call(user, tool);
        assert_failure(&refusal, "account_required", tool);
        text(&refusal).split_whitespace().find(|word| word.starts_with(BASE)).unwrap().into()
    }
}

pub fn overview(browser: &mut Browser) -> Page {
    browser.open(&format!("{BASE}/account"))
}

pub fn connect(browser: &mut Browser, namespace: &str) -> Page {
    let page = browser.open(&format!("{BASE}/account/connect/{namespace}"));
    browser.submit(&page, "Connect", &[])
}
