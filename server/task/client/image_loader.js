// Loads and decodes items' images before the trials that show them.

/** @import { Item } from "./types.d.ts" */
import { STALL_THRESHOLD_MS, setStalled, waitForRetry } from "./connection.js";
import { createElement } from "./dom.js";
import { sleep } from "./timing.js";

const MAX_ATTEMPTS = 3;
const TIMEOUT_MS = 10_000;
const MAX_CONCURRENT_LOADS = 4;

export class ImageLoader {
  /** @type {Map<Item, Promise<void>>} */
  #loadsByItem = new Map();
  /** @type {Map<Item, HTMLImageElement>} */
  #imagesByItem = new Map();
  #onError;

  /** @param {(error: Error) => void} onError */
  constructor(onError) {
    this.#onError = onError;
  }

  /**
   * Loads in the background. Concurrency is limited so that API requests are not queued behind it.
   * @param {Item[]} items
   */
  preloadImages(items) {
    // The workers share one iterator, so each item is loaded once.
    const queue = items.values();
    const runWorker = async () => {
      for (const item of queue) await this.#loadImage(item);
    };
    for (let index = 0; index < MAX_CONCURRENT_LOADS; index++) runWorker();
  }

  /** @param {Item} item */
  async prepareImage(item) {
    const stallTimer = setTimeout(() => setStalled(item, true), STALL_THRESHOLD_MS);
    await this.#loadImage(item);
    clearTimeout(stallTimer);
    setStalled(item, false);
    // The browser may have evicted the decoded bitmap since it was loaded.
    const image = this.findImage(item);
    await image?.decode().catch(() => {});
  }

  /** @param {Item} item */
  findImage(item) {
    return this.#imagesByItem.get(item);
  }

  /** @param {Item} item */
  #loadImage(item) {
    if (item.picture && !this.#loadsByItem.has(item)) {
      this.#loadsByItem.set(item, this.#fetchImage(item, item.picture));
    }
    return this.#loadsByItem.get(item);
  }

  /**
   * After `MAX_ATTEMPTS` failures while online, the item is shown by its name alone, so that a
   * broken `url` does not block the study.
   * @param {Item} item
   * @param {string} url
   */
  async #fetchImage(item, url) {
    let failureCount = 0;
    for (let retryCount = 0; failureCount < MAX_ATTEMPTS; retryCount++) {
      const image = createElement("img", { alt: "", referrerpolicy: "no-referrer", src: url });
      const isDecoded = image.decode().then(
        () => true,
        () => false,
      );
      if (await Promise.race([isDecoded, sleep(TIMEOUT_MS)])) {
        this.#imagesByItem.set(item, image);
        return;
      }
      if (navigator.onLine || url.startsWith("data:")) failureCount++;
      await waitForRetry(retryCount);
    }
    this.#onError(
      new Error(`the picture of ${item.name} failed to load in ${MAX_ATTEMPTS} attempts`),
    );
  }
}
