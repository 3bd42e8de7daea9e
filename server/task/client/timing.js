// Clocks and response timing. All times are in milliseconds, on the scale of performance.now().

/** @import { AnswerInput, Respond, TimedAnswer } from "./types.d.ts" */

/**
 * @param {number} durationMs
 * @returns {Promise<void>}
 */
export function sleep(durationMs) {
  return new Promise((resolve) => {
    if (durationMs > 0) setTimeout(resolve, durationMs);
    else resolve();
  });
}

/** @param {number} time */
export const sleepUntil = (time) => sleep(time - performance.now());

// The task clock is performance.now() minus the time for which a dialog has covered the task.
/** @type {{startTime: number, ended: Promise<unknown>} | null} */
let suspension = null;
let suspendedMs = 0;

/** Converts `time`, which must not precede the end of the last suspension, to the task clock. */
export const getTaskTime = (time = performance.now()) =>
  Math.min(time, suspension?.startTime ?? Infinity) - suspendedMs;

export const isTaskSuspended = () => suspension !== null;

/**
 * Stops the task clock until `promise` settles, and returns its result.
 * @template T
 * @param {Promise<T>} promise
 */
export function suspendTaskClock(promise) {
  const startTime = performance.now();
  const ended = promise.finally(() => {
    suspendedMs += performance.now() - startTime;
    suspension = null;
  });
  suspension = { startTime, ended };
  return ended;
}

/** @param {number} taskTime */
export async function waitForTaskTime(taskTime) {
  while (suspension || getTaskTime() < taskTime) {
    await (suspension?.ended ?? sleep(Math.ceil(taskTime - getTaskTime())));
  }
}

/**
 * Calls `render` in the next animation frame, and resolves with that frame's time. A hidden page
 * has no frames, and frames are skipped while the task clock is suspended.
 * @param {(frameTime: number) => void} render
 * @returns {Promise<number>}
 */
export function renderInNextFrame(render) {
  return new Promise((resolve, reject) => {
    requestAnimationFrame(function handleFrame(frameTime) {
      if (suspension) {
        requestAnimationFrame(handleFrame);
        return;
      }
      try {
        render(frameTime);
        resolve(frameTime);
      } catch (error) {
        reject(error);
      }
    });
  });
}

/**
 * Calls `showTrial` in the next frame, and waits for the answer or the time limit. `rt_ms` and
 * `timeLimitMs` are on the task clock; a suspension sets `lost_focus`.
 * @param {(respond: Respond) => void} showTrial
 * @param {number | null} timeLimitMs
 * @returns {Promise<TimedAnswer>}
 */
export async function measureAnswer(showTrial, timeLimitMs) {
  const listenerController = new AbortController();
  const { signal } = listenerController;
  try {
    return await new Promise((resolve, reject) => {
      renderInNextFrame((frameTime) => {
        const onsetTime = getTaskTime(frameTime);
        const suspendedMsAtOnset = suspendedMs;
        let lostFocus = !document.hasFocus();
        /** @type {(input: AnswerInput, rtMs: number | null) => void} */
        const resolveAnswer = (input, rtMs) => {
          lostFocus ||= isTaskSuspended() || suspendedMs !== suspendedMsAtOnset;
          const answer = { choice: null, ...input, rt_ms: rtMs, lost_focus: lostFocus };
          resolve({ answer, answerTime: performance.now() });
        };
        const resolveMiss = () => resolveAnswer({}, null);
        const recordFocusLoss = () => {
          lostFocus = true;
        };
        addEventListener("blur", recordFocusLoss, { signal });
        document.addEventListener("visibilitychange", recordFocusLoss, { signal });
        if (timeLimitMs) waitForTaskTime(onsetTime + timeLimitMs).then(resolveMiss);
        showTrial((input, event) => {
          // Use `event.timeStamp`, since a busy main thread can delay the handler.
          const rtMs = getTaskTime(event?.timeStamp) - onsetTime;
          if (rtMs < 0) return;
          if (timeLimitMs && rtMs > timeLimitMs) resolveMiss();
          else resolveAnswer(input, Math.round(10 * rtMs) / 10);
        });
      }).catch(reject);
    });
  } finally {
    listenerController.abort();
  }
}
