// Chromium and Firefox, each with the view in a sandboxed frame under the official AppBridge.
import assert from "node:assert/strict";
import { fileURLToPath } from "node:url";

import { buildSync } from "esbuild";
import puppeteer from "puppeteer-core";

import { pageOfView } from "./server.mjs";

const { CHROMIUM, FIREFOX, SCREENSHOTS } = process.env;
const html = await pageOfView();
const entryPoints = [fileURLToPath(new URL("host.mjs", import.meta.url))];
const host = buildSync({ entryPoints, bundle: true, minify: true, write: false }).outputFiles[0].text;

class View {
  /**
   * @param {string} name
   * @param {import("puppeteer-core").Page} page
   */
  constructor(name, page) {
    this.name = name;
    this.page = page;
    this.frame = page.mainFrame().childFrames()[0];
  }

  /** @param {import("./server.mjs").Call} call */
  async show(call) {
    await this.page.evaluate((json) => Object(window).host.show(JSON.parse(json)), JSON.stringify(call));
  }

  /**
   * The text of each element that matches.
   * @param {string} selector
   */
  texts(selector) {
    return this.frame.evaluate((selector) => [...document.querySelectorAll(selector)].map((it) => it.textContent), selector);
  }

  /** @param {string} selector */
  async text(selector) {
    return (await this.texts(selector)).join("\n");
  }

  /**
   * @param {string} selector
   * @param {string} name
   */
  attributes(selector, name) {
    return this.frame.evaluate((selector, name) => [...document.querySelectorAll(selector)].map((it) => it.getAttribute(name) ?? ""), selector, name);
  }

  /** @param {number} number */
  column(number) {
    return this.texts(`tbody td:nth-child(${number})`);
  }

  /**
   * Presses a button with the keyboard, which unlike a click does not depend on where it is.
   * @param {string} label
   */
  async press(label) {
    await this.frame.evaluate((label) => {
      const all = /** @type {HTMLElement[]} */ ([...document.querySelectorAll("button, a")]);
      Object(all.find((it) => it.textContent === label)).focus();
    }, label);
    await this.page.keyboard.press("Enter");
  }

  /**
   * Runs `look` in both themes and at a phone's width, where the page itself must not scroll sideways.
   * With SCREENSHOTS set to a folder, this leaves a picture of each there.
   * @param {string} name
   * @param {() => Promise<void>} [look]
   */
  async picture(name, look) {
    for (const [theme, width] of /** @type {const} */ ([["dark", 360], ["light", 720]])) {
      await this.page.evaluate((theme, width) => Object(window).host.restyle(theme, width), theme, width);
      const fits = (/** @type {number} */ width) => innerWidth === width && document.documentElement.scrollWidth <= width;
      await this.frame.waitForFunction(fits, { polling: 10 }, width);
      // A chart is drawn again on the resize event, which comes before the next animation frame.
      await this.frame.evaluate(() => new Promise(requestAnimationFrame));
      await look?.();
      if (!SCREENSHOTS) continue;
      await this.frame.waitForFunction(() => Math.abs(innerHeight - document.body.offsetHeight) < 2);
      await (await this.page.$("iframe"))?.screenshot({ path: `${SCREENSHOTS}/${name}-${this.name}-${theme}-${width}.png` });
    }
  }

  /**
   * Asserts that something matches, and that nobody has to scroll sideways to read it.
   * @param {string} selector
   */
  async assertOnScreen(selector) {
    const overhangs = await this.frame.evaluate(
      (selector) => [...document.querySelectorAll(selector)].map((it) => it.getBoundingClientRect().right - innerWidth),
      selector,
    );
    assert.ok(overhangs.length > 0 && overhangs.every((pixels) => pixels <= 0), `${selector}: ${overhangs}`);
  }
}

/**
 * @param {"chrome" | "firefox"} name
 * @param {string | undefined} executablePath
 * @param {string[]} args
 */
async function start(name, executablePath, args) {
  // The browser's own zone differs from the login's, and must not show.
  const env = { ...process.env, TZ: "America/Los_Angeles" };
  const defaultViewport = { width: 760, height: 1200, deviceScaleFactor: SCREENSHOTS ? 1.5 : 1 };
  const browser = await puppeteer.launch({ browser: name, executablePath, args, env, defaultViewport, timeout: 120_000 });
  const page = await browser.newPage();
  await page.evaluate(host);
  await page.evaluate((html) => Object(window).host.load(html), html);
  const view = new View(name, page);
  await view.frame.evaluate(() => {
    const faults = (Object(window).faults = /** @type {string[]} */ ([]));
    // The notice of a ResizeObserver that has had to wait for the next frame comes without an error.
    addEventListener("error", ({ error }) => error && faults.push(`${error} ${error.stack}`));
    // The host's policy would silently block any use of the network.
    document.addEventListener("securitypolicyviolation", (event) => faults.push(event.blockedURI));
  });
  return view;
}

// Chromium's own sandbox does not start under root.
const views = await Promise.all([start("chrome", CHROMIUM, ["--no-sandbox", "--disable-gpu"]), start("firefox", FIREFOX, [])]);

/**
 * Shows a call's result in both browsers, and checks it in each.
 * @param {import("./server.mjs").Call} call
 * @param {(view: View) => Promise<void>} check
 */
export async function inBoth(call, check) {
  const outcomes = await Promise.allSettled(views.map((view) => view.show(call).then(() => check(view))));
  outcomes.forEach((outcome, at) => {
    if (outcome.status === "rejected") throw new Error(`in ${views[at].name}: ${outcome.reason}`, { cause: outcome.reason });
  });
}

/** Gives what the view has thrown or tried to fetch. */
export async function closeBrowsers() {
  const faults = await Promise.all(views.map((view) => view.frame.evaluate(() => Object(window).faults)));
  await Promise.all(views.map((view) => view.page.browser().close()));
  return faults.flat();
}
