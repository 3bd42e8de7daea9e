// Values that persist across reloads. If localStorage fails, they are kept in memory instead.

/** @type {Map<string, unknown>} */
const memoryFallback = new Map();

/**
 * @template [T=unknown]
 * @param {string} key
 * @returns {T | undefined}
 */
export function readStoredValue(key) {
  if (memoryFallback.has(key)) return /** @type {T | undefined} */ (memoryFallback.get(key));
  try {
    return JSON.parse(localStorage.getItem(`tradeoff:${key}`) ?? "null") ?? undefined;
  } catch {
    return undefined;
  }
}

/**
 * @param {string} key
 * @param {unknown} value Undefined removes the key.
 */
export function writeStoredValue(key, value) {
  try {
    if (value === undefined) localStorage.removeItem(`tradeoff:${key}`);
    else localStorage.setItem(`tradeoff:${key}`, JSON.stringify(value));
    memoryFallback.delete(key);
  } catch {
    memoryFallback.set(key, value);
  }
}

/** @param {string} key */
export const removeStoredValue = (key) => writeStoredValue(key, undefined);

export const isStoragePersistent = () => memoryFallback.size === 0;

/** Returns random hex digits. crypto.randomUUID needs HTTPS, which a lab's network may not use. */
export function generateId(byteCount = 16) {
  const bytes = crypto.getRandomValues(new Uint8Array(byteCount));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
