// @ts-check
// The parts that pages are made of.
import { byId, fill, h, text } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @typedef {"good" | "bad" | "warn" | "plain"} Tone */

/** @param {Child[]} children */
export const stack = (...children) => h("div", { class: "stack" }, ...children);

/** @param {Child[]} children */
export const row = (...children) => h("div", { class: "row" }, ...children);

/** @param {Child[]} children */
export const body = (...children) => h("div", { class: "body stack" }, ...children);

/** @param {Child[]} children */
export const fine = (...children) => h("p", { class: "fine" }, ...children);

/** @param {string} value */
export const code = (value) => h("code", {}, value);

/** @param {Tone} tone @param {string} label */
export const badge = (tone, label) => h("span", { class: `badge ${tone}` }, label);

/** @param {Tone} tone @param {Child[]} children */
export const notice = (tone, ...children) => h("p", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, ...children);

/** @param {string} title @param {string} about @param {Child[]} actions */
export const heading = (title, about, ...actions) =>
  h("header", { class: "heading" }, h("h1", {}, title), h("p", { class: "muted" }, about), row(...actions));

/** @param {Child} title @param {Child} aside */
export const cardHeader = (title, aside) => h("header", { class: "row spread" }, h("h2", {}, title), aside);

/** @param {Child[]} children */
export const card = (...children) => h("section", { class: "card" }, ...children);

/** @param {string} title @param {Child[]} children */
export const section = (title, ...children) => h("div", { class: "stack tight" }, h("h3", {}, title), ...children);

/** @param {string} value Text with line breaks of its own. */
export const prose = (value) => h("p", { class: "muted prose" }, value);

/** @param {string} title @param {Child[]} advice */
export const empty = (title, ...advice) => h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, ...advice));

export const loading = () => h("div", { class: "empty loading", role: "status" }, h("p", {}, "Loading…"));

/** @param {string} label @param {HTMLElement} control */
export const field = (label, control) => h("label", { class: "field" }, h("span", {}, label), control);

/** @param {[value: string, label: string][]} choices @param {string | null} [chosen] */
export const select = (choices, chosen) =>
  h("select", {}, ...choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)));

/** Labelled values; empty ones are left out. @param {Record<string, Child>} values */
export function facts(values) {
  const known = Object.entries(values).filter(([, value]) => value || value === 0);
  return h("dl", { class: "facts" }, ...known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/** @param {string[]} columns @param {HTMLElement[]} rows */
export function table(columns, rows) {
  const head = h("thead", {}, h("tr", {}, ...columns.map((name) => h("th", { scope: "col" }, name))));
  return h("div", { class: "scroll" }, h("table", {}, head, h("tbody", {}, ...rows)));
}

/** @param {Child[]} cells */
export const tableRow = (...cells) => h("tr", {}, ...cells.map((cell) => h("td", {}, cell)));

/** A row that opens on a click anywhere; one cell must be an opener(), for the keyboard. @param {() => void} open @param {Child[]} cells */
export const openingRow = (open, ...cells) => h("tr", { class: "opens", onclick: open }, ...cells.map((cell) => h("td", {}, cell)));

/** @param {string} key @param {string} label */
export const opener = (key, label) => h("button", { class: "link mono", "data-key": key, "aria-haspopup": "dialog" }, label);

/** @param {string} message */
export function toast(message) {
  const shown = h("span", {}, message);
  fill(byId("toast"), shown);
  setTimeout(() => shown.remove(), 4000);
}

/** Text with a button that copies it. @param {string} title @param {string} value */
export function copyable(title, value) {
  const block = h("pre", {}, value);
  async function copy() {
    try {
      await navigator.clipboard.writeText(value);
      toast("Copied.");
    } catch {
      getSelection()?.selectAllChildren(block);
      toast("The browser refused to copy. The text is selected.");
    }
  }
  const button = h("button", { class: "small", type: "button", "aria-label": `Copy: ${title}`, onclick: copy }, "Copy");
  return h("div", { class: "stack tight" }, h("div", { class: "row spread" }, h("h3", {}, title), button), block);
}

/** Opens a modal dialog, which is removed once closed. @param {Child} title @param {Child[]} children */
export function dialog(title, ...children) {
  const close = h("button", { class: "small", onclick: () => element.close() }, "Close");
  const header = cardHeader(title, close);
  /** @type {HTMLDialogElement} */
  const element = h("dialog", { class: "card", "aria-label": header.firstChild?.textContent ?? "", onclose: () => element.remove() },
    header, body(...children));
  document.body.append(element);
  element.showModal();
  return element;
}

/**
 * A form that runs one submission at a time and shows why it failed.
 * @param {() => Promise<void>} submit @param {Child[]} children
 */
export function form(submit, ...children) {
  const failure = stack();
  let busy = false;
  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (busy) return;
    busy = true;
    fill(failure);
    await submit().catch((error) => fill(failure, notice("bad", error.message)));
    busy = false;
  }
  return h("form", { class: "stack", onsubmit }, ...children, failure);
}

/** @param {string} escape One escape of a JSON string, or the gateway's spelling of an unseen character. */
function showEscape(escape) {
  if (escape === "\\n") return h("span", { class: "newline" }, escape);
  return escape.startsWith("\\u") ? h("mark", { class: "unseen" }, escape) : escape;
}

/**
 * Arguments as the gateway printed them, never parsed: that would round large numbers.
 * Escaped characters are highlighted, and a line breaks after each \n so that code can be read.
 * @param {string} json
 */
export function argumentsBlock(json) {
  const block = h("pre", { class: "arguments" });
  json.split(/(\\u\{[0-9a-f]+\}|\\u[0-9a-f]{4}|\\["\\n])/i).forEach((part, index) => {
    const shown = index % 2 === 1 ? showEscape(part) : part;
    block.append(typeof shown === "string" ? text(shown) : shown);
  });
  return block;
}

/** Numbered lines of a policy, one of them highlighted. @param {{number: number, text: string}[]} lines @param {number} [chosen] */
export function source(lines, chosen) {
  const block = h("pre", { class: "source", tabindex: 0, role: "group", "aria-label": "Policy" });
  for (const line of lines) {
    block.append(h("span", { class: "line", "data-number": line.number, "aria-current": line.number === chosen && "true" }, line.text.trimEnd()));
  }
  return block;
}
