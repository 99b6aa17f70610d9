// Signs on to the console at oidc-provider, as `cleo`, whose group makes her an administrator.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

const plan: Record<"browser" | "base", string> = JSON.parse(process.argv[2]);
const browser = await chromium.launch({ executablePath: plan.browser, args: ["--no-proxy-server", "--disable-quic"] });
const context = await browser.newContext();
const page = await context.newPage();

try {
  await page.goto(`${plan.base}/#/approvals`);
  await page.getByRole("link", { name: "Sign in with your provider" }).click();
  await page.locator("[name=login]").fill("cleo");
  await page.locator("[name=password]").fill("any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
  await page.getByText("Nothing is waiting").waitFor();
  assert.equal(page.url(), `${plan.base}/#/approvals`);

  const secondTab = await context.newPage();
  await secondTab.goto(`${plan.base}/#csrf_token=planted`);
  await secondTab.getByText("cleo · admin").waitFor();
  await secondTab.getByRole("button", { name: "Sign out" }).click();
  await secondTab.getByLabel("Credential").waitFor();
  await secondTab.close();
  await page.keyboard.press("2");
  await page.getByText("Your session has ended").waitFor();
} catch (error) {
  console.error(await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
