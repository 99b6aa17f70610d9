// The admin API, as /api/openapi.json describes it.

/**
 * @typedef {{name: string, start_us: number, duration_us: number, note: ?string, fault: boolean, call: ?string}} Part
 * @typedef {{kind: string, hash?: string, target?: string}} FileState
 * @typedef {{path: string, before: FileState, after?: FileState, unconfirmed?: boolean, not_kept?: string}} FileChange
 * @typedef {{name: string, authenticated: boolean}} Person
 * @typedef {{id: string, started_at: string, run: string, step: number, principal: string, client: ?string,
 *   tool: string, state: string, code: ?string, arguments: unknown, duration_us?: number, stage?: string,
 *   message?: string, rule?: string, effect?: string, sandbox?: string, fallback_for?: string, replay_of?: string,
 *   artifact?: string, resolution?: {by: string, note?: string}, trace_id: string, timeline: Part[],
 *   files?: FileChange[], files_omitted?: string, undoes?: string, approval?: {id: string, approved_by?: Person[]},
 *   gist?: ?string, decision?: string, reason?: string, concerns?: string[]}} Call
 * @typedef {{id: string, started_at: string, principal: string, tool: string, effect: string, gist: ?string,
 *   awaits: string, approval: ?string}} OngoingCall
 * @typedef {{turn: number, call?: number, tokens: number, why: string}} Cut
 * @typedef {{turn: number, agent: string, principal: string, model: string, started_at: string, duration_us: number,
 *   said: ?string, calls: string[], truncated: boolean, usage: {input_tokens: number, output_tokens: number},
 *   context: {window: number, tokens: Record<string, number>, replaced: Cut[], dropped: Cut[]}}} Turn
 * @typedef {{calls: Call[], next: ?string, turns: Turn[], ongoing: OngoingCall[]}} Page
 * @typedef {{name: string, state: string, detail: ?string, breaker: string, queued: number,
 *   canary: ?boolean, unanswered_for: ?number}} Namespace
 * @typedef {{version: string, approvals: number, uncertain: number, drift: number, ledger_outage: ?string,
 *   reload_failure: ?string, is_gateway: boolean, namespaces: Namespace[]}} Status
 * @typedef {{principal: ?string, role: string, teams?: string[]}} Me
 */

const KEY = `toolgate-csrf ${location.pathname}`;
const TIMEOUT_MS = 30_000;

export class Refused extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

/**
 * The session is a cookie, which the host's other ports get too. This token goes with it, and is kept where only this
 * origin's tabs can read it.
 */
export const csrfToken = {
  get: () => localStorage.getItem(KEY),
  /** @param {string} token */
  set: (token) => localStorage.setItem(KEY, token),
  forget: () => localStorage.removeItem(KEY),
  /** @param {() => void} listener Called when another tab has signed in or out. */
  watch: (listener) => addEventListener("storage", (event) => event.key === KEY && listener()),
};

/**
 * Whoever approves 9007199254740993 must be shown those digits.
 * @type {(key: string, value: unknown, context?: {source?: string}) => unknown}
 */
const keepDigits = (_, value, context) =>
  typeof value === "number" && context?.source && context.source !== String(value)
    ? Reflect.get(JSON, "rawJSON")(context.source)
    : value;

/**
 * @param {string} url
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
async function send(url, options) {
  let response, text;
  try {
    response = await fetch(url, { ...options, signal: AbortSignal.timeout(TIMEOUT_MS) });
    text = await response.text();
  } catch {
    throw new Refused(0, "The gateway does not answer");
  }
  // A proxy's own error is a page.
  if (!response.headers.get("content-type")?.startsWith("application/json")) {
    throw new Refused(response.status, `Something else answered for the gateway, with status ${response.status}`);
  }
  const answer = JSON.parse(text, keepDigits);
  if (!response.ok) throw new Refused(response.status, answer.error);
  return answer;
}

/**
 * @param {string} path
 * @param {{body?: object, token?: ?string, method?: string}} options With a `body`, it is a POST by default.
 * @returns {Promise<any>}
 */
export async function request(path, { body, token = csrfToken.get(), method = body ? "POST" : "GET" } = {}) {
  const headers = { "x-csrf-token": token ?? "" };
  try {
    return await send(`api/${path}`, body ? { method, headers, body: JSON.stringify(body) } : { method, headers });
  } catch (error) {
    const hasEnded = error instanceof Refused && error.status === 401 && token === csrfToken.get();
    if (hasEnded) dispatchEvent(new Event("signedout"));
    throw error;
  }
}

/** @param {string} credential An operator's, or the ticket of a link. */
export async function openSession(credential) {
  const session = await send("signin", { method: "POST", headers: { authorization: `Bearer ${credential}` } });
  csrfToken.set(session.csrf_token);
}

/**
 * Like a plain request, but what is not there is null.
 * @param {string} path
 */
export async function requestIfAny(path) {
  try {
    return await request(path);
  } catch (error) {
    if (error instanceof Refused && error.status === 404) return null;
    throw error;
  }
}
