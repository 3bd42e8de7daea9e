// Runtime checks that narrow a type.

/**
 * Returns `value`, or throws a TypeError that names it if it is null or undefined.
 * @template T
 * @param {T | null | undefined} value
 * @param {string} name
 */
export function requireValue(value, name) {
  if (value === null || value === undefined) throw new TypeError(`${name} is ${value}`);
  return value;
}
