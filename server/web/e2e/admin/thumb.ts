import type { Locator } from "@playwright/test";
import { settleMs, undoMs } from "../../src/admin/data/pace.ts";
import { expect } from "../demo.ts";
import { inspectLarge } from "./legible.ts";
import { test as base, type Phone } from "./phone.ts";

/** What the page reports to the test. A control's kind is its name, less what differs from row to row. */
interface Witness {
  pressed: string[];
  offered: (scope: string) => string[];
}

declare global {
  interface Window {
    witness: Witness;
  }
}

function installWitness(): void {
  const kindOf = (control: Element): string => {
    const name = control.matches(".about, .summary, .chip") ? `${control.localName}.${String(control.classList[0])}` : (control.getAttribute("aria-label") ?? control.textContent);
    return name.replace(/Eagles|Foxes|Hawks|Otters|Owls|Wolves|Pirates|\b[A-Z]\w+day|\d+ patrols|\d+ certificates?/g, "").replace(/[+−]?\d+/g, "N").trim();
  };
  const buttons = "a, button, label:has([type=checkbox], [type=radio])";
  window.witness = {
    pressed: [],
    offered: (scope) => [...document.querySelectorAll(buttons)].filter((control) => control.closest(scope) && !control.matches(":disabled")).map(kindOf),
  };
  // A label passes a second click on to its input, with the same time.
  let last = NaN;
  addEventListener("click", ({ target, timeStamp, isTrusted }) => {
    const control = (target as Element).closest(buttons) ?? (target as Element).closest("input, select");
    if (control && isTrusted && !(control.matches("label") && target instanceof HTMLInputElement && Object.is(timeStamp, last))) window.witness.pressed.push(kindOf(control));
    last = timeStamp;
  }, true);
}

/** A thumb that taps everything twice, 200 ms apart by the page's clock, which stands still otherwise. As it goes everywhere, it also checks large text. */
export class Thumb {
  private readonly pressed = new Set<string>();
  private readonly offered = new Set<string>();
  private readonly inspected = new Set<string>();

  /** The parts of the page whose every button the test must tap. */
  scope = "main, dialog";

  constructor(private readonly phone: Phone) {}

  /** Waits for a control, giving the page the few milliseconds that its effects need. */
  async find(control: Locator): Promise<void> {
    await this.phone.until(() => control.isVisible(), 20).toBe(true);
  }

  /** Taps each control twice, and checks that the second tap pressed nothing, or the same again where that is meant. */
  async tap(...controls: (string | Locator)[]): Promise<void> {
    for (const each of controls) {
      const control = typeof each === "string" ? this.phone.button(each).or(this.phone.link(each)).first() : each;
      await this.find(control);
      await this.inspectIfNew();
      let result;
      // A reply can move the control as the thumb comes down, and then both taps are rightly ignored.
      do result = await this.tapTwice(control);
      while (!result?.pressed[0]);
      const [first] = result.pressed;
      expect(result.pressed, `two taps on ${String(each)}`).toEqual(result.repeats ? [first, first] : [first]);
      this.pressed.add(first);
    }
  }

  /** Checks large text if the page has a button that was not there before. */
  private async inspectIfNew(): Promise<void> {
    const { page } = this.phone;
    const offered = await page.evaluate(() => window.witness.offered("body"));
    const fresh = offered.find((kind) => !this.inspected.has(kind));
    for (const kind of offered) this.inspected.add(kind);
    if (fresh) await inspectLarge(page, `${test.info().title.slice(0, 12)} ${this.pressed.size} ${fresh}`.replace(/\W+/g, "-"));
  }

  private async tapTwice(control: Locator): Promise<{ pressed: string[]; repeats: boolean } | undefined> {
    const { page } = this.phone;
    await page.clock.runFor(settleMs);
    const aim = await control.evaluate((element, scope) => {
      element.scrollIntoView({ block: "nearest" });
      const { x, y, width, height } = element.getBoundingClientRect();
      window.witness.pressed = [];
      const ready = !element.matches("[data-settling], [aria-disabled=true], :disabled");
      return ready && { x: x + width / 2, y: y + height / 2, repeats: element.matches("[data-repeats]"), offered: window.witness.offered(scope) };
    }, this.scope);
    if (!aim) return undefined;
    for (const kind of aim.offered) this.offered.add(kind);

    await page.mouse.click(aim.x, aim.y);
    await page.clock.runFor(100);
    // On a fast link, the reply has changed the screen before the second tap lands.
    await expect(page.locator("[aria-busy=true]")).toHaveCount(0);
    await page.clock.runFor(100);
    await page.mouse.click(aim.x, aim.y);
    return { pressed: await page.evaluate(() => window.witness.pressed), repeats: aim.repeats };
  }

  /** Lets the time for Undo run out. */
  async send(): Promise<void> {
    await this.find(this.phone.button("Undo"));
    await this.phone.until(() => this.phone.button("Undo").count(), undoMs).toBe(0);
  }

  /** The buttons that have been on the screen, and have not been tapped. */
  get missed(): string[] {
    return [...this.offered].filter((kind) => !this.pressed.has(kind));
  }
}

export const test = base.extend<{ thumb: Thumb }>({
  thumb: async ({ phone, page }, use) => {
    await page.addInitScript(installWitness);
    await page.evaluate(installWitness);
    await phone.pause();
    const thumb = new Thumb(phone);
    await use(thumb);
    if (test.info().errors.length === 0) expect(thumb.missed, "buttons that the test has not tapped").toEqual([]);
  },
});
