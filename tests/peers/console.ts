// Uses the console as an operator would. The deployment is that of `eventful` in e2e/console/mod.rs.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chromium } from "playwright-core";

const plan: Record<"browser" | "link" | "token" | "markup" | "toolgate", string> = JSON.parse(process.argv[2]);
const origin = new URL(plan.link).origin;
const browser = await chromium.launch({ executablePath: plan.browser, args: ["--no-proxy-server", "--disable-quic"] });
const context = await browser.newContext({ colorScheme: "light" });
const page = await context.newPage();
const problems: string[] = [];
page.on("pageerror", (error) => problems.push(error.message));
page.on("dialog", () => problems.push("a dialog opened"));
page.on("request", (request) => request.url().startsWith(origin) || problems.push(request.url()));
page.on("console", (message) => message.text().includes("status of 40") || problems.push(message.text()));

const sees = (text: string | RegExp) => page.getByText(text).first().waitFor();
const press = (name: string) => page.getByRole("button", { name }).click();
const rowsAre = (count: number) => page.locator(`tbody tr:nth-child(${count}):last-child`).waitFor();
const background = () => page.evaluate("getComputedStyle(document.body).backgroundColor");

try {
  await page.goto(plan.link);
  await sees("20% succeeded");
  await sees("MCP 2025-11-25 over stdio");
  assert.equal(page.url(), `${origin}/#/`);
  assert.ok((await page.locator(".chart rect").count()) >= 4);

  const light = await background();
  await page.keyboard.press("t");
  assert.notEqual(await background(), light);

  await page.keyboard.press("2");
  await rowsAre(5);
  spawnSync(plan.toolgate, ["call", "from-another-process"]);
  await rowsAre(6);
  await page.getByLabel("Code").fill("tool_error");
  await rowsAre(1);
  for (const key of ["Escape", "j", "Enter"]) await page.keyboard.press(key);
  await sees("attempt 1");
  await sees(`At dispatch: ${plan.markup}`);
  await page.getByRole("link", { name: "job" }).click();
  await sees("5 calls by local, 2 of them to change something");

  await page.getByRole("link", { name: "a__read" }).first().click();
  await page.getByRole("link", { name: "Explain" }).click();
  await sees(/It would be refused with policy_denied: rule no-dotenv/);
  await page.getByLabel("Arguments").fill("{}");
  await press("Explain");
  await sees("It would pass");
  await page.getByLabel("Groups").fill("ops\nfinance");
  await press("Explain");
  await sees("ops, finance (given)");

  await page.getByRole("link", { name: "Approvals 1" }).click();
  await sees("9007199254740993");
  await sees(String.raw`ann\u{202e}`);
  await press("Approve once");
  await sees("Approved by operator for one call");

  await page.keyboard.press("4");
  await page.getByLabel("How you know").fill("the row is there");
  await press("It took effect");
  await sees("Recorded as succeeded by operator: the row is there");

  await page.keyboard.press("5");
  assert.equal((await page.locator("ins").innerText()).trim(), plan.markup);
  await press("Approve this version");
  await sees(`Keeps a ${plan.markup} note.`);
  await sees("5 tools");
  assert.equal(await page.locator("main img").count(), 0);

  await page.keyboard.press("/");
  await page.keyboard.type("no such run\n");
  await sees("No calls match");

  const run = spawnSync(plan.toolgate, ["run", "--agent", "x", "--script", "script.yaml", "--json"]);
  await page.goto(`${origin}/#/run?run=${JSON.parse(run.stdout.toString()).execution_id}`);
  await sees("x, turn 2");
  await sees("wants 1 call");
  await sees(plan.markup);
  assert.equal(await page.locator("main img").count(), 0);

  const secondTab = await context.newPage();
  await secondTab.goto(`${origin}/#/approvals`);
  await secondTab.getByText("Nothing is waiting").waitFor();
  await secondTab.close();

  assert.equal(await page.evaluate("document.cookie"), "");
  const [{ name, value }] = await context.cookies();
  const token = await page.evaluate<string>("localStorage.getItem('toolgate-csrf /')");
  const headers = { cookie: `${name}=${value}`, "x-csrf-token": token };
  const status = async () => (await fetch(`${origin}/api/me`, { headers })).status;
  assert.equal(await status(), 200);
  await press("Sign out");
  await page.getByLabel("Credential").waitFor();
  assert.equal(await status(), 401);
  await page.goto(plan.link);
  await sees("That link has been used");
  await page.getByLabel("Credential").fill(plan.token);
  await press("Sign in");
  await sees("Busiest tools");
  assert.deepEqual(problems, []);
  await assert.rejects(page.evaluate("document.body.innerHTML = '<b>'"), /TrustedHTML/);
} catch (error) {
  console.error(await page.locator("body").innerText(), problems);
  throw error;
} finally {
  await browser.close();
}
