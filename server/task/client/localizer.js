// Formats the study's wording, numbers and delays in its locale.

/** @import { Localization } from "./types.d.ts" */

/** @typedef {Record<string, string | number>} MessageValues */

const MAX_FRACTION_DIGITS = 6;
/**
 * Largest first. Above `maxCount`, a delay is easier to read in another unit.
 * @type {{unit: Intl.RelativeTimeFormatUnit, unitDays: number, maxCount: number}[]}
 */
const DELAY_UNITS = [
  { unit: "year", unitDays: 365, maxCount: Infinity },
  { unit: "month", unitDays: 30, maxCount: 11 },
  { unit: "week", unitDays: 7, maxCount: 8 },
  { unit: "day", unitDays: 1, maxCount: Infinity },
  { unit: "hour", unitDays: 1 / 24, maxCount: 48 },
  { unit: "minute", unitDays: 1 / 1440, maxCount: 120 },
];

export class Localizer {
  #wording;
  #locale;
  #currency;
  #relativeTimeFormat;
  /** @type {Map<string, Intl.NumberFormat>} */
  #numberFormats = new Map();

  /** @param {Localization & {currency?: string}} localization */
  constructor({ wording, locale, currency }) {
    this.#wording = wording;
    this.#locale = locale;
    this.#currency = currency;
    this.#relativeTimeFormat = new Intl.RelativeTimeFormat(locale);
    this.todayLabel = new Intl.RelativeTimeFormat(locale, { numeric: "auto" }).format(0, "day");
  }

  /**
   * Returns the wording for `key`, with `values` substituted for its placeholders.
   * @param {string} key
   * @param {MessageValues} values
   */
  formatMessage(key, values = {}) {
    return this.#wording[key].replace(/\{(\w+)\}/g, (_, name) => {
      const value = values[name];
      return typeof value === "number" ? this.formatNumber(value) : value;
    });
  }

  /**
   * @param {number} value
   * @param {Intl.NumberFormatOptions} options
   */
  formatNumber(value, options = {}) {
    const format = this.#getNumberFormat({
      maximumFractionDigits: MAX_FRACTION_DIGITS,
      ...options,
    });
    return format.format(value);
  }

  /** @param {number} fraction */
  formatPercent(fraction) {
    return this.formatNumber(fraction, { style: "percent", maximumFractionDigits: 3 });
  }

  /**
   * @param {number} value
   * @param {"day" | "second"} unit
   */
  formatQuantity(value, unit) {
    return this.formatNumber(value, {
      style: "unit",
      unit,
      unitDisplay: "long",
      maximumFractionDigits: 3,
    });
  }

  /**
   * Uses enough fraction digits that neither `amount` nor any of `adjacentAmounts` is rounded.
   * @param {number} amount
   * @param {number[]} adjacentAmounts
   */
  formatMoney(amount, adjacentAmounts = [], currency = this.#currency) {
    /** @type {Intl.NumberFormatOptions} */
    const options = { style: "currency", currency };
    const requiredDigits = Math.max(...[amount, ...adjacentAmounts].map(countFractionDigits));
    const currencyDigits = this.#getNumberFormat(options).resolvedOptions().maximumFractionDigits;
    const digits = requiredDigits === 0 ? 0 : Math.max(requiredDigits, currencyDigits ?? 0);
    return this.formatNumber(amount, {
      ...options,
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
    });
  }

  /**
   * Uses the largest unit of which `days` is an integer multiple ("in 6 months"), or else days.
   * @param {number} days
   */
  formatDelay(days) {
    for (const { unit, unitDays, maxCount } of DELAY_UNITS) {
      const count = Math.round(days / unitDays);
      if (count >= 1 && count <= maxCount && Math.abs(days - count * unitDays) < 1e-4) {
        const text = this.#relativeTimeFormat.format(count, unit);
        return { text, isUnitLongerThanDay: unitDays > 1 };
      }
    }
    return { text: this.#relativeTimeFormat.format(days, "day"), isUnitLongerThanDay: false };
  }

  /**
   * Cached, since constructing an Intl.NumberFormat can delay the frame that shows an offer.
   * @param {Intl.NumberFormatOptions} options
   */
  #getNumberFormat(options) {
    const key = JSON.stringify(options);
    const format = this.#numberFormats.get(key) ?? new Intl.NumberFormat(this.#locale, options);
    this.#numberFormats.set(key, format);
    return format;
  }
}

/** @param {number} amount */
function countFractionDigits(amount) {
  return amount.toFixed(MAX_FRACTION_DIGITS).replace(/0+$/, "").split(".")[1].length;
}
