// Takes the official SDK's client through OAuth, a refresh and a revocation, and
// prints what it saw as JSON. This script plays the person at the consent page.
// Usage: TOOLGATE_TOKEN=… node oauth-client.js v1|v2 URL COMMAND-THAT-REVOKES…
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";

const [major, url, revoke, ...revokeArguments] = process.argv.slice(2);
const modules = {
  v1: ["index", "streamableHttp", "auth"].map((name) => `@modelcontextprotocol/sdk/client/${name}.js`),
  v2: ["@modelcontextprotocol/client"],
}[major];
const sdk = Object.assign({}, ...(await Promise.all(modules.map((name) => import(name)))));

const saved = {};
const redirectUrl = "http://127.0.0.1:49152/callback"; // never visited
const authProvider = {
  redirectUrl,
  clientMetadata: { client_name: "SDK <b>peer</b>", redirect_uris: [redirectUrl], grant_types: ["authorization_code", "refresh_token"] },
  state: () => "the state",
  clientInformation: () => saved.client,
  saveClientInformation: (client) => void (saved.client = client),
  tokens: () => saved.tokens,
  saveTokens: (tokens) => void (saved.tokens = tokens),
  codeVerifier: () => saved.verifier,
  saveCodeVerifier: (verifier) => void (saved.verifier = verifier),
  discoveryState: () => saved.discovery,
  saveDiscoveryState: (discovery) => void (saved.discovery = discovery),
  redirectToAuthorization: (location) => void (saved.location = location),
  invalidateCredentials: (scope) => void delete saved[scope],
};

const seen = { exchanges: [] };
async function watchedFetch(target, init) {
  const response = await fetch(target, init);
  if (String(target).endsWith("/oauth/token")) {
    const outcome = (await response.clone().json()).error ?? "ok";
    seen.exchanges.push(`${new URLSearchParams(init.body).get("grant_type")}:${outcome}`);
  }
  // Without the event stream, only the calls below can cause a refresh.
  if (response.ok && response.headers.get("content-type")?.includes("event-stream") && init?.method === "GET") {
    await response.body.cancel();
    return new Response(null, { status: 405 });
  }
  return response;
}

async function consent() {
  seen.page = await (await fetch(saved.location)).text();
  const [, action] = seen.page.match(/<form method="post" action="([^"]+)"/);
  const [, request] = seen.page.match(/name="request" value="([^"]+)"/);
  const body = new URLSearchParams({ request, token: process.env.TOOLGATE_TOKEN, decision: "allow" });
  return fetch(new URL(action, saved.location), { method: "POST", body, redirect: "manual" });
}

const newTransport = () => new sdk.StreamableHTTPClientTransport(new URL(url), { authProvider, fetch: watchedFetch });
const newClient = () => new sdk.Client({ name: "toolgate-peer", version: "1" });
const outcome = (work) => work.then(() => "ok", (error) => (error instanceof sdk.UnauthorizedError ? "unauthorized" : String(error)));

const first = newTransport();
seen.before = await outcome(newClient().connect(first));
seen.resource = saved.location.searchParams.get("resource");
const answer = new URL((await consent()).headers.get("location")).searchParams;
await first.finishAuth(major === "v1" ? answer.get("code") : answer);

const client = newClient();
await client.connect(newTransport());
const call = () => outcome(client.callTool({ name: "run", arguments: {} }));
seen.authorized = await call();

const { refresh_token: firstRefreshToken, expires_in: lifetime } = saved.tokens;
await sleep(lifetime * 1000);
seen.refreshed = await call();
seen.rotated = saved.tokens.refresh_token !== firstRefreshToken;

execFileSync(revoke, revokeArguments);
await sleep(1000); // the time that a revocation may take
seen.revoked = await call();
seen.consentAfterwards = (await consent()).status;
await client.close();
console.log(JSON.stringify(seen));
