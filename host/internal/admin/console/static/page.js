// @ts-check
// How a page loads its data and keeps it fresh.
import { fill, h, redraw } from "./dom.js";
import { card, empty, loading, notice, stack } from "./ui.js";

/** @import { Child } from "./dom.js" */

/**
 * @typedef {object} Page
 * @property {AbortSignal} signal Aborted when the person leaves the page.
 * @property {boolean} canAct False for the read-only role.
 * @property {string} id What follows the page's name in the route.
 * @property {URLSearchParams} parameters
 */

/**
 * Runs step now and then every interval while the tab is visible, one run at a time. Returns a function that asks for a run.
 * @param {AbortSignal} signal @param {number} interval In milliseconds. @param {() => Promise<void>} step
 */
export function repeat(signal, interval, step) {
  let timer = 0;
  let running = Promise.resolve();
  function run() {
    running = running.then(async () => {
      clearTimeout(timer);
      if (signal.aborted) return;
      await step();
      timer = setTimeout(() => document.hidden || run(), interval);
    });
  }
  document.addEventListener("visibilitychange", () => document.hidden || run(), { signal });
  run();
  return run;
}

/**
 * A region that follows changing data. A failed refresh keeps the last view and says that it is stale.
 * @template T
 * @param {AbortSignal} signal @param {number} interval @param {() => Promise<T>} load
 * @param {(data: T) => Child} draw Called when the data has changed; may return the node that it returned before.
 */
export function live(signal, interval, load, draw) {
  const content = stack(loading());
  const stale = h("p", { class: "notice bad floating", role: "alert", hidden: true });
  let drawn = "";
  const refresh = repeat(signal, interval, async () => {
    try {
      const data = await load();
      stale.hidden = true;
      const latest = JSON.stringify(data);
      if (latest === drawn) return;
      const view = draw(data);
      if (view !== content.firstChild) redraw(content, view);
      drawn = latest;
    } catch (error) {
      const { message } = /** @type {Error} */ (error);
      if (!drawn) return fill(content, card(empty("This could not be loaded", message, " Trying again.")));
      if (stale.hidden) fill(stale, message, " This page may be out of date. Trying again.");
      stale.hidden = false;
    }
  });
  return { element: stack(content, stale), refresh };
}

/**
 * A region that loads once, with a button to try again after a failure.
 * @template T
 * @param {() => Promise<T>} load @param {(data: T) => Child} draw
 */
export function loaded(load, draw) {
  const region = stack();
  function attempt() {
    fill(region, loading());
    load().then(
      (data) => fill(region, draw(data)),
      (error) => fill(region, notice("bad", error.message), h("div", {}, h("button", { onclick: attempt }, "Try again"))),
    );
  }
  attempt();
  return region;
}
