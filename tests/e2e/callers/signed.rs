//! `${principal:jwt}`. The tokens are checked here by other code than the gateway's.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::*;

const PUBLIC_URL: &str = "public_url = 'https://mcp.example.com/tools'";

fn decode(text: &str) -> Vec<u8> {
    URL_SAFE_NO_PAD.decode(text).unwrap()
}

fn published_keys(gateway: &Gateway) -> Vec<Value> {
    let document = gateway.http("GET /tools/.well-known/jwks.json", &[], "").json();
    document["keys"].as_array().unwrap().clone()
}

/// `None` unless one of `keys` has signed `token`.
fn verified_claims(token: &str, keys: &[Value]) -> Option<Value> {
    let (signed, signature) = token.rsplit_once('.')?;
    let (header, claims) = signed.split_once('.')?;
    let header: Value = serde_json::from_slice(&decode(header)).unwrap();
    assert_eq!(header["alg"], "ES256");
    let key = keys.iter().find(|key| key["kid"] == header["kid"])?;
    let [x, y] = ["x", "y"].map(|name| decode(key[name].as_str().unwrap()));
    let point = [vec![4], x, y].concat();
    let public = UnparsedPublicKey::new(&ECDSA_P256_SHA256_FIXED, point);
    public.verify(signed.as_bytes(), &decode(signature)).ok()?;
    serde_json::from_slice(&decode(claims)).ok()
}

#[test]
fn each_upstream_gets_a_short_token_for_itself_that_names_the_caller_and_never_comes_back() {
    let d = Deployment::new();
    d.configure(&format!("{PUBLIC_URL}\n{ENCRYPTION_KEY}\n{ANN_AND_BOB}"));
    let remote = Service::new(|request| echo_header(request, "x-caller"));
    server_at(&d, &remote, "mcp.headers.X-Caller = '${principal:jwt}'");
    let api = Service::new(|request| Reply::json(200, json!([request.header("x-caller")])));
    service_at(&d, &api, "openapi.headers.X-Caller = '${principal:jwt}'");
    let command = "[command]\nenv.CALLER = '${principal:jwt}'\n[command.tools.who]\n\
        argv = ['sh', '-c', 'printf %s $CALLER | tee seen']";
    d.namespace("cmd", format!("{TRUSTED}\n{command}"));
    let gateway = d.serve();
    let keys = published_keys(&gateway);
    assert!(keys.iter().all(|key| key.get("d").is_none()));

    for (name, groups) in [("ann", json!(["ops"])), ("bob", json!([]))] {
        let call = |tool| call_as(&gateway, &format!("{name}-key"), tool);
        let responses = ["remote__who", "api__who", "cmd__who"].map(call);
        let seen = [
            (remote.last().header("x-caller").to_owned(), format!("{}/mcp", remote.url)),
            (api.last().header("x-caller").to_owned(), api.url.clone()),
            (d.read("seen"), "cmd".to_owned()),
        ];
        for (response, (token, audience)) in responses.iter().zip(seen) {
            assert_contains(text(response), "[redacted-by-toolgate]");
            assert!(!response.to_string().contains(&token));
            let claims = verified_claims(&token, &keys).unwrap();
            assert_eq!(claims["iss"], "https://mcp.example.com/tools");
            assert_eq!(claims["aud"], audience);
            assert_eq!([&claims["sub"], &claims["groups"]], [&json!(name), &groups]);
            assert_eq!(claims["exp"].as_u64().unwrap() - claims["iat"].as_u64().unwrap(), 300);
        }
    }
    let listing = verified_claims(remote.received()[0].header("x-caller"), &keys).unwrap();
    assert_eq!([&listing["sub"], &listing["gateway"]], [&json!("_toolgate"), &json!(true)]);
}

#[test]
fn a_rotation_publishes_both_keys_and_then_only_the_new_one() {
    let d = Deployment::new();
    let api = Service::agreeing();
    service_at(&d, &api, "openapi.headers.X-Caller = '${principal:jwt}'");
    let [old, new] = ["old", "new"].map(|name| name.repeat(12));
    let token_and_keys = |keys: &[&String]| {
        d.configure(&format!("{PUBLIC_URL}\nstore.encryption_key = {keys:?}\n{ANN_AND_BOB}"));
        let gateway = d.serve();
        call_as(&gateway, "ann-key", "api__who");
        (api.last().header("x-caller").to_owned(), published_keys(&gateway))
    };
    let (old_token, _) = token_and_keys(&[&old]);
    let (new_token, both) = token_and_keys(&[&new, &old]);
    let (_, last) = token_and_keys(&[&new]);
    let is_good = |token: &str, keys| verified_claims(token, keys).is_some();
    assert!(is_good(&old_token, &both) && is_good(&new_token, &both));
    assert!(!is_good(&old_token, &last) && is_good(&new_token, &last));
}
