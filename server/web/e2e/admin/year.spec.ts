// The year's champions, and what a section can keep of its standings.
import { readFile, writeFile } from "node:fs/promises";
import type { Locator, Page } from "@playwright/test";
import type { Standings } from "../../src/admin/data/types.ts";
import { expect, ids, type Leader } from "../demo.ts";
import { inspect } from "./inspect.ts";
import { inspectLarge } from "./legible.ts";
import { loseReply, makeConflict, submit, test, type Phone } from "./phone.ts";

const path = `/sections/${ids.scouts}/standings`;
const card = (page: Page, name: string): Locator => page.getByRole("region", { name, exact: true });
const saved = async (leader: Leader): Promise<Standings[]> => ((await (await leader("GET", path)).json()) as { standings: Standings[] }).standings;

async function openStandings(phone: Phone): Promise<void> {
  await phone.open("History");
  await phone.open("Standings");
}

async function keep(name: string, content: Buffer): Promise<void> {
  if (process.env.SCREENSHOTS) await writeFile(`${process.env.SCREENSHOTS}/${name}`, content);
}

test("a leader adds up terms that were and were not reset, once across a lost reply, and renames the year", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await submit(leader, ids.scouts, [ids.eagles, 100], [ids.foxes, 10]);
  await leader("POST", path, { name: "Autumn" });
  await demo.nextTerm();
  await leader("POST", `/sections/${ids.scouts}/refresh`);
  await submit(leader, ids.scouts, [ids.foxes, 20], [ids.owls, 5]);
  await leader("POST", path, { name: "Spring", reset: true });
  await submit(leader, ids.scouts, [ids.foxes, 3], [ids.owls, 1]);
  await leader("POST", path, { name: "Summer" });
  await openStandings(phone);
  await expect(card(page, "Spring").getByRole("listitem").nth(1)).toHaveText("2. Foxes3020 this term, 10 carried over");

  await phone.tap("Add up the year…");
  await page.getByRole("textbox", { name: "Name" }).fill("By points");
  await inspect(page, "add-up");
  await inspectLarge(page, "add-up");
  await page.route("**/standings/sums", loseReply, { times: 1 });
  await phone.tap("Add up and save");
  await expect(page.getByRole("dialog").getByRole("alert")).toBeVisible();
  await phone.tap("Add up and save");
  await expect(page.getByText("Eagles won By points.")).toBeVisible();
  await expect(card(page, "By points").locator("li b")).toHaveText(["100", "33", "6", "0", "0", "0"]);

  await phone.tap("Add up the year…");
  await phone.press(page.getByRole("checkbox", { name: "Spring" }));
  await phone.tap("Add up and save");
  await expect(page.getByRole("dialog").getByRole("alert")).toHaveText("Pick at least two terms.");
  await phone.press(page.getByRole("checkbox", { name: "Summer" }));
  await phone.press(page.getByRole("radio", { name: "By places" }));
  await page.getByRole("textbox", { name: "Name" }).fill("By places");
  await phone.tap("Add up and save");
  await expect(card(page, "By places").getByRole("listitem").first()).toHaveText("1. Foxes12Spring: 6, Summer: 6");

  await phone.press(card(page, "By places").getByRole("button", { name: "Rename…" }));
  await page.getByRole("textbox", { name: "Name" }).fill("  ");
  await phone.tap("Rename");
  await expect(page.getByRole("dialog").getByRole("alert")).toHaveText("Give the standings a name.");
  await page.getByRole("textbox", { name: "Name" }).fill("The Founder’s Shield");
  await phone.tap("Rename");
  await expect(card(page, "Honours").getByRole("listitem")).toHaveText(["The Founder’s ShieldFoxes", "By pointsEagles", "SummerFoxes", "SpringEagles", "AutumnEagles"]);
});

test("standings that may be wrong are saved only once the leader has been told why", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await makeConflict(demo, leader);
  await demo.break("down");
  await openStandings(phone);
  await phone.tap("End the term…", "Save the standings");
  await expect(page.getByRole("dialog").getByRole("alert")).toHaveText(/^Nothing is saved yet.* OSM could not be read.* \+5 to Eagles may or may not be in the total/);
  await inspectLarge(page, "uncertain");
  expect(await saved(leader)).toEqual([]);
  await phone.tap("Save anyway");
  await expect(card(page, "Term 1")).toContainText("1. Eagles40");
});

test("a reset on the first night of a term keeps the last term's name", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await submit(leader, ids.scouts, [ids.owls, 4]);
  await demo.nextTerm();
  await leader("POST", `/sections/${ids.scouts}/refresh`);
  const [automatic] = await saved(leader);
  await openStandings(phone);
  await phone.tap("End the term…");
  await expect(page.getByRole("textbox", { name: "Name" })).toHaveValue("Term 1");
  await phone.press(page.getByLabel("Take every total to 0"));
  await phone.tap("Save and reset", "Yes, save and reset");
  await expect(card(page, "Term 1")).toContainText(/Saved and reset.*1\. Owls4/);
  expect(await saved(leader)).toMatchObject([{ name: "Term 1", termId: automatic?.termId }]);
  await phone.tap("End the term…");
  await expect(page.getByRole("textbox", { name: "Name" })).toHaveValue("Term 2");
});

