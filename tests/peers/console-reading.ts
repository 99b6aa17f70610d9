// A developer looks at what an agent has done, in a console of its own. See `console/browser.rs` in e2e.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";

import type { Page } from "playwright-core";

import { DESKTOP, PHONE, agent, assertFitsWidth, button, goTo, inBrowser, photograph, sees } from "./console-rig.ts";

const plan: Record<"browser" | "link" | "token" | "mcp" | "gate" | "toolgate", string> = JSON.parse(process.argv[2]);
const origin = new URL(plan.link).origin;
const worker = await agent(plan.mcp, "refactor");

const lines = (word: string) =>
  Array.from({ length: 240 }, (_, index) => `let ${index === 120 ? word : `value${index}`} = 1;\n`).join("");
const step = (page: Page, text: string) => page.locator(".steps > li").filter({ hasText: text });

async function search(page: Page, text: string) {
  await page.getByLabel("Search").fill(text);
  await page.keyboard.press("Enter");
}

async function aRunShowsItsStepsAsTheyBegan(page: Page) {
  await search(page, "refactor");
  await sees(step(page, "wait=gate"), "running");
  await sees(step(page, "to=ann"), "for approval");
  await sees(step(page, "to=ann"), "the namespace is reviewed");
  const tools = await page.locator(".steps > li .what > .outcome code").allInnerTexts();
  assert.deepEqual(tools, ["a__read", "fs__write", "fs__write", "a__read", "a__read", "a__write"]);
  const edit = page.locator(".steps > li").nth(2);
  await sees(edit, "path=main.rs content=(240 lines)");
  assert.deepEqual(await edit.locator(".patch :is(del, ins)").allInnerTexts(), [
    "-let before = 1;\n",
    "+let after = 1;\n",
  ]);
  await edit.getByText("Arguments and result").click();
  await sees(edit, 'It was not kept. To keep results from now on, set `capture = "full"`');
  await photograph(page, "run");
}

async function searchFindsIdsAndErrors(page: Page, refusal: string) {
  const id = /call_id=(\w+)/.exec(refusal)?.[1] ?? "";
  await search(page, `the agent said "see ${id.toLowerCase()}", and gave up`);
  await sees(page, "At authorize");
  await photograph(page, "call");
  await search(page, "Error: MCP tool failed:  ENOSPC: no space left on device (code 28)");
  await sees(page.locator("tbody"), "no space left on device");
  assert.equal(await page.locator("tbody tr").count(), 1);
  await page.getByLabel("Error").fill("");
  await page.getByLabel("Tool", { exact: true }).fill("WRI");
  await page.locator("tbody tr:nth-child(2):last-child").getByText("fs__write").waitFor();
}

async function policyGivesARealCallsAnswer(page: Page) {
  const explain = async (tool: string, args: object) => {
    await page.getByLabel("Tool", { exact: true }).fill(tool);
    await page.getByLabel("Arguments").fill(JSON.stringify(args));
    assert.equal(await page.getByText("It would").count(), 0, "no verdict stands beside an edited form");
    await button(page, "Explain").click();
  };
  await goTo(page, "Policy");
  await explain("fs__write", { path: "x", content: { not: ["text"] } });
  await sees(page, "It would be refused with args_invalid");
  await explain("a__read", { path: ".env" });
  await sees(page, "It would be refused with policy_denied");
  await sees(page, "policies/policy.toml:1");
  await sees(page.locator("pre"), `args.path == ".env"`);
  await photograph(page, "policy");
  await explain("idle__read", {});
  await sees(page, "It would pass");
  spawnSync(plan.toolgate, ["suspend", "tool", "idle__read"]);
  await sees(page, "It would be refused with policy_denied");
}

