// The console in Chromium. With SCREENSHOTS set to a folder, it saves a picture of every page.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { test } from "node:test";
import { chromium } from "playwright-core";

import { bearerSession, release } from "./clients/agent.js";
import { agentOf, listen, run, startMock, user } from "./support.js";

const candidates = process.env.PATH.split(delimiter).flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)));

async function open(t, options) {
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? candidates.find(existsSync), args: ["--disable-quic"] });
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1280, height: 720 }, ...options });
  const picture = (name) => process.env.SCREENSHOTS && page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
  return { page, picture };
}

const signIn = (page, email) => page.getByRole("row", { name: email }).getByRole("button", { name: "Sign in with MFA" }).press("Enter");

test("an email's link leads, by keyboard, through sign-in to an approved execution and its receipt", async (t) => {
  const mock = await startMock(t);
  const { page, picture } = await open(t);
  const problems = [];
  page.on("console", (message) => problems.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin === new URL(mock.base_url).origin || problems.push(request.url()));
  const purpose = "Retrofit of line 2, as agreed in the capex review";
  await run(agentOf(t, mock), ["request", "sap.purchase_requisition.release", "purchase_requisition=10000124", "--purpose", purpose]);

  await page.goto((await mock.control("GET", "mail")).items[0].link);
  await picture("sign-in");
  await signIn(page, "approver@example.com");
  assert.equal(await page.getByRole("blockquote").textContent(), purpose);
  await picture("execution-waiting");
  await mock.control("PUT", "requisitions/10000124", { amount: { currency: "EUR", value: "42000.00" } });
  await page.getByRole("button", { name: "Approve EUR 38,500.00" }).press("Enter");
  await page.getByRole("row", { name: "Amount EUR 38,500.00 EUR 42,000.00" }).first().waitFor();
  await picture("execution-changed");

  await page.getByLabel("Comment").fill("Within budget");
  await page.keyboard.press("Enter");
  assert.deepEqual((await mock.control("GET", "writes")).items, [], "Enter in the comment approves nothing");
  await page.keyboard.press("Tab");
  await page.keyboard.press("Enter");
  await page.getByText("You approved it.").waitFor();
  await picture("execution-done");
  const [download] = await Promise.all([page.waitForEvent("download"), page.getByRole("link", { name: "Download the receipt" }).press("Enter")]);
  const verified = await run(user(t), ["verify", await download.path(), "--base-url", mock.base_url, "--tenant", mock.tenant_id, "--require-approval"]);
  assert.equal(verified.code, 0, verified.out);
  assert.deepEqual(problems, []);
});

test("the list updates by itself, and every page opens in the dark", async (t) => {
  const mock = await startMock(t);
  const { page, picture } = await open(t, { colorScheme: "dark" });
  await page.goto(`${mock.console_url}/executions`);
  await signIn(page, "approver@example.com");
  await page.getByText("No executions here yet").waitFor();
  await mock.control("PUT", "requisitions/10000129", { behavior: "inconclusive" });
  const call = await bearerSession(mock);
  for (let number = 10000123; number <= 10000129; number++) await release(call, String(number));
  await page.getByRole("link", { name: "10000129" }).waitFor();

  for (const name of ["Consent inbox", "Governance", "Connectors", "Audit trail", "Outbox", "Lab", "Executions"]) {
    await page.getByRole("navigation", { name: "Sections" }).getByRole("link", { name }).click();
    await page.getByRole("heading", { name, level: 1 }).waitFor();
    await picture(name.toLowerCase().replace(" ", "-"));
  }
  await page.getByRole("link", { name: "UNKNOWN" }).click();
  await page.waitForURL(/UNKNOWN/);
  assert.equal(await page.locator("tbody tr").count(), 1);
  await page.getByRole("link", { name: "10000129" }).click();
  await page.getByText("FAILED invites a second write").waitFor();
  await picture("execution-unknown");
});

test("a form on another origin changes nothing", async (t) => {
  const mock = await startMock(t);
  const { page } = await open(t);
  const form = `<form method="post" action="${mock.console_url}/lab"><input name="action" value="request"><input name="number" value="10000123"><button>Go</button></form>`;
  await page.goto(await listen(t, () => (_, response) => response.setHeader("content-type", "text/html").end(form)));
  const [response] = await Promise.all([page.waitForResponse(/lab/), page.getByRole("button").click()]);
  assert.equal(response.status(), 403);
  assert.deepEqual((await mock.control("GET", "writes")).items, []);
});

/** The approver's inbox, with a card for EUR 38,500 on it. */
async function waitingCard(t, options) {
  const mock = await startMock(t);
  const { page, picture } = await open(t, options);
  await release(await bearerSession(mock), "10000124");
  await page.goto(`${mock.console_url}/inbox`);
  await signIn(page, "approver@example.com");
  return { mock, page, picture, approve: page.getByRole("button", { name: "Approve EUR 38,500.00" }) };
}

/** The second click lands wherever the first one's page has put something. */
async function doubleClick(page, button) {
  await button.click({ trial: true });
  const { x, y, width, height } = await button.boundingBox();
  await page.mouse.dblclick(x + width / 2, y + height / 2, { delay: 60 });
}

