// Looks at a diff and at a call's files in the console. See `undo/previews.rs` in e2e.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const plan: Record<"browser" | "link" | "markup" | "call", string> = JSON.parse(process.argv[2]);
const browser = await chromium.launch({ executablePath: plan.browser, args: ["--no-proxy-server", "--disable-quic"] });
const page = await browser.newPage();

try {
  await page.goto(plan.link);
  await page.getByRole("link", { name: "Approvals 1" }).click();
  assert.equal((await page.locator(".patch del").innerText()).trim(), "-two");
  assert.equal((await page.locator(".patch ins").innerText()).trim(), `+${plan.markup}`);
  assert.equal(await page.locator("main img").count(), 0);

  await page.goto(`${new URL(plan.link).origin}/#/call?id=${plan.call}`);
  await page.getByText(`toolgate undo ${plan.call}`).waitFor();
  assert.match(await page.getByRole("row").filter({ hasText: plan.markup }).innerText(), /absent\s+sha256:/);
  assert.equal(await page.locator("main img").count(), 0);
} catch (error) {
  console.error(await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
