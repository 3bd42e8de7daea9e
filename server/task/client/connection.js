// HTTP requests that are retried until the server responds, and the connection status.

/**
 * @typedef {object} AttemptOutcome With neither `json` nor `refusal`, the request is retried.
 * @property {unknown} [json]
 * @property {Refusal} [refusal]
 * @property {number} [retryAfterMs]
 * @property {boolean} [timedOut]
 */

const INITIAL_TIMEOUT_MS = 8000;
const MAX_TIMEOUT_MS = 120_000;
const INITIAL_BACKOFF_MS = 250;
const MAX_BACKOFF_MS = 5000;
export const STALL_THRESHOLD_MS = 2500;

/** An API error that a retry would not change. Branch on `code`. */
export class Refusal extends Error {
  /** @param {{status: number, code: string, detail?: string}} problem */
  constructor({ status, code, detail }) {
    super(detail);
    this.name = "Refusal";
    this.status = status;
    this.code = code;
  }
}

/** `server` defaults to the server of this module. */
export function getApiUrl(server = new URL("..", import.meta.url).href) {
  return `${server.replace(/\/$/, "")}/api/v1`;
}

/** @type {Set<object>} */
const stalledOperations = new Set();
/** @type {Set<(isConnected: boolean) => void>} */
const connectionListeners = new Set();
const isConnected = () => stalledOperations.size === 0;

/**
 * Calls `listener` now and on each change. Returns a function that unsubscribes it.
 * @param {(isConnected: boolean) => void} listener
 */
export function watchConnection(listener) {
  connectionListeners.add(listener);
  listener(isConnected());
  return () => connectionListeners.delete(listener);
}

/**
 * @param {object} operation Identifies a request or an image load.
 * @param {boolean} isStalled
 */
export function setStalled(operation, isStalled) {
  const wasConnected = isConnected();
  if (isStalled) stalledOperations.add(operation);
  else stalledOperations.delete(operation);
  if (isConnected() === wasConnected) return;
  for (const listener of connectionListeners) listener(!wasConnected);
}

/**
 * Returns the response's JSON, or null for 204. Throws a Refusal; any other failure is retried.
 * @template [T=unknown]
 * @param {string} method
 * @param {string} url
 * @param {{body?: object, token?: string}} options
 * @returns {Promise<T>}
 */
export async function sendRequest(method, url, { body, token } = {}) {
  /** @type {Record<string, string>} */
  const headers = {};
  if (body) headers["Content-Type"] = "application/json";
  if (token) headers.Authorization = `Bearer ${token}`;
  /** @type {RequestInit} */
  const request = { method, headers, body: JSON.stringify(body), referrerPolicy: "no-referrer" };
  const stallTimer = setTimeout(() => setStalled(request, true), STALL_THRESHOLD_MS);
  let timeoutMs = INITIAL_TIMEOUT_MS;
  try {
    for (let retryCount = 0; ; retryCount++) {
      const outcome = await attemptRequest(url, request, timeoutMs);
      if (outcome.refusal) throw outcome.refusal;
      if ("json" in outcome) return /** @type {T} */ (outcome.json);
      // A single transient failure does not show the offline notice.
      if (retryCount > 0) setStalled(request, true);
      // A large response on a slow connection needs a longer timeout.
      if (outcome.timedOut) timeoutMs = Math.min(2 * timeoutMs, MAX_TIMEOUT_MS);
      await waitForRetry(retryCount, outcome.retryAfterMs);
    }
  } finally {
    clearTimeout(stallTimer);
    setStalled(request, false);
  }
}

/**
 * @param {string} url
 * @param {RequestInit} request
 * @param {number} timeoutMs
 * @returns {Promise<AttemptOutcome>}
 */
async function attemptRequest(url, request, timeoutMs) {
  const controller = new AbortController();
  const timer = setTimeout(() => controller.abort(), timeoutMs);
  try {
    const response = await fetch(url, { ...request, signal: controller.signal });
    const { status } = response;
    if (status === 204) return { json: null };
    if (status === 408 || status === 429 || status >= 500) {
      return { retryAfterMs: 1000 * Number(response.headers.get("Retry-After")) || 0 };
    }
    // A body that is not the API's JSON comes from a proxy or a captive portal, and is retried.
    const json = await response.json();
    if (response.ok) return { json };
    return json.code ? { refusal: new Refusal({ ...json, status }) } : {};
  } catch {
    return { timedOut: controller.signal.aborted };
  } finally {
    clearTimeout(timer);
  }
}

/**
 * Exponential backoff, with jitter so that clients do not all retry at once after a server restart.
 * The `online` event ends the wait early.
 * @param {number} retryCount
 * @returns {Promise<void>}
 */
export function waitForRetry(retryCount, retryAfterMs = 0) {
  const backoffMs = Math.min(INITIAL_BACKOFF_MS * 2 ** retryCount, MAX_BACKOFF_MS);
  return new Promise((resolve) => {
    const stopWaiting = () => {
      clearTimeout(timer);
      removeEventListener("online", stopWaiting);
      resolve();
    };
    const timer = setTimeout(stopWaiting, retryAfterMs + (backoffMs * (1 + Math.random())) / 2);
    addEventListener("online", stopWaiting);
  });
}