test.describe("with the demo's past year", () => {
  test.use({ pastYear: true });

  test("the year gives a picture, which is shared where the phone can share files, and a certificate", async ({ phone, page }) => {
    await openStandings(phone);
    await expect(card(page, "Honours").locator("b")).toHaveText(["Eagles", "Owls", "Eagles and Hawks", "Foxes"]);
    await inspect(page, "honours");
    await inspectLarge(page, "honours");
    await page.evaluate(() => Object.assign(navigator, { canShare: () => true, share: ({ files }: ShareData) => (document.title = `${String(files?.[0]?.name)} ${String(files?.[0]?.type)}`) }));
    await phone.press(phone.button("Picture…").first());
    await phone.tap("Share");
    await expect(page).toHaveTitle(/^The year \d+ \d+\.png image\/png$/);
    await inspect(page, "picture");
    await inspectLarge(page, "picture");
    await phone.tap("Close");

    await page.evaluate(() => (window.print = () => void (document.title = "Printed")));
    await phone.press(phone.button("Certificate…").first());
    await inspectLarge(page, "certificates");
    await phone.tap("Print 1 certificate");
    await expect(page).toHaveTitle("Printed");
    await keep("certificate.pdf", await page.pdf({ preferCSSPageSize: true }));
    await phone.tap("Close");
    await expect(page.locator(".certificate")).toHaveCount(0);
  });

  test("a term is not ticked twice because it ended a few days earlier than the year before", async ({ phone, page, demo }) => {
    const [, summer] = await saved(await demo.leader());
    const savedAt = new Date(Date.parse(String(summer?.savedAt)) + 362 * 86_400_000);
    await page.route("**/standings", async (route) => {
      const { standings } = (await (await route.fetch()).json()) as { standings: Standings[] };
      await route.fulfill({ json: { standings: [{ ...summer, id: "next", name: "Next summer", savedAt }, ...standings.slice(1)] } });
    });
    await openStandings(phone);
    await phone.tap("Add up the year…");
    await expect(page.getByRole("checkbox", { checked: true })).toHaveAccessibleName(/^Next summer/);
  });

  test("long names, markup and a tie stay whole in the picture and on A4", async ({ phone, page, context }) => {
    const title = `<img src=x onerror=alert(1)> & "the" ${"W".repeat(23)}`;
    const names = ["Llanfairpwllgwyngyllgogerychwyrndrobwllllantysiliogogogoch🦅", "<b>The Most Honourable and Ancient Patrol of Pine Martens</b> and Their Many Friends from Over the Hill"];
    // The fake OSM's patrols cannot be renamed, so their names are changed on the way.
    await page.route("**/standings", async (route) => {
      const text = await (await route.fetch()).text();
      await route.fulfill({ contentType: "application/json", body: text.replaceAll("Eagles", String(names[0])).replaceAll("Hawks", String(names[1])).replace(/"Spring \d+"/g, JSON.stringify(title)) });
    });
    await openStandings(phone);
    await expect(card(page, title)).toBeVisible();
    await inspectLarge(page, "long-standings");
    await context.setOffline(true);

    await page.evaluate(() => {
      const [drawn, cut]: [string[], string[]] = [[], []];
      CanvasRenderingContext2D.prototype.fillText = new Proxy(Reflect.get(CanvasRenderingContext2D.prototype, "fillText"), {
        apply(fillText, pen: CanvasRenderingContext2D, [text, x, y]: [string, number, number]) {
          const box = pen.measureText(text);
          (x < box.actualBoundingBoxLeft || x + box.actualBoundingBoxRight > pen.canvas.width || y > pen.canvas.height ? cut : drawn).push(text);
          Object.assign(pen.canvas.dataset, { drawn: drawn.join(""), cut: cut.join("") });
          fillText.call(pen, text, x, y);
        },
      });
    });
    await phone.press(card(page, title).getByRole("button", { name: "Picture…" }));
    const download = page.waitForEvent("download");
    await phone.tap("Download");
    const picture = await readFile(await (await download).path());
    expect([picture.toString("latin1", 1, 4), picture.readUInt32BE(16)]).toEqual(["PNG", 1080]);
    await keep("picture.png", picture);
    await expect(page.locator("canvas")).toHaveAttribute("data-cut", "");
    const drawn = String(await page.locator("canvas").getAttribute("data-drawn")).replaceAll(" ", "");
    for (const text of [title, "Joint winners", ...names.map((name) => `1=${name}164`)]) expect(drawn).toContain(text.replaceAll(" ", ""));
    await phone.tap("Close");

    await phone.press(card(page, title).getByRole("button", { name: "Certificate…" }));
    await phone.press(page.getByRole("checkbox", { name: "3. Otters" }));
    const pdf = await page.pdf({ preferCSSPageSize: true });
    await keep("certificates.pdf", pdf);
    expect(pdf.toString("latin1").match(/\/MediaBox \[0 0 59[45][.\d]* 84[12][.\d]*\]/g)).toHaveLength(3);
    await page.emulateMedia({ media: "print" });
    await expect(page.locator(".certificate h1")).toHaveText(["Joint winners", "Joint winners", "3rd place"]);
    await expect(page.locator(".awarded")).toHaveText([...names, "Otters"]);
    await expect(page.locator(".event").first()).toHaveText(title);
    expect(await page.locator(".certificate > div").evaluateAll((frames) => frames.filter((frame) => frame.scrollHeight > frame.clientHeight || frame.scrollWidth > frame.clientWidth).length)).toBe(0);
  });
});
