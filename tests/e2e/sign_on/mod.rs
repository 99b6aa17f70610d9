//! People who sign in with a browser, and the provider's users as operators see them.

mod console;
mod doctor;
mod providers;
mod real;
mod site;
mod tokens;
mod users;

use crate::support::*;

/// A gateway that is a client of the mock provider.
struct Team {
    d: Deployment,
    provider: Provider,
    gateway: Gateway,
}

impl Team {
    /// `settings` follow the keys of `[auth]`.
    fn new(settings: &str) -> Self {
        let d = Deployment::new();
        let provider = Provider::new();
        d.configure(&format!("{}{settings}", provider.sign_on_settings()));
        let gateway = d.serve();
        Self { d, provider, gateway }
    }

    /// Changes the `settings`, and waits until they are in force.
    fn reconfigure(&self, settings: &str) {
        let reloads = self.d.events("reloaded", 0).len();
        self.d.configure(&format!("{}{settings}", self.provider.sign_on_settings()));
        self.d.events("reloaded", reloads + 1);
    }

    fn site(&self, path: &str) -> String {
        format!("http://{}{path}", self.gateway.address)
    }

    fn console(&self, path: &str) -> String {
        format!("http://{}{path}", self.gateway.admin_address())
    }

    /// What the gateway remembers of a user.
    fn last_seen(&self, user: &str) -> Value {
        let args = ["tools", "--json", "--principal", user];
        self.d.run(&args).exits(0).json()["principal"].take()
    }

    /// Signs in to the site, and returns the page that this ends on.
    fn sign_in(&self, browser: &mut Browser) -> Page {
        browser.open(&self.site("/signin?next=/signout"))
    }

    #[track_caller]
    fn signed_in(&self, user: &str) -> Browser {
        let mut browser = Browser::of(user);
        self.sign_in(&mut browser).assert(200, &format!("signed in as {user}"));
        browser
    }
}

/// Whether the browser has a session on the site of `gateway`.
fn is_signed_in(browser: &Browser, gateway: &Gateway) -> bool {
    let page = browser.clone().open(&format!("http://{}/signout", gateway.address));
    page.text().contains("You are signed in as")
}

fn count_records(d: &Deployment) -> i64 {
    let db = rusqlite::Connection::open(d.path(".toolgate/governance.db")).unwrap();
    let sql = "SELECT count(*) FROM auth_records WHERE kind <> 'recorded_settings'";
    db.query_row(sql, [], |row| row.get(0)).unwrap()
}
