// The tapping task: calibration rounds, and efforts relative to the calibrated maximum.

/** @import { Children } from "./dom.js" */
/** @import { ScreenManager } from "./screen_manager.js" */
/** @import { Calibration, SaveProgress, TappingView } from "./types.d.ts" */
import { getTargetTapCount } from "./costs.js";
import { createElement } from "./dom.js";
import { listenForTaps, TapCounter } from "./taps.js";
import { getTaskTime, waitForTaskTime } from "./timing.js";

const IDLE_MS = 800;
const FAILURE_MESSAGE_MS = 2500;
const SLOW_TAPS_PER_SECOND = 2;

/**
 * Returns the smallest valid calibration maximum: one tap per second, and at least 2.
 * @param {TappingView} tapping
 */
export const getMinimumTapCount = ({ seconds }) => Math.max(2, Math.ceil(seconds));

/**
 * Returns the maximum tap count of any round. A rate under `SLOW_TAPS_PER_SECOND` adds one round,
 * and rounds continue while the maximum is under `getMinimumTapCount`.
 * @param {ScreenManager} screens
 * @param {TappingView} tapping
 */
export async function runCalibration(screens, tapping) {
  const { seconds, calibration_rounds: plannedRoundCount } = tapping;
  const minimumTapCount = getMinimumTapCount(tapping);
  const duration = screens.localizer.formatQuantity(seconds, "second");
  /** @type {Pick<Calibration, "maximum" | "device">} */
  let best = { maximum: 0 };
  let roundCount = plannedRoundCount;
  for (let round = 1; round <= roundCount; round++) {
    const values = { round, rounds: roundCount, taps: minimumTapCount, seconds: duration };
    let textKey = round > plannedRoundCount ? "calibration_again" : "calibration";
    if (round > plannedRoundCount + 1) textKey = "calibration_too_few";
    const heading = screens.createMessage("calibration_title", textKey, values);
    const { count, device } = await runRound(screens, heading, seconds);
    if (count > best.maximum) best = { maximum: count, device };
    const isSlow = round === plannedRoundCount && best.maximum < SLOW_TAPS_PER_SECOND * seconds;
    if (round === roundCount && (isSlow || best.maximum < minimumTapCount)) roundCount++;
  }
  return best;
}

/**
 * @param {ScreenManager} screens
 * @param {TappingView} tapping
 * @param {number} level
 * @param {Calibration} calibration
 * @param {SaveProgress} saveProgress Called after each tap.
 */
export async function runEffort(screens, { seconds }, level, calibration, saveProgress) {
  const targetCount = getTargetTapCount(level, calibration);
  const values = {
    taps: targetCount,
    seconds: screens.localizer.formatQuantity(seconds, "second"),
  };
  const textKey = targetCount === 1 ? "exertion_one" : "exertion";
  const heading = screens.createMessage("exertion_title", textKey, values);
  /** @param {number} achieved */
  const toResult = (achieved) => ({ achieved, reached: achieved >= targetCount });
  const counter = await runRound(screens, heading, seconds, targetCount, (count) =>
    saveProgress(toResult(count)),
  );
  return toResult(counter.count);
}

/** @param {ScreenManager} screens */
export async function showInterruptedEffort(screens) {
  const message = screens.createMessage("exertion_interrupted_title", "exertion_interrupted");
  screens.showScreen("interrupted", message).dataset.state = "over";
  await waitForTaskTime(getTaskTime() + FAILURE_MESSAGE_MS);
}

/**
 * Counts taps for `seconds` from the first tap, or until `targetCount` is reached.
 * @param {ScreenManager} screens
 * @param {Children} heading
 * @param {number} seconds
 * @param {(count: number) => void} [onCount]
 */
async function runRound(screens, heading, seconds, targetCount = Infinity, onCount) {
  const { localizer } = screens;
  const hasTarget = targetCount < Infinity;
  const countLabel = createElement("span", { class: "tap-count", "aria-hidden": "true" });
  const pad = createElement(
    "button",
    { type: "button", class: "pad" },
    countLabel,
    localizer.formatMessage("tap"),
  );
  const timeBar = createElement("progress", {
    value: 1,
    "aria-label": localizer.formatMessage("time_left"),
  });
  const status = createElement("p", { class: "outcome", role: "status" });
  const hint = createElement("p", { class: "hint" }, localizer.formatMessage("tapping_hint"));
  const screen = screens.showScreen("tapping", heading, pad, timeBar, status, hint);
  const counter = new TapCounter();
  let endTime = Infinity;
  let lastTapTime = 0;
  let rawTapCount = 0;
  let isOver = false;
  const renderCount = () => {
    const suffix = hasTarget ? ` / ${localizer.formatNumber(targetCount)}` : "";
    countLabel.textContent = localizer.formatNumber(counter.count) + suffix;
    pad.style.setProperty("--filled", `${(100 * counter.count) / targetCount}%`);
  };
  const renderTimeBar = () => {
    timeBar.value = Math.max(0, (endTime - getTaskTime()) / (1000 * seconds));
    if (!isOver) requestAnimationFrame(renderTimeBar);
  };
  renderCount();
  screen.dataset.state = "waiting";
  await new Promise((/** @type {(value: void) => void} */ resolve) => {
    listenForTaps(screens, ({ time, device }) => {
      lastTapTime = getTaskTime();
      if (isOver || time > endTime) return;
      rawTapCount++;
      // A single click before the space bar only focused the page, so the timer restarts.
      if (rawTapCount === 1 || (rawTapCount === 2 && device !== counter.device)) {
        const deadline = time + 1000 * seconds;
        endTime = deadline;
        waitForTaskTime(deadline).then(() => {
          if (deadline === endTime) resolve();
        });
      }
      if (rawTapCount === 1) requestAnimationFrame(renderTimeBar);
      counter.addTap(device);
      renderCount();
      onCount?.(counter.count);
      if (counter.count >= targetCount) resolve();
    });
  });
  isOver = true;
  const failed = hasTarget && counter.count < targetCount;
  screen.dataset.state = "over";
  status.classList.toggle("failed", failed);
  status.textContent = failed
    ? localizer.formatMessage("exertion_failed", { achieved: counter.count, taps: targetCount })
    : localizer.formatMessage(hasTarget ? "exertion_reached" : "tapping_over");
  await waitForTaskTime(getTaskTime() + (failed ? FAILURE_MESSAGE_MS : IDLE_MS));
  // Wait for IDLE_MS without a tap, since a further tap would answer the next trial.
  while (getTaskTime() < lastTapTime + IDLE_MS) await waitForTaskTime(lastTapTime + IDLE_MS);
  return counter;
}