async function newCallsWaitWhileSomeoneReadsAndBackReturnsToTheRow(page: Page) {
  for (let index = 0; index < 30; index++) await worker.call("a__read", { page: index });
  await goTo(page, "Calls");
  const link = page.getByRole("row").filter({ hasText: "page=7" }).getByRole("link").first();
  await link.focus();
  const place = async () => [
    await link.boundingBox(),
    await page.evaluate("scrollY"),
    await link.evaluate((own) => own.matches(":focus")),
  ];
  const before = await place();
  assert.notEqual(before[1], 0);
  await worker.call("a__read", { page: "newest" });
  await button(page, "Show what is new").waitFor();
  assert.deepEqual(await place(), before);
  await page.keyboard.press("Enter");
  await sees(page, "Waterfall");
  await page.goBack();
  await link.waitFor();
  assert.deepEqual(await place(), before);
  await button(page, "Show what is new").click();
  await sees(page, "page=newest");
  await photograph(page, "calls");
}

async function theReportSumsUpTheDay(page: Page) {
  await goTo(page, "Report");
  const section = (title: string) => page.locator(".panel").filter({ has: page.getByRole("heading", { name: title }) });
  await sees(section("1 run"), "changed main.rs");
  await sees(section("Files changed"), "created");
  await sees(section("Refused"), "path=.env");
  await sees(section("Failed"), "no space left on device");
  await sees(section("Never used").getByRole("row").filter({ hasText: "idle" }), "The whole server, 2 tools");
  await photograph(page, "report");
}

async function aListThatIsCutSaysSo(page: Page) {
  await page.route("**/api/approvals", (route) => route.fulfill({ json: { approvals: [], more: true } }));
  await goTo(page, "Approvals");
  await sees(page, "More requests are waiting than fit here");
}

async function outcomesCanBeReadOnAPhone(phone: Page) {
  await phone.goto(origin);
  await phone.getByLabel("Credential").fill(plan.token);
  await button(phone, "Sign in").click();
  await sees(phone, "Busiest tools");
  const pages = {
    "calls?state=refused,failed": "policy_denied",
    "run?run=refactor": "tool_error",
    report: "Never used",
    tools: "offered",
  };
  for (const [address, text] of Object.entries(pages)) {
    await phone.goto(`${origin}/#/${address}`);
    await sees(phone.locator("main :is(.outcome, h2)"), text);
    await assertFitsWidth(phone);
    await photograph(phone, `${address.split("?")[0]}-phone`);
  }
}

await inBrowser(plan.browser, async (open) => {
  const slow = worker.call("a__read", { wait: "gate" });
  const page = await open();
  await page.goto(plan.link);
  await sees(page.locator("main"), /broken is down: /);
  for (const word of ["before", "after"]) await worker.call("fs__write", { path: "main.rs", content: lines(word) });
  await worker.call("a__read", { is_error: "ENOSPC: no space left on device" });
  const deep = JSON.parse(`${'{"in":'.repeat(25)}9999${"}".repeat(25)}`);
  const refusal = await worker.call("a__read", { path: ".env" });
  const asking = worker.call("a__write", { to: "ann", "to ": "bob", run: `ls${" ".repeat(700)}; rm -r ~`, deep });

  await aRunShowsItsStepsAsTheyBegan(page);
  await searchFindsIdsAndErrors(page, refusal);
  await policyGivesARealCallsAnswer(page);
  await goTo(page, "Overview");
  await sees(page.locator("main"), /a has not answered a call for \d+/);
  await photograph(page, "overview");
  writeFileSync(plan.gate, "");
  await slow;
  await goTo(page, "Approvals");
  await sees(page, "ls ; rm -r ~");
  assert.deepEqual((await page.locator(".values dt").allInnerTexts()).slice(0, 2), ["to", '"to "']);
  await page.setViewportSize(PHONE);
  await assertFitsWidth(page);
  await photograph(page, "odd-phone");
  await page.setViewportSize(DESKTOP);
  await button(page, "Approve once").click();
  await asking;
  await search(page, "refactor");
  await sees(step(page, "to=ann"), "It asked: ");

  await newCallsWaitWhileSomeoneReadsAndBackReturnsToTheRow(page);
  await theReportSumsUpTheDay(page);
  await aListThatIsCutSaysSo(page);
  await outcomesCanBeReadOnAPhone(await open(PHONE));
}).finally(() => worker.close());
