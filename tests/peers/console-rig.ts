// What the console's browser tests share: a browser, a proxy that can misbehave, and an agent.

import assert from "node:assert/strict";
import { createServer, request } from "node:http";

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";
import { type Locator, type Page, chromium } from "playwright-core";

export const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 760 };

/** Runs `work`, which can open windows that share no session. Any error in a page fails it. */
export async function inBrowser(
  path: string,
  work: (open: (viewport?: typeof PHONE) => Promise<Page>) => Promise<void>,
) {
  const browser = await chromium.launch({ executablePath: path, args: ["--no-proxy-server", "--disable-quic"] });
  const pages: Page[] = [];
  const problems: string[] = [];
  const open = async (viewport = DESKTOP) => {
    const page = await (await browser.newContext({ viewport, colorScheme: "light" })).newPage();
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (message) => message.text().startsWith("Failed to load") || problems.push(message.text()));
    pages.push(page);
    return page;
  };
  try {
    await work(open);
    assert.deepEqual(problems, []);
  } catch (error) {
    for (const page of pages) console.error(`${page.url()}\n${await page.locator("body").innerText()}\n`);
    console.error(problems);
    throw error;
  } finally {
    await browser.close();
  }
}

export const sees = (within: Page | Locator, text: string | RegExp) => within.getByText(text).first().waitFor();
export const button = (within: Page | Locator, name: string) => within.getByRole("button", { name }).first();
export const goTo = (page: Page, name: string) => page.locator("nav").getByRole("link", { name }).click();

/** Keeps a picture of the page, if `TOOLGATE_SCREENSHOTS` names a folder for them. */
export async function photograph(page: Page, name: string) {
  const folder = process.env.TOOLGATE_SCREENSHOTS;
  if (folder)
    await page.screenshot({ path: `${folder}/${name}.png`, fullPage: (await page.evaluate("scrollY")) === 0 });
}

/** Fails if anything on the page must be scrolled sideways to be read. */
export async function assertFitsWidth(page: Page) {
  const tooWide = `[document.documentElement, ...document.querySelectorAll(".scroll")]
    .filter((element) => element.scrollWidth > element.clientWidth + 1).length`;
  assert.equal(await page.evaluate(tooWide), 0, page.url());
}

/** Serves the admin listener at `base`, and takes the prefix off. */
export function proxy(base: string, target: string) {
  const { port, pathname: prefix } = new URL(base);
  const control = { mode: "pass" as "pass" | "hang" | "fail", release: () => {}, close: () => {} };
  const held: (() => void)[] = [];
  const server = createServer((incoming, outgoing) => {
    const path = incoming.url?.slice(prefix.length);
    const forward = () => {
      const onward = request(`http://${target}${path}`, { method: incoming.method, headers: incoming.headers });
      onward.on("response", (answer) => answer.pipe(outgoing.writeHead(answer.statusCode ?? 502, answer.headers)));
      onward.on("error", () => outgoing.destroy());
      incoming.pipe(onward);
    };
    if (!incoming.url?.startsWith(`${prefix}/`)) outgoing.writeHead(404).end();
    else if (control.mode === "fail") outgoing.writeHead(502, { "content-type": "text/html" }).end("<h1>502</h1>");
    else if (control.mode === "hang") held.push(forward);
    else forward();
  }).listen(Number(port), "127.0.0.1");
  control.release = () => held.splice(0).forEach((forward) => forward());
  control.close = () => server.close().closeAllConnections();
  return control;
}

/** An agent in the run `run`. Each call resolves to the text that it is answered with. */
export async function agent(url: string, run: string, key?: string) {
  const headers = { "toolgate-run": run, ...(key ? { authorization: `Bearer ${key}` } : {}) };
  const client = new Client({ name: "agent", version: "1" });
  await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit: { headers } }));
  const call = (name: string, args: Record<string, unknown>, signal?: AbortSignal) =>
    client.callTool({ name, arguments: args }, undefined, { signal, timeout: 300_000 }).then(
      (result) => JSON.stringify(result.content),
      (error: Error) => error.message,
    );
  return { call, close: () => client.close() };
}
