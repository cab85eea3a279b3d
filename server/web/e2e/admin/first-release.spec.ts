import { expect, ids } from "../demo.ts";
import { test } from "./first-release.ts";
import { history, loseReply, loseRequest, openPhone, submitURL } from "./phone.ts";

test("the first release's app works with this server, and this app sends what that one queued", async ({ firstRelease, page, demo }) => {
  firstRelease.app = true;
  const phone = await openPhone(page, demo);
  await phone.installed();
  await phone.award("+5 Eagles", "+1 Hawks");
  await phone.endsAt(demo, { Eagles: 5, Hawks: 1 });

  // It knows an undo by its note, so it shows one made through the new route as an undo too.
  const other = await demo.leader(ids.otherLeader);
  await other("POST", `/awards/${String((await history(other)).find(({ patrolId }) => patrolId === ids.hawks)?.id)}/undo`);
  await phone.open("History");
  await expect(page.locator(".award", { hasText: "Undone" })).toContainText("Hawks");
  await phone.open("Points");
  await phone.endsAt(demo, { Eagles: 5 });

  await page.route(submitURL, (route) => (phone.sent.length > 2 ? loseRequest : loseReply)(route));
  await phone.award("+5 Foxes");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5, Foxes: 5 });
  await phone.award("+1 Owls");
  await expect(page.getByText("Nothing to undo")).toBeHidden();

  firstRelease.app = false;
  await page.evaluate(async () => {
    const changed = new Promise((resolve) => navigator.serviceWorker.addEventListener("controllerchange", resolve));
    await (await navigator.serviceWorker.ready).update();
    await changed;
  });
  await page.reload();
  await expect(page.getByText("Nothing to undo")).toBeVisible();
  await expect(phone.status).toContainText("2 awards waiting");
  await page.unrouteAll();
  await phone.endsAt(demo, { Eagles: 5, Foxes: 5, Owls: 1 });
});
