// @ts-check
// Signing in, the navigation and the routes.
import { ApiError, get, post, request } from "./api.js";
import { byId, fill, h, svg } from "./dom.js";
import { repeat } from "./page.js";
import { approvals } from "./pages/approvals.js";
import { decisions } from "./pages/decisions.js";
import { grants } from "./pages/grants.js";
import { overview } from "./pages/overview.js";
import { playground } from "./pages/playground.js";
import { upstreams } from "./pages/upstreams.js";
import { body, code, fine, notice, toast } from "./ui.js";

/** @typedef {{who: string, role: "admin" | "read-only"}} Session */

const routes = [
  { name: "overview", title: "Overview", draw: overview, icon: "M5 20v-8M12 20V4M19 20V9" },
  { name: "decisions", title: "Decisions", draw: decisions, icon: "M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5" },
  { name: "approvals", title: "Approvals", draw: approvals, icon: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5" },
  { name: "grants", title: "Grants", draw: grants, icon: "M11 13l9-9M17 7l3 3M12 16a4 4 0 1 1-8 0 4 4 0 0 1 8 0" },
  { name: "upstreams", title: "Upstreams", draw: upstreams, icon: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.1M8 17h.1" },
  { name: "playground", title: "Playground", draw: playground, icon: "M7 4l12 8-12 8z" },
];

const main = byId("main");
/** @type {Session | null} */
let session = null;
let signedIn = new AbortController();
let onPage = new AbortController();

function leavePage() {
  onPage.abort();
  onPage = new AbortController();
  document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
}

function showPage() {
  leavePage();
  const [path, search] = location.hash.split("?");
  const [, name, id = ""] = path.split("/");
  const route = routes.find((route) => route.name === name) ?? routes[0];
  for (const link of byId("nav").querySelectorAll("a")) link.ariaCurrent = link.hash === `#/${route.name}` ? "page" : null;
  document.title = `${route.title} · toolgate`;
  fill(main, ...route.draw({ signal: onPage.signal, canAct: session?.role === "admin", id, parameters: new URLSearchParams(search) }));
}

/** @param {Session} current */
function showConsole(current) {
  session = current;
  signedIn.abort();
  signedIn = new AbortController();
  const pending = h("span", { class: "count" });
  fill(byId("nav"), ...routes.map(({ name, title, icon }) =>
    h("a", { href: `#/${name}` },
      svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: icon })),
      title, name === "approvals" && pending)));
  fill(byId("account"),
    h("div", {}, h("p", {}, current.who), fine(current.role === "admin" ? "Admin" : "Read-only")),
    h("button", { class: "small", onclick: signOut }, "Sign out"));
  byId("sidebar").hidden = false;
  repeat(signedIn.signal, 3000, () => get("approvals/count").then((count) => fill(pending, count.pending || ""), () => fill(pending, "?")));
  showPage();
}

/** @param {string} [problem] */
function showSignedOut(problem) {
  session = null;
  signedIn.abort();
  leavePage();
  byId("sidebar").hidden = true;
  document.title = "Signed out · toolgate";
  fill(main, h("section", { class: "card signed-out" }, body(
    h("img", { src: "icon.svg", alt: "", width: 36, height: 36 }),
    h("h1", {}, "Sign in to toolgate"),
    problem && notice("warn", problem),
    h("p", { class: "muted" }, "Run this where the gateway runs, and open the link that it prints."),
    h("pre", {}, "toolgate console"),
    fine("A link works once, within 5 minutes. Add ", code("--read-only"), " for a link that can change nothing."))));
}

function signOut() {
  request("DELETE", "session").then(() => showSignedOut(), (error) => toast(error.message));
}

/** Uses the link's secret if there is one, or else the cookie. */
async function signIn() {
  const secret = new URLSearchParams(location.hash.slice(1)).get("signin");
  if (secret) history.replaceState(null, "", "#/overview");
  try {
    showConsole(await (secret ? post("session", { secret }) : get("session")));
  } catch (error) {
    const refused = error instanceof ApiError && error.status === 401;
    if (refused) showSignedOut(secret ? "This link has been used or has expired." : undefined);
    else showSignedOut(/** @type {Error} */ (error).message);
  }
}

addEventListener("signedout", () => session && showSignedOut("Your session has ended."));
addEventListener("hashchange", () => {
  if (!session || location.hash.startsWith("#signin=")) return void signIn();
  showPage();
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
});
// The fragment holds the route, so the skip link must not change it.
byId("skip").addEventListener("click", (event) => {
  event.preventDefault();
  main.focus();
});
signIn();
