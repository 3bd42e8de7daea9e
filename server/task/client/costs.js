// Renders one option of an offer: its reward, and its delay, risk or effort.

/** @import { Localizer } from "./localizer.js" */
/** @import { Calibration, CostView, Offer, OfferChoice, TrialKind } from "./types.d.ts" */
import { createElement, createSvgElement } from "./dom.js";

/** @typedef {{cost: CostView, kind: TrialKind, calibration?: Calibration}} CostContext */
/** @typedef {{text: string, detail?: string, icon?: SVGElement}} CostDescription */

const COST_DESCRIBERS = { delay: describeDelay, risk: describeRisk, effort: describeEffort };

/**
 * @param {Localizer} localizer
 * @param {Offer} offer
 * @param {OfferChoice} choice
 * @param {CostContext} context
 */
export function createOptionContents(localizer, offer, choice, context) {
  const reward = localizer.formatMoney(offer[`reward_${choice}`], [
    offer.reward_low,
    offer.reward_high,
  ]);
  const describeCost = COST_DESCRIBERS[context.cost.type];
  const { icon, text, detail } = describeCost(localizer, offer[`cost_${choice}`], context);
  return [
    createElement("span", { class: reward.length > 8 ? "reward long" : "reward" }, reward),
    icon,
    createElement("span", { class: "cost" }, text),
    createElement("span", { class: "detail" }, detail),
  ];
}

/**
 * @param {number} level A fraction of `calibration.maximum`.
 * @param {Calibration} calibration
 */
export function getTargetTapCount(level, calibration) {
  return Math.max(1, Math.round(level * calibration.maximum));
}

/**
 * @param {Localizer} localizer
 * @param {number} delayDays
 * @returns {CostDescription}
 */
function describeDelay(localizer, delayDays) {
  if (delayDays === 0) {
    return { text: localizer.formatMessage("delay_none", { today: localizer.todayLabel }) };
  }
  const { text: when, isUnitLongerThanDay } = localizer.formatDelay(delayDays);
  const days = localizer.formatQuantity(delayDays, "day");
  const text = localizer.formatMessage("delay_some", { when, days });
  return isUnitLongerThanDay && !text.includes(days) ? { text, detail: days } : { text };
}

/**
 * @param {Localizer} localizer
 * @param {number} risk The probability of no reward.
 * @returns {CostDescription}
 */
function describeRisk(localizer, risk) {
  const icon = createRingIcon(1 - risk);
  if (risk === 0) return { icon, text: localizer.formatMessage("risk_none") };
  const values = { chance: localizer.formatPercent(1 - risk), risk: localizer.formatPercent(risk) };
  return {
    icon,
    text: localizer.formatMessage("risk_some", values),
    detail: localizer.formatMessage("risk_otherwise", values),
  };
}

/**
 * @param {Localizer} localizer
 * @param {number} level
 * @param {CostContext} context
 * @returns {CostDescription}
 */
function describeEffort(localizer, level, { cost, kind, calibration }) {
  const { largest: maxLevel, unit, tapping } = cost;
  const isFraction = !unit && maxLevel <= 1;
  const icon = createBarIcon(isFraction ? level : level / maxLevel);
  if (level === 0) return { icon, text: localizer.formatMessage("effort_none") };
  if (unit) return { icon, text: localizer.formatMessage("effort_units", { cost: level, unit }) };
  if (!isFraction) return { icon, text: localizer.formatMessage("effort_level", { cost: level }) };
  const share = localizer.formatPercent(level);
  // The participant's calibration does not determine the Other's tap count.
  if (kind === "prediction") {
    return { icon, text: localizer.formatMessage("effort_share_other", { share }) };
  }
  const text = localizer.formatMessage("effort_share", { share });
  if (!tapping || calibration?.unit !== "presses") return { icon, text };
  const values = {
    taps: getTargetTapCount(level, calibration),
    seconds: localizer.formatQuantity(tapping.seconds, "second"),
  };
  const detailKey = values.taps === 1 ? "effort_taps_one" : "effort_taps";
  return { icon, text, detail: localizer.formatMessage(detailKey, values) };
}

/**
 * The icon is `aria-hidden`, because the adjacent text has the same information.
 * @param {SVGElement[]} shapes
 */
function createIcon(...shapes) {
  const attributes = { class: "picture", viewBox: "0 0 100 100", "aria-hidden": "true" };
  return createSvgElement("svg", attributes, shapes);
}

/** @param {number} fraction */
function createRingIcon(fraction) {
  const circle = { cx: 50, cy: 50, r: 37, pathLength: 1, transform: "rotate(-90 50 50)" };
  return createIcon(
    createSvgElement("circle", { ...circle, class: "rest" }),
    createSvgElement("circle", { ...circle, class: "share", "stroke-dasharray": `${fraction} 2` }),
  );
}

/** @param {number} fraction */
function createBarIcon(fraction) {
  const column = { x: 32, width: 36 };
  const height = 96 * fraction;
  return createIcon(
    createSvgElement("rect", { ...column, y: 2, height: 96, class: "rest" }),
    createSvgElement("rect", { ...column, y: 98 - height, height, class: "share" }),
  );
}
