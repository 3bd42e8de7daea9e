// Limits each effort to one attempt, across reloads and devices.

/** @import { ClientSession } from "./tradeoff.js" */
/** @import { Display, EffortDue, EffortResult, SaveProgress } from "./types.d.ts" */
import { requireValue } from "./assertions.js";
import { readStoredValue, removeStoredValue, writeStoredValue } from "./storage.js";

const NO_PROGRESS = { achieved: 0, reached: false };

/**
 * Runs `effort` through `display.exert`. If an earlier page load started it, the saved progress is
 * the result instead. `pendingReport` resolves when the server has stored the result.
 * @param {ClientSession} session
 * @param {Display} display
 * @param {EffortDue} effort
 */
export async function attemptEffort(session, display, effort) {
  const { index } = effort;
  const startStep = `effort-started-${index}`;
  const progressKey = `${session.id}:effort-${index}`;
  /** @type {Promise<unknown> | undefined} */
  let pendingReport;
  /** @param {EffortResult} result */
  const reportResult = ({ achieved, reached }) => {
    pendingReport ??= session.report(
      { kind: "effort", index, achieved, reached },
      `effort-${index}`,
    );
    removeStoredValue(progressKey);
  };
  const hasStarted = () => session.view.steps.includes(startStep);
  /** @type {SaveProgress} */
  const saveProgress = (progress) => {
    if (!hasStarted()) session.report({ kind: "step", name: startStep }, startStep);
    if (progress.reached) reportResult(progress);
    else writeStoredValue(progressKey, progress);
  };

  /** @type {EffortResult | undefined} */
  let result = readStoredValue(progressKey);
  if (result || hasStarted()) {
    result ??= NO_PROGRESS;
    reportResult(result);
    await display.showInterruptedEffort?.(effort);
  } else {
    if (!display.savesEffortProgress) saveProgress(NO_PROGRESS);
    result = requireValue(await display.exert?.(effort, saveProgress), "display.exert's result");
    reportResult(result);
  }
  return { achieved: result.achieved, reached: result.reached, pendingReport };
}