test("a double click acts once, and shows its true result", async (t) => {
  const { mock, page, approve } = await waitingCard(t);
  await doubleClick(page, approve);
  await page.getByText("You approved it.").waitFor();
  assert.equal((await mock.control("GET", "writes")).items.length, 1);

  await page.goto(`${mock.console_url}/sign-in?next=/governance`);
  await signIn(page, "admin@example.com");
  await doubleClick(page, page.getByRole("button", { name: /^Suspend m/ }));
  await page.getByText("The mandate is suspended.").waitFor();

  await page.goto(`${mock.console_url}/lab`);
  await doubleClick(page, page.getByRole("button", { name: "Advance" }));
  await page.getByText("It is now").waitFor();
  assert.equal(Math.round((Date.parse((await mock.control("GET", "clock")).now) - Date.now()) / 3600_000), 24);
});

test("a record that changes under an open card is denied on its new facts", async (t) => {
  const { mock, page, picture, approve } = await waitingCard(t);
  await mock.control("PUT", "requisitions/10000124", { amount: { currency: "EUR", value: "150000.00" } });
  await page.getByLabel("Comment").fill("Within budget");
  await approve.click();
  await page.getByRole("row", { name: "Amount EUR 38,500.00 EUR 150,000.00" }).waitFor();
  assert.equal(await page.locator(".decisive").textContent(), "Denies above");
  await page.getByText("Within budget").waitFor();
  await picture("execution-denied");
  assert.deepEqual((await mock.control("GET", "writes")).items, []);
});

test("the kill switch asks first, says what it revoked, and an open card says that it is stale", async (t) => {
  const { mock, page: inbox } = await waitingCard(t);
  const page = await inbox.context().browser().newPage();
  await page.goto(`${mock.console_url}/governance`);
  await signIn(page, "admin@example.com");
  await page.getByLabel("Reason").fill("Drill");
  await page.keyboard.press("Enter");
  await page.getByText("Use the kill switch…").click();
  assert.equal(await page.getByRole("cell", { name: "REVOKED" }).count(), 0);
  await page.getByRole("button", { name: "Revoke them" }).click();
  await page.getByText("Mandates revoked: 1. No other is left.").waitFor();
  await inbox.getByText("Something has changed since this page was loaded.").waitFor();
});

test("a fault from the lab strikes the lab's request, and the call log shows it", async (t) => {
  const mock = await startMock(t);
  const { page } = await open(t);
  await page.goto(`${mock.console_url}/lab`);
  await page.getByLabel("Kind").selectOption("bad_gateway");
  await page.getByRole("button", { name: "Arm" }).click();
  await page.getByText("bad_gateway × 1").waitFor();
  await page.getByRole("button", { name: "Send" }).click();
  await page.getByRole("alert").getByText("The call failed").waitFor();
  await page.getByRole("row", { name: "502" }).waitFor();

  await page.route("**/lab", (route) => route.abort());
  await page.getByText("The mock does not answer").waitFor();
});

test("no action is out of reach in a narrow window", async (t) => {
  const { mock, page, picture } = await waitingCard(t);
  const execution = new URL((await mock.control("GET", "mail")).items[0].link).pathname.split("/").slice(3).join("/");
  for (const width of [390, 800, 960, 1120]) {
    await page.setViewportSize({ width, height: 720 });
    for (const [person, paths] of [["approver", ["inbox", execution, "executions", "audit", "outbox", "lab", "sign-in"]], ["admin", ["governance", "connectors"]]]) {
      await page.goto(`${mock.console_url}/sign-in`);
      await signIn(page, `${person}@example.com`);
      await page.getByRole("heading", { name: "Consent inbox" }).waitFor();
      for (const path of paths) {
        await page.goto(`${mock.console_url}/${path}`);
        await picture(`${path.replace(/\/.*/, "-one")}-${width}`);
        const beyond = (actions, edge) => actions.filter((it) => it.getBoundingClientRect().right > edge).map((it) => it.textContent);
        assert.deepEqual(await page.locator("button, summary, nav a, input").evaluateAll(beyond, width), [], `${path} at ${width}`);
      }
    }
  }
});

test("in a phone's window, the trail breaks no event's type or id", async (t) => {
  const { mock, page } = await waitingCard(t, { viewport: { width: 390, height: 720 } });
  await page.getByRole("heading", { name: "Consent inbox" }).waitFor();
  await page.goto(`${mock.console_url}/audit`);
  const lines = await page.locator("td summary code, td a code").evaluateAll((codes) => codes.map((it) => it.getClientRects().length));
  assert.deepEqual([...new Set(lines)], [1]);
});

test("one requisition is found among 300 executions, and the trail is searched by a name that it shows", async (t) => {
  const mock = await startMock(t);
  const { page, picture } = await open(t);
  await mock.control("PATCH", "settings", { rate_limit_per_minute: null });
  const call = await bearerSession(mock);
  for (let number = 20000001; number <= 20000300; number++) await release(call, String(number));
  await page.goto(`${mock.console_url}/executions`);
  await signIn(page, "admin@example.com");
  const search = async (text) => {
    await page.getByRole("searchbox").fill(text);
    await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
  };
  await search("0020000007");
  assert.deepEqual(await page.locator("tbody td:first-child").allTextContents(), ["20000007"]);
  await picture("executions-found");
  const agent = await page.locator("tbody td:nth-child(5)").textContent();
  await search("3");
  await page.getByText("There is no such execution.").waitFor();

  await page.goto(`${mock.console_url}/audit`);
  for (const name of [agent, "admin@example.com"]) {
    await search(name.toUpperCase());
    await page.getByRole("cell", { name, exact: true }).first().waitFor();
  }
});
