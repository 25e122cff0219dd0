// @ts-check
import { get, query } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { fullTime, number, plural, relative } from "../format.js";
import { live } from "../page.js";
import { badge, body, card, cardHeader, code, empty, facts, heading, notice, row, select, stack, table, tableRow } from "../ui.js";
import { health } from "./upstreams.js";

/**
 * @typedef {object} Overview
 * @property {string} range
 * @property {number} allowed
 * @property {number} denied
 * @property {number} held
 * @property {import("../chart.js").Bucket[]} buckets
 * @property {boolean} partial
 * @property {number} pending
 * @property {{name: string, connections: number, fault?: string}[]} upstreams
 * @property {string[]} report_mode
 * @property {string} version
 * @property {string} url
 * @property {string} started
 * @property {string} [unready]
 * @property {string} [certificate_expires]
 * @property {{time: string, error?: string, needs_restart?: string[]}} [reload]
 */

/** @param {import("../page.js").Page} page */
export function overview({ signal, parameters }) {
  const range = select(
    [["15m", "Last 15 minutes"], ["1h", "Last hour"], ["6h", "Last 6 hours"], ["24h", "Last 24 hours"], ["7d", "Last 7 days"]],
    parameters.get("range") ?? "1h");
  const view = live(signal, 3000, () => get(`overview?${query({ range: range.value })}`), draw);
  range.ariaLabel = "Time range";
  range.addEventListener("change", () => {
    history.replaceState(null, "", `#/overview?range=${range.value}`);
    view.refresh();
  });
  return [heading("Overview", "Your agents' calls and the gateway's health.", range), view.element];
}

/** @param {Overview} data */
const draw = (data) =>
  stack(...warnings(data), stats(data), calls(data), h("div", { class: "columns even" }, upstreamHealth(data), gateway(data)));

/** @param {Overview} data */
function warnings({ unready, reload, report_mode }) {
  return [
    unready && notice("bad", `Calls are being refused: ${unready}`),
    reload?.error && notice("bad", `The last reload failed, so the configuration before it is still in force.\n${reload.error}`),
    !!reload?.needs_restart?.length && notice("warn", `Restart the gateway to apply: ${reload.needs_restart.join(", ")}.`),
    report_mode.length > 0 && notice("warn", `In report mode, letting through what it would deny: ${report_mode.join(", ")}.`),
  ];
}

/** @param {Overview} data */
function stats({ allowed, denied, pending, upstreams }) {
  /** @param {string} label @param {string} value @param {string} href */
  const stat = (label, value, href) =>
    h("a", { class: "card stat", href, "data-key": href }, h("span", { class: "muted" }, label), h("strong", { class: "number" }, value));
  return h("div", { class: "stats" },
    stat("Allowed", number(allowed), "#/decisions?decision=allow"),
    stat("Denied", number(denied), "#/decisions?decision=deny"),
    stat("Awaiting approval", number(pending), "#/approvals"),
    stat("Upstream faults", number(upstreams.filter(({ fault }) => fault).length), "#/upstreams"));
}

/** @param {Overview} data */
function calls({ allowed, denied, held, buckets, range, partial }) {
  const legend = row(partial && badge("plain", "Still counting"),
    h("span", { class: "fine key allowed" }, "Allowed"), h("span", { class: "fine key denied" }, "Denied"),
    h("span", { class: "fine key held" }, "Held for approval"));
  const summary = `Calls over time: ${number(allowed)} allowed, ${number(denied)} denied and ${number(held)} held for approval`;
  return card(cardHeader("Tool calls", legend), allowed + denied + held > 0
    ? h("div", { class: "plot" }, chart(buckets, range === "7d", summary))
    : empty("No calls in this period", "Connect an agent, or make a call with ", code("toolgate call"), "."));
}

/** @param {Overview} data */
function upstreamHealth({ upstreams }) {
  const rows = upstreams.map((upstream) => tableRow(
    h("a", { href: `#/upstreams?${query({ name: upstream.name })}`, "data-key": upstream.name }, upstream.name),
    health(upstream),
    upstream.fault ?? plural(upstream.connections, "connection")));
  return card(cardHeader("Upstreams", null), table(["Name", "Health", "Detail"], rows));
}

/** @param {Overview} data */
function gateway({ url, version, started, certificate_expires: expires, reload, unready }) {
  return card(cardHeader("Gateway", unready ? badge("bad", "Not ready") : badge("good", "Serving")), body(facts({
    Address: code(url),
    Certificate: expires ? certificate(expires) : "None",
    "Last reload": reload ? row(fullTime(reload.time), reload.error ? badge("bad", "Failed") : badge("good", "Applied")) : "None since the start",
    Started: fullTime(started),
    Version: version,
  })));
}

/** @param {string} expires */
function certificate(expires) {
  const lapsed = Date.parse(expires) < Date.now();
  return h("span", { title: fullTime(expires) }, lapsed ? badge("bad", `Expired ${relative(expires)}`) : `Expires ${relative(expires)}`);
}
