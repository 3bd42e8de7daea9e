// A session's request queue. A write stays in storage until the server acknowledges it.

import { Refusal, sendRequest } from "./connection.js";
import { readStoredValue, removeStoredValue, writeStoredValue } from "./storage.js";

/** @typedef {{method: string, body: object}} PendingWrite */

export class Outbox {
  #sessionUrl;
  #token;
  #storageKey;
  /** @type {Promise<unknown>} */
  #queueTail = Promise.resolve();

  /**
   * @param {string} sessionUrl
   * @param {string} sessionId
   * @param {string} token
   */
  constructor(sessionUrl, sessionId, token) {
    this.#sessionUrl = sessionUrl;
    this.#token = token;
    this.#storageKey = `${sessionId}:unsent`;
  }

  /**
   * Bypasses the queue.
   * @template [T=unknown]
   * @param {string} method
   * @param {string} path
   * @param {object} [body]
   * @returns {Promise<T>}
   */
  sendImmediately(method, path, body) {
    return sendRequest(method, this.#sessionUrl + path, { body, token: this.#token });
  }

  /**
   * Sends the request after all earlier ones have settled.
   * @template [T=unknown]
   * @param {string} method
   * @param {string} path
   * @param {object} [body]
   */
  enqueueRequest(method, path, body) {
    /** @type {Promise<T>} */
    const response = this.#queueTail.then(() => this.sendImmediately(method, path, body));
    this.#queueTail = response.catch(() => {});
    return response;
  }

  /**
   * As `enqueueRequest`, but persists across reloads. Every write is idempotent.
   * @template [T=unknown]
   * @param {string} method
   * @param {string} path
   * @param {object} body
   */
  async enqueueWrite(method, path, body) {
    this.#setPendingWrite(path, { method, body });
    try {
      /** @type {T} */
      const response = await this.enqueueRequest(method, path, body);
      this.#setPendingWrite(path, null);
      return response;
    } catch (error) {
      // The write can still succeed if the lab reopens the session or sends a new resume link.
      const isRecoverable =
        error instanceof Refusal && (error.code === "expired" || error.status === 401);
      if (!isRecoverable) this.#setPendingWrite(path, null);
      throw error;
    }
  }

  /** Sends the pending writes of an earlier page load. Returns whether there were any. */
  async flushWrites() {
    const writes = Object.entries(this.#readPendingWrites());
    for (const [path, { method, body }] of writes) {
      await this.enqueueWrite(method, path, body).catch((error) => {
        if (!(error instanceof Refusal)) throw error;
      });
    }
    return writes.length > 0;
  }

  /** @returns {Record<string, PendingWrite>} By path, oldest first. */
  #readPendingWrites() {
    return readStoredValue(this.#storageKey) ?? {};
  }

  /**
   * @param {string} path
   * @param {PendingWrite | null} write Null removes the entry.
   */
  #setPendingWrite(path, write) {
    const writes = { ...this.#readPendingWrites() };
    delete writes[path];
    if (write) writes[path] = write;
    if (Object.keys(writes).length > 0) writeStoredValue(this.#storageKey, writes);
    else removeStoredValue(this.#storageKey);
  }
}
