import assert from "node:assert/strict";

import { see, story } from "./support/browser.js";

story("the API viewer shows every route, with no key", { config: "" }, async ({ daemon, page }) => {
  const { paths } = await daemon.ask("/openapi.json");
  await page.goto(`${daemon.url}/docs`);
  await see(page, "API reference");
  assert.equal(await page.getByRole("article").count(), Object.values(paths).flatMap(Object.keys).length);

  await page.getByLabel("Search routes").fill("post approvals");
  const card = page.getByRole("article", { name: "POST /admin/approvals/{id}" });
  await see(card, "One of allow always deny");
  await see(card, `curl ${daemon.url}/admin/approvals/ID`);
  await card.getByText("An OpenAI error object.").click();
  await card.getByText("Members").first().click();
  await see(card, "What went wrong and what to do about it.");
  assert.equal(await page.getByRole("article", { name: "GET /healthz" }).count(), 0);
});
