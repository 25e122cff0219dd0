// @ts-check
import { get, post, query } from "../api.js";
import { fill, h } from "../dom.js";
import { fullTime, local, number, words } from "../format.js";
import { live, loaded } from "../page.js";
import { badge, body, card, cardHeader, code, copyable, dialog, empty, facts, field, fine, form, heading, notice, prose, row, section, select, stack, toast } from "../ui.js";

/**
 * @typedef {{counter: string, scope: string, window_s: number, max: number, used: number}} Quota
 * @typedef {{id: string, kind: string, ids: string[], state: string, expires?: string}} Handle
 * @typedef {{name: string, status: string, upstream: string, policy?: string, labels?: Record<string, string>, declared: boolean,
 *   token_file?: string, expires?: string, quotas: Quota[], handles: Handle[], fault?: string}} Grant
 * @typedef {{client: string, config: string, where: string, token_help: string, trust_help: string}} Client
 */

/** @param {import("../page.js").Page} page */
export function grants({ signal, canAct }) {
  /** @param {Grant[]} list */
  const draw = (list) => list.length
    ? stack(...list.map((grant) => grantCard(grant, canAct, () => view.refresh())))
    : card(empty("No grants yet", "An agent needs a grant of its own to connect."));
  /** @type {ReturnType<typeof live>} */
  const view = live(signal, 3000, () => get("grants"), draw);
  const create = canAct && h("button", { class: "primary", onclick: () => openCreate(view.refresh) }, "New grant");
  return [heading("Grants", "Each agent's identity, with what it has used.", create), view.element];
}

/** @param {Grant} grant @param {string} action */
const path = (grant, action) => `grants/${encodeURIComponent(grant.name)}/${action}`;

/** @param {Grant} grant @param {boolean} canAct @param {() => void} changed */
function grantCard(grant, canAct, changed) {
  /** @param {string} label @param {string} style @param {() => void} onclick */
  const button = (label, style, onclick) => h("button", { class: `small ${style}`, "data-key": `${label} ${grant.name}`, onclick }, label);
  const actions = row(
    button("Connect", "", () => openClients(grant)),
    canAct && button("Rotate", "", () => openRotate(grant, changed)),
    canAct && grant.status !== "revoked" && button("Revoke", "danger", () => openRevoke(grant, changed)));
  const title = h("span", { class: "row" }, grant.name, badge(grant.status === "active" ? "good" : "plain", words(grant.status)));
  return card(cardHeader(title, actions), body(
    grant.fault && notice("bad", grant.fault),
    h("div", { class: "columns thirds" },
      about(grant),
      section("Quota", ...(grant.quotas.length ? grant.quotas.map(quota) : [fine("No limits apply.")])),
      section("Live sandboxes", ...(grant.handles.length ? grant.handles.map(handle) : [fine("None.")])))));
}

/** @param {Grant} grant */
function about(grant) {
  return facts({
    Upstream: grant.upstream,
    Policy: grant.policy || "The upstream's",
    Labels: Object.entries(grant.labels ?? {}).map(([name, value]) => `${name}=${value}`).join(", "),
    Expires: grant.expires && fullTime(grant.expires),
    Source: grant.declared && "The configuration file",
    Calls: h("a", { href: `#/decisions?${query({ grant: grant.name })}`, "data-key": `calls ${grant.name}` }, "See decisions"),
  });
}

/** @param {Quota} quota */
function quota({ counter, scope, window_s, max, used }) {
  const window = { 1: "second", 60: "minute", 3600: "hour", 86400: "day" }[window_s] ?? `${number(window_s)} s`;
  return h("div", { class: "quota" },
    h("div", { class: "row spread" }, code(counter),
      h("span", { class: "fine number" }, `${number(used)} of ${number(max)} per ${window}`, scope !== "grant" && ` (${scope})`)),
    h("meter", { value: used, max, high: max * 0.8, optimum: 0, "aria-label": counter }));
}

