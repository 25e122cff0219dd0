// @ts-check
// Requests to the admin API, which docs/admin-api.md describes.

// Half of the session's secret. Unlike the cookie, it is not shared with the host's other ports.
const proofKey = "toolgate-proof";

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer. @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * A 401 also raises "signedout" on the window.
 * @param {"GET" | "POST" | "DELETE"} method @param {string} path @param {object} [body]
 * @returns {Promise<any>}
 */
export async function request(method, path, body) {
  const response = await fetch(`api/v1/${path}`, {
    method,
    headers: { "Content-Type": "application/json", "X-Toolgate-Console": localStorage.getItem(proofKey) ?? "none" },
    body: body && JSON.stringify(body),
    signal: AbortSignal.timeout(60_000),
  }).catch(() => {
    throw new ApiError(0, "The gateway does not answer.");
  });
  if (response.ok) {
    const answer = await response.json();
    if (path === "session" && answer.proof) localStorage.setItem(proofKey, answer.proof);
    return answer;
  }
  if (response.status === 401) dispatchEvent(new Event("signedout"));
  const failure = await response.json().catch(() => ({}));
  throw new ApiError(response.status, failure.error ?? `The gateway answered with status ${response.status}.`);
}

/** @param {string} path */
export const get = (path) => request("GET", path);

/** @param {string} path @param {object} body */
export const post = (path, body = {}) => request("POST", path, body);

/** A query string of the values that are set. @param {Record<string, string | undefined>} values */
export function query(values) {
  const parameters = new URLSearchParams();
  for (const [name, value] of Object.entries(values)) if (value) parameters.set(name, value);
  return parameters.toString();
}
