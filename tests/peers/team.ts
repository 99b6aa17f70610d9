// New users of a team's gateway, each with a browser and the official client. The deployment is that of
// e2e/replicas/team.rs. It prints the access token that each user's client ends up with.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import {
  Client,
  type OAuthClientInformationMixed,
  type OAuthClientProvider,
  type OAuthDiscoveryState,
  type OAuthTokens,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from "@modelcontextprotocol/client";
import { chromium, type Page } from "playwright-core";

interface User {
  name: string;
  atGitea: string;
  mode: "auto" | "legacy";
}

const plan: { browser: string; base: string; password: string; users: User[] } = JSON.parse(process.argv[2]);
const url = new URL(`${plan.base}/mcp`);

// A desktop client listens on loopback for the browser to come back.
const listener = createServer((_, response) => response.end("Signed in.")).listen(0, "127.0.0.1");
await once(listener, "listening");
const redirectUrl = `http://127.0.0.1:${(listener.address() as AddressInfo).port}/callback`;

/** What a client keeps about its login. It knows nothing of the gateway but its URL. */
function credentials(open: (url: URL) => Promise<void>): OAuthClientProvider {
  let client: OAuthClientInformationMixed | undefined;
  let tokens: OAuthTokens | undefined;
  let discovered: OAuthDiscoveryState | undefined;
  let verifier = "";
  return {
    redirectUrl,
    clientMetadata: { client_name: "Official client", redirect_uris: [redirectUrl] },
    clientInformation: () => client,
    saveClientInformation: (registered) => void (client = registered),
    tokens: () => tokens,
    saveTokens: (issued) => void (tokens = issued),
    codeVerifier: () => verifier,
    saveCodeVerifier: (made) => void (verifier = made),
    discoveryState: () => discovered,
    saveDiscoveryState: (state) => void (discovered = state),
    redirectToAuthorization: open,
  };
}

const press = (page: Page, name: string) => page.getByRole("button", { name }).click();

async function authorizeClient(page: Page, user: User, address: URL): Promise<void> {
  await page.goto(address.href);
  await page.getByText("Official client").first().waitFor();
  await press(page, "Allow");
  await page.locator("[name=login]").fill(user.name);
  await page.locator("[name=password]").fill("any");
  await press(page, "Sign-in");
  await press(page, "Continue");
  await page.waitForURL(`${redirectUrl}?**`);
}

async function connectGitea(page: Page, user: User, link: string): Promise<void> {
  await page.goto(link);
  await page.getByText(user.name).first().waitFor();
  await press(page, "Connect gitea");
  await page.locator("[name=user_name]").fill(user.atGitea);
  await page.locator("[name=password]").fill(plan.password);
  await press(page, "Sign In");
  await press(page, "Authorize Application");
  await page.waitForURL(`${plan.base}/account?**`);
}

async function work(page: Page, user: User): Promise<string | undefined> {
  const authProvider = credentials((address) => authorizeClient(page, user, address));
  const options = { versionNegotiation: { mode: user.mode }, capabilities: { elicitation: { url: {} } } };
  const newClient = () => new Client({ name: "typescript", version: "1" }, options);
  const refused = new StreamableHTTPClientTransport(url, { authProvider });
  await assert.rejects(newClient().connect(refused), UnauthorizedError);
  await refused.finishAuth(new URL(page.url()).searchParams);

  const client = newClient();
  const visits: Promise<void>[] = [];
  client.setRequestHandler("elicitation/create", ({ params }) => {
    assert.ok(params.mode === "url");
    visits.push(connectGitea(page, user, params.url));
    return { action: "accept" };
  });
  await client.connect(new StreamableHTTPClientTransport(url, { authProvider }));
  const created = await client.callTool({ name: "gitea__createCurrentUserRepo", arguments: { name: "notes" } });
  await Promise.all(visits);
  assert.equal(visits.length, 1);
  assert.ok(!created.isError, JSON.stringify(created));
  await client.close();

  await page.reload();
  await page.getByText("gitea__createCurrentUserRepo").first().waitFor();
  return (await authProvider.tokens())?.access_token;
}

const browser = await chromium.launch({ executablePath: plan.browser, args: ["--no-proxy-server", "--disable-quic"] });
try {
  const tokens = await Promise.all(plan.users.map(async (user) => work(await browser.newPage(), user)));
  process.stdout.write(JSON.stringify(tokens));
} finally {
  await browser.close();
  listener.close();
}