/** @param {Handle} handle */
function handle({ ids, kind, state, expires }) {
  const about = [kind, state !== "live" && state, expires && `until ${local(expires, { month: "short", day: "numeric", hour: "numeric", minute: "numeric" })}`].filter(Boolean).join(", ");
  return h("div", { title: ids.join(", ") }, h("p", {}, code(ids[0] ?? "")), fine(about));
}

/** @param {Grant} grant */
function openClients(grant) {
  dialog(`Connect ${grant.name}`, loaded(() => get(path(grant, "clients")), (/** @type {Client[]} */ clients) => {
    const choice = select(clients.map(({ client }) => [client, client]));
    const shown = stack();
    function show() {
      const { config, where, token_help, trust_help } = clients[choice.selectedIndex];
      fill(shown, copyable("Configuration", config),
        where && section("Where it goes", prose(where)),
        token_help && section("Token", prose(token_help)),
        trust_help && section("Certificate", prose(trust_help)));
    }
    choice.addEventListener("change", show);
    show();
    return stack(field("Client", choice), shown);
  }));
}

/** @param {Grant & {token: string}} grant */
function openToken(grant) {
  dialog(`Token for ${grant.name}`, notice("warn", "Copy the token now. The console cannot show it again."), copyable("Token", grant.token),
    grant.fault && notice("bad", grant.fault));
}

/** @param {string} label */
const submit = (label) => h("div", { class: "row end" }, h("button", { class: "primary" }, label));

/** @param {Grant} grant @param {() => void} changed */
function openRotate(grant, changed) {
  const opened = dialog(`Rotate ${grant.name}?`, form(async () => {
    const rotated = await post(path(grant, "rotate"));
    opened.close();
    openToken(rotated);
    changed();
  }, h("p", {}, "The grant gets a new token, and the old one stops working at once."), submit("Rotate token")));
}

/** @param {Grant} grant @param {() => void} changed */
function openRevoke(grant, changed) {
  const opened = dialog(`Revoke ${grant.name}?`, form(async () => {
    await post(path(grant, "revoke"));
    opened.close();
    toast(`Revoked ${grant.name}.`);
    changed();
  }, h("p", {}, "Its token stops working at once, and the agent can make no more calls."), submit("Revoke grant")));
}

/** @param {string} typed Such as "team=ml, env=dev". */
function parseLabels(typed) {
  return Object.fromEntries(typed.split(",").filter((pair) => pair.trim()).map((pair) => {
    const [name, ...value] = pair.split("=");
    if (!value.length) throw new Error(`Write the label "${pair.trim()}" as name=value.`);
    return [name.trim(), value.join("=").trim()];
  }));
}

/** @param {() => void} changed */
function openCreate(changed) {
  /** @param {[{name: string}[], string[]]} choices */
  function draw([upstreams, policies]) {
    const name = h("input", { required: true, autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
    const upstream = select(upstreams.map(({ name }) => [name, name]));
    const policy = select([["", "The upstream's"], ...policies.map((name) => /** @type {[string, string]} */ ([name, name]))]);
    const labels = h("input", { placeholder: "team=ml, env=dev", autocapitalize: "off" });
    const expires = h("input", { type: "datetime-local" });
    return form(async () => {
      const created = await post("grants", {
        name: name.value.trim(),
        upstream: upstream.value,
        policy: policy.value || undefined,
        labels: parseLabels(labels.value),
        expires: expires.value ? new Date(expires.value).toISOString() : undefined,
      });
      opened.close();
      openToken(created);
      changed();
    }, field("Name", name), field("Upstream", upstream), field("Policy", policy),
    field("Labels (optional)", labels), field("Expires (optional)", expires), submit("Create grant"));
  }
  const opened = dialog("New grant", loaded(() => Promise.all([get("upstreams"), get("policies")]), draw));
}
