// @ts-check
import { get, query } from "../api.js";
import { fill, h } from "../dom.js";
import { plural, words } from "../format.js";
import { loaded } from "../page.js";
import { badge, body, card, cardHeader, code, copyable, dialog, empty, facts, field, fine, heading, notice, opener, openingRow, prose, row, section, select, source, stack, table } from "../ui.js";

/**
 * @typedef {{name: string, description: string, category: string, risk: string, reason: string, unsure: boolean, advice: string,
 *   recommended_rule: string, verdict: string, rule: string, line: number}} Tool
 * @typedef {{name: string, kind: string, isolation: string, policy: string, connections: number, fault?: string, policy_text: string,
 *   policy_fault?: string, report_mode: boolean, recommended_policy: string, tools_fault?: string, tools: Tool[]}} Upstream
 */

/** @type {Record<string, import("../ui.js").Tone>} */
const tones = { critical: "bad", high: "warn", allow: "good", require_approval: "warn", deny: "bad" };

/** @param {string} value A risk or a verdict. */
const rating = (value) => badge(tones[value] ?? "plain", words(value));

/** @param {{connections: number, fault?: string}} upstream */
export function health({ connections, fault }) {
  if (fault) return badge("bad", "Failing");
  return connections > 0 ? badge("good", "Connected") : badge("plain", "Idle");
}

/** @param {import("../page.js").Page} page */
export function upstreams({ parameters }) {
  /** @param {{name: string}[]} list */
  function draw(list) {
    if (!list.length) return card(empty("No upstreams", "Add one to ", code("gateway.toml"), "."));
    const choice = select(list.map(({ name }) => [name, name]), parameters.get("name"));
    const shown = stack();
    const show = () => fill(shown, loaded(() => get(`upstreams/${encodeURIComponent(choice.value)}`), detail));
    choice.addEventListener("change", () => {
      history.replaceState(null, "", `#/upstreams?${query({ name: choice.value })}`);
      show();
    });
    show();
    return stack(list.length > 1 && row(field("Upstream", choice)), shown);
  }
  return [heading("Upstreams", "Each server's tools, their risk, and what the policy does with them."), loaded(() => get("upstreams"), draw)];
}

/** @param {Upstream} upstream */
function detail(upstream) {
  const lines = upstream.policy_fault ? [] : upstream.policy_text.trimEnd().split("\n").map((text, index) => ({ number: index + 1, text }));
  const about = `${words(upstream.kind)} · isolation: ${upstream.isolation} · ${plural(upstream.tools.length, "tool")}`;
  const recommended = upstream.recommended_policy &&
    h("button", { class: "small", onclick: () => dialog("Recommended policy", copyable("policy.json", upstream.recommended_policy)) }, "Recommended policy");
  return stack(
    upstream.fault && notice("bad", upstream.fault),
    upstream.report_mode && notice("warn", "This policy is in report mode: it lets through most of what it would deny."),
    card(cardHeader(h("span", { class: "row" }, upstream.name, health(upstream)), fine(about)), tools(upstream, lines)),
    card(cardHeader("Policy", recommended), upstream.policy
      ? body(fine(code(upstream.policy)), upstream.policy_fault ? notice("bad", upstream.policy_fault) : source(lines))
      : empty("No policy", "Every call is denied, unless its grant has a policy of its own.")));
}

/** @param {Upstream} upstream @param {{number: number, text: string}[]} lines */
function tools({ tools, tools_fault }, lines) {
  if (tools_fault) return empty("The tools could not be listed", tools_fault);
  if (!tools.length) return empty("No tools", "The server lists none.");
  return table(["Tool", "Category", "Risk", "Verdict", "Reason for the rating"], tools.map((tool) =>
    openingRow(() => openTool(tool, lines), opener(tool.name, tool.name), tool.category, rating(tool.risk), rating(tool.verdict),
      h("span", { class: "muted" }, tool.reason))));
}

/** @param {Tool} tool @param {{number: number, text: string}[]} lines */
function openTool(tool, lines) {
  dialog(code(tool.name),
    facts({ Category: tool.category, Risk: row(rating(tool.risk), tool.unsure && fine("Unsure: check it yourself.")), Reason: tool.reason, Advice: tool.advice }),
    section("Current rule", row(rating(tool.verdict), code(tool.rule)),
      tool.line > 0 && lines.length > 0 && source(lines.slice(Math.max(0, tool.line - 3), tool.line + 7), tool.line)),
    copyable("Recommended rule", tool.recommended_rule),
    tool.description && section("The server's description", prose(tool.description)),
    h("a", { href: `#/playground?${query({ tool: tool.name })}` }, "Try it in the playground"));
}
