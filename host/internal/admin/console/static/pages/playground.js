// @ts-check
import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { words } from "../format.js";
import { loaded } from "../page.js";
import { badge, body, card, cardHeader, empty, field, fine, form, heading, select } from "../ui.js";

/** @typedef {{name: string, outcome: string, code?: string, rule?: string, rule_at?: string, reason?: string}} Step */

/** @type {Record<string, [import("../ui.js").Tone, string]>} */
const outcomes = {
  allow: ["good", "Would be allowed"],
  pass: ["good", "Passes"],
  deny: ["bad", "Denied"],
  would_deny: ["warn", "Reported only"],
  ask: ["warn", "Needs approval"],
  not_reached: ["plain", "Not reached"],
};

/** @type {Record<string, string>} */
const checks = {
  policy: "The tool's action and argument rules",
  definition: "The pinned definition and the schema",
  handles: "Who owns the sandbox, and how many are alive",
  limits: "Rate limits, against the live counters",
  plugins: "WebAssembly rules",
  approval: "Whether a person must agree",
};

/** @param {import("../page.js").Page} page */
export function playground({ parameters }) {
  /** @param {{name: string, status: string}[]} grants */
  function draw(grants) {
    const names = grants.filter(({ status }) => status === "active").map(({ name }) => name);
    return names.length ? bench(names, parameters.get("tool") ?? "") : card(empty("No active grants", "A call is judged as one grant's, so create a grant first."));
  }
  return [heading("Playground", "See what a call would get. Nothing is forwarded or recorded, and no quota is used."), loaded(() => get("grants"), draw)];
}

/** @param {string[]} grants @param {string} toolName */
function bench(grants, toolName) {
  const verbatim = { class: "mono", autocapitalize: "off", spellcheck: "false" };
  const grant = select(grants.map((name) => [name, name]));
  const tool = h("input", { ...verbatim, required: true, value: toolName });
  const typed = h("textarea", { ...verbatim, rows: 9, placeholder: "{}" });
  const result = h("section", { class: "card", "aria-live": "polite" });
  const clear = () => fill(result, cardHeader("Result", null), empty("Nothing judged yet", "Describe a call to see each check that it would go through."));
  async function judge() {
    clear();
    // The arguments go as the typed text, so that large numbers arrive whole.
    /** @type {{verdict: string, steps: Step[]}} */
    const { verdict, steps } = await post("playground", { grant: grant.value, tool: tool.value.trim(), arguments: typed.value.trim() || "{}" });
    fill(result, cardHeader("Result", outcome(verdict)), h("ol", { class: "steps" }, ...steps.map(step)));
    result.scrollIntoView({ block: "nearest" });
  }
  clear();
  return h("div", { class: "columns" },
    card(cardHeader("Call", null), body(form(judge, field("Grant", grant), field("Tool", tool), field("Arguments (JSON)", typed),
      h("div", { class: "row end" }, h("button", { class: "primary" }, "Judge call"))))),
    result);
}

/** @param {string} name */
const outcome = (name) => badge(...(outcomes[name] ?? ["plain", words(name)]));

/** @param {Step} step */
function step({ name, outcome: got, code: why, rule, rule_at, reason }) {
  return h("li", {},
    h("div", {},
      h("h3", {}, words(name)),
      reason ? h("p", {}, reason) : fine(checks[name]),
      (why || rule) && fine([why, rule, rule_at].filter(Boolean).join(" · "))),
    outcome(got));
}
