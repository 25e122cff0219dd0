// @ts-check
// Nothing here moves on its own: new requests join at the end, and one that is settled keeps its place and size until cleared.
import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { clock } from "../format.js";
import { live } from "../page.js";
import { argumentsBlock, badge, body, card, cardHeader, code, empty, facts, field, fine, heading, notice, section, stack } from "../ui.js";

/**
 * @typedef {{id: string, grant: string, upstream: string, tool: string, arguments_text: string, rule: string, reason: string,
 *   created: string, expires: string}} Approval
 */

/** @param {import("../page.js").Page} page */
export function approvals({ signal, canAct, id }) {
  /** @type {Map<string, Request>} */
  const requests = new Map();
  const nothing = card(id
    ? empty("This request is not pending", "It has been decided or has expired.")
    : empty("Nothing is waiting", "A call appears here when a policy or a plugin asks for a person's approval."));
  const inbox = stack(nothing);

  /** @param {Approval[]} pending */
  function draw(pending) {
    const shown = pending.filter((approval) => !id || approval.id === id).sort((a, b) => Date.parse(a.created) - Date.parse(b.created));
    const waiting = new Set(shown.map((approval) => approval.id));
    for (const [key, request] of requests) if (!waiting.has(key)) request.withdraw();
    for (const approval of shown.filter((approval) => !requests.has(approval.id))) {
      const request = new Request(approval, canAct);
      requests.set(approval.id, request);
      inbox.append(request.element);
    }
    nothing.hidden = requests.size > 0;
    clear.disabled = requests.size === shown.length;
    return inbox;
  }

  function clearSettled() {
    for (const [key, request] of requests) {
      if (!request.settled) continue;
      request.element.remove();
      requests.delete(key);
    }
    nothing.hidden = requests.size > 0;
    clear.disabled = true;
  }

  const clear = h("button", { disabled: true, onclick: clearSettled }, "Clear settled");
  const action = id ? h("a", { href: "#/approvals" }, "All approvals") : clear;
  const view = live(signal, 1500, () => get("approvals"), draw);
  return [h("div", { class: "stack inbox" }, heading("Approvals", "An approval covers one call, with exactly these arguments.", action), view.element)];
}

class Request {
  /** @type {"pending" | "sending" | "settled"} */
  #state = "pending";
  #gone = false;
  #id;
  #note = h("input", { maxlength: 500, autocomplete: "off" });
  #failure = stack();
  #controls;

  /** @param {Approval} approval @param {boolean} canAct */
  constructor(approval, canAct) {
    this.#id = approval.id;
    this.#controls = h("div", { tabindex: -1 }, canAct ? this.#buttons() : fine("Waiting for an admin. You are signed in read-only."));
    this.element = h("article", { class: "card", "data-approval": approval.id },
      cardHeader(code(approval.tool), h("span", { class: "fine" }, "Asked ", clock(approval.created))),
      body(
        approval.reason && h("p", {}, approval.reason),
        facts({ Grant: approval.grant, Upstream: approval.upstream, Rule: approval.rule && code(approval.rule), Expires: clock(approval.expires) }),
        section("Arguments", argumentsBlock(approval.arguments_text)),
        this.#controls, this.#failure));
  }

  get settled() {
    return this.#state === "settled";
  }

  /** The gateway no longer lists it. A decision that is on its way has the last word. */
  withdraw() {
    this.#gone = true;
    if (this.#state === "pending") this.#settle("plain", "Decided elsewhere, or expired");
  }

  #buttons() {
    return h("div", { class: "decide" },
      field("Note (the agent reads it on a refusal)", this.#note),
      h("button", { class: "danger", onclick: () => this.#decide("deny") }, "Deny"),
      h("button", { class: "primary", onclick: () => this.#decide("approve") }, "Approve"));
  }

  /** @param {"approve" | "deny"} verb */
  async #decide(verb) {
    if (this.#state !== "pending") return;
    this.#state = "sending";
    try {
      await post(`approvals/${encodeURIComponent(this.#id)}/${verb}`, { note: this.#note.value });
      if (verb === "approve") this.#settle("good", "Approved");
      else this.#settle("bad", "Denied");
    } catch (error) {
      this.#state = "pending";
      fill(this.#failure, notice("bad", /** @type {Error} */ (error).message));
      if (this.#gone) this.withdraw();
    }
  }

  /** @param {import("../ui.js").Tone} tone @param {string} label */
  #settle(tone, label) {
    this.#state = "settled";
    this.element.classList.add("settled");
    const focused = this.#controls.contains(document.activeElement);
    this.#controls.style.height = `${this.#controls.getBoundingClientRect().height}px`;
    this.#controls.className = "outcome";
    fill(this.#controls, h("span", { role: "status" }, badge(tone, label)));
    if (focused) this.#controls.focus({ preventScroll: true });
  }
}
