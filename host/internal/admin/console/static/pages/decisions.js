// @ts-check
import { get, query } from "../api.js";
import { h } from "../dom.js";
import { clock, fullTime, words } from "../format.js";
import { live, loaded } from "../page.js";
import { argumentsBlock, badge, card, code, dialog, empty, facts, field, fine, heading, notice, opener, openingRow, row, section, select, source, stack, table } from "../ui.js";

/**
 * @typedef {{id: string, time: string, grant: string, upstream: string, tool: string, decision: "allow" | "deny", code: string,
 *   rule: string, reason?: string, would_deny?: string, rule_at?: string, approval_id?: string, argument_names?: string[]}} Decision
 * @typedef {{state: string, file?: string, line?: number, lines?: {number: number, text: string}[]}} Excerpt
 * @typedef {{decision: Decision, arguments_text?: string, outcome?: {status: string, reason?: string, latency_ms?: number}, policy?: Excerpt}} Detail
 */

const pageSize = 50;

/** @param {import("../page.js").Page} page */
export function decisions({ signal, parameters }) {
  /** @param {string} name */
  const exact = (name) => h("input", { type: "search", value: parameters.get(name) ?? "", placeholder: "Any", autocapitalize: "off", spellcheck: "false" });
  const [grant, tool] = [exact("grant"), exact("tool")];
  const decision = select([["", "All"], ["allow", "Allowed"], ["deny", "Denied"]], parameters.get("decision"));
  const filters = () => ({ decision: decision.value, grant: grant.value.trim(), tool: tool.value.trim() });
  const before = parameters.get("before") ?? undefined;

  const feed = new Feed();
  const view = live(signal, 1500, () => feed.read(query({ ...filters(), before })), (records) => list(records, filters(), before));
  function oninput() {
    history.replaceState(null, "", `#/decisions?${query({ ...filters(), before })}`);
    view.refresh();
  }
  const pause = h("button", {}, "Pause");
  pause.addEventListener("click", () => {
    feed.paused = !feed.paused;
    pause.textContent = feed.paused ? "Resume" : "Pause";
    view.refresh();
  });
  return [
    heading("Decisions", before ? "Earlier calls. Open one to see the rule that decided it." : "Every call as it is judged. Open one to see the rule that decided it.", !before && pause),
    h("div", { class: "filters", role: "search", oninput }, field("Decision", decision), field("Grant", grant), field("Tool", tool)),
    view.element,
  ];
}

/** The newest page of a selection. Once it has records, it asks only for newer ones. */
class Feed {
  paused = false;
  /** @type {string | null} */
  #selection = null;
  /** @type {Decision[]} */
  #records = [];

  /** @param {string} selection A query string. */
  async read(selection) {
    const same = selection === this.#selection;
    if (!same || !(this.paused || new URLSearchParams(selection).has("before"))) {
      const known = same ? this.#records : [];
      const newer = await get(`decisions?${query({ limit: String(pageSize), after: known[0]?.id })}&${selection}`);
      this.#records = [...newer, ...known].slice(0, pageSize);
      this.#selection = selection;
    }
    return { selection, records: this.#records };
  }
}

/** @param {{records: Decision[]}} feed @param {Record<string, string>} filters @param {string} [before] */
function list({ records }, filters, before) {
  const paging = h("div", { class: "row spread" },
    h("span", {}, before && h("a", { href: `#/decisions?${query(filters)}` }, "← Newest")),
    records.length === pageSize && h("a", { href: `#/decisions?${query({ ...filters, before: records.at(-1)?.id })}`, "data-key": "older" }, "Older →"));
  if (records.length > 0) return stack(card(table(["Time", "Decision", "Tool", "Grant", "Why"], records.map(line))), paging);
  return stack(card(before || query(filters)
    ? empty("No decisions match", "Grants and tools are matched by their whole name.")
    : empty("No decisions yet", "Calls appear here as agents make them.")), paging);
}

/** @param {Decision} record */
function verdict({ decision, code, would_deny }) {
  if (code === "approval_pending") return badge("warn", "Held");
  if (decision === "deny") return badge("bad", "Denied");
  return would_deny ? badge("warn", "Would deny") : badge("good", "Allowed");
}

/** @param {Decision} record */
function line(record) {
  const open = () => dialog(code(record.tool), loaded(() => get(`decisions/${encodeURIComponent(record.id)}`), detail));
  const why = record.would_deny || (record.decision === "deny" && record.code);
  return openingRow(open, h("span", { class: "muted" }, clock(record.time)), verdict(record), opener(record.id, record.tool), record.grant,
    h("span", { class: "muted" }, why ? words(why) : record.approval_id ? "Approved by a person" : "Passed every check"));
}

/** @param {Detail} detail */
function detail({ decision, arguments_text, outcome, policy }) {
  const why = decision.would_deny || decision.code;
  return stack(
    row(verdict(decision), why && code(why)),
    decision.reason && h("p", {}, decision.reason),
    facts({
      Time: fullTime(decision.time),
      Grant: decision.grant,
      Upstream: decision.upstream,
      Outcome: outcome && words(outcome.status) + (outcome.latency_ms ? `, ${outcome.latency_ms.toFixed(1)} ms` : ""),
      Approval: decision.approval_id && code(decision.approval_id),
      ID: code(decision.id),
    }),
    outcome?.reason && notice("warn", outcome.reason),
    section("Rule", decision.rule
      ? row(code(decision.rule), decision.rule_at && fine(decision.rule_at))
      : fine(decision.decision === "allow" ? "No rule refused this call." : "The record names no rule."), excerpt(policy)),
    section("Arguments", arguments_text ? argumentsBlock(arguments_text) : argumentNames(decision.argument_names ?? [])));
}

/** @param {Excerpt} [policy] */
function excerpt(policy) {
  if (policy?.state === "changed") return notice("warn", "The policy has changed since this decision, so its text is not shown.");
  return policy?.lines?.length ? source(policy.lines, policy.line) : null;
}

/** @param {string[]} names */
const argumentNames = (names) => (names.length ? fine(code(names.join(", ")), " (values are not recorded)") : fine("None recorded."));
