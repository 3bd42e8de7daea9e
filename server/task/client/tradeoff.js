// The client's public module: a session's trial loop, retries and timing. A display renders.

/** @import * as Types from "./types.d.ts" */
import { requireValue } from "./assertions.js";
import { getApiUrl, Refusal } from "./connection.js";
import { attemptEffort } from "./efforts.js";
import { requestJoin } from "./join_request.js";
import { Outbox } from "./outbox.js";
import { generateId, readStoredValue, removeStoredValue, writeStoredValue } from "./storage.js";
import {
  getTaskTime,
  measureAnswer,
  renderInNextFrame,
  sleep,
  sleepUntil,
  waitForTaskTime,
} from "./timing.js";

export { Refusal, watchConnection } from "./connection.js";
export { readLink, startAfresh } from "./links.js";

/** @typedef {Session} ClientSession */

// The server keeps a finished or screened-out session's status, so this step marks a withdrawal.
export const WITHDRAWAL_STEP = "withdrew";
const MISS_MESSAGE_MS = 1000;
const MAX_ERROR_REPORTS = 20;
const MAX_ERROR_LENGTH = 2000;

/**
 * Starts or resumes a session.
 * @overload
 * @param {Types.JoinOptions & {create?: true}} options
 * @returns {Promise<Session>}
 */
/**
 * Returns null if `create` is false and there is no session.
 * @overload
 * @param {Types.JoinOptions} options
 * @returns {Promise<Session | null>}
 */
/** @param {Types.JoinOptions} options */
export async function join({ study, server, resume, ...options }) {
  const apiUrl = getApiUrl(server);
  if (resume) return Session.open(apiUrl, resume);
  const joined = await requestJoin(apiUrl, study, options);
  return joined && Session.open(apiUrl, joined, joined);
}

/** @param {Types.Answer} answer */
export const isMissed = (answer) => answer.choice === null && answer.rating === undefined;

class Session {
  /**
   * The server's state of the session, plus the events that this page has reported since.
   * @type {Types.SessionView}
   */
  view = {
    trial: null,
    status: "active",
    pilot: false,
    steps: [],
    failed_checks: {},
    calibrations: {},
    effort: null,
    ending: null,
  };
  #outbox;
  #shownIndexKey;
  #pendingPredictionKey;
  /** @type {number | null} */
  #previousRequestMs = null;
  #errorCount = 0;

  /**
   * @param {Types.SessionCredentials} credentials
   * @param {Outbox} outbox
   * @param {Types.Presentation} presentation
   */
  constructor({ id, token }, outbox, presentation) {
    this.id = id;
    this.token = token;
    this.presentation = presentation;
    this.#outbox = outbox;
    this.#shownIndexKey = `${id}:shown`;
    this.#pendingPredictionKey = `${id}:guess`;
  }

  /**
   * @param {string} apiUrl
   * @param {Types.SessionCredentials} credentials
   * @param {Types.SessionView | null} [view] Without it, the session is resumed to get one.
   */
  static async open(apiUrl, { id, token }, view) {
    const outbox = new Outbox(`${apiUrl}/sessions/${id}`, id, token);
    /** @type {Types.Presentation} */
    const presentation = await outbox.enqueueRequest("GET", "/presentation");
    const session = new Session({ id, token }, outbox, presentation);
    view ??= await session.#endIfFull(outbox.enqueueRequest("POST", "/resume"));
    if (view) session.view = view;
    if (await outbox.flushWrites()) await session.#refreshView();
    addEventListener("error", (event) => session.reportError(event.error ?? event.message));
    addEventListener("unhandledrejection", (event) => session.reportError(event.reason));
    return session;
  }

  /** The pending trial, or null if the session has ended. */
  get trial() {
    return this.view.trial;
  }

  /** The pending effort, which can follow the last trial. Null after a withdrawal. */
  get effort() {
    return this.view.steps.includes(WITHDRAWAL_STEP) ? null : this.view.effort;
  }

  /** @param {string} name */
  block(name) {
    return this.presentation.blocks.find((block) => block.name === name);
  }

  /**
   * Runs the remaining trials. Returns the ending once the last answer and effort are committed.
   * @param {Types.Display} display
   */
  async run(display) {
    do {
      await this.runTrial(display);
    } while (this.trial);
    return this.view.ending;
  }

  /**
   * Runs the pending trial and the pause after it. Returns null if the session ended before it.
   * @param {Types.Display} display
   * @returns {Promise<Types.TrialResult | null>}
   */
  async runTrial(display) {
    await this.#recoverInterruptedTrial(display);
    const { trial } = this;
    if (!trial) return null;
    await display.prepare?.(trial);
    if (!this.trial) return null;
    const wasShownBefore = readStoredValue(this.#shownIndexKey) === trial.index;
    const { answer, answerTime } = await this.#collectAnswer(trial, display);
    answer.lost_focus ||= wasShownBefore;
    if (trial.kind === "prediction")
      writeStoredValue(this.#pendingPredictionKey, { trial, answer });
    const pendingReply = this.#sendAnswer(trial, answer);
    const reply = await this.#runPause(trial, { answer, answerTime }, display, pendingReply);
    const effort = await this.#runPendingEffort(display);
    if (!this.trial) removeStoredValue(this.#shownIndexKey);
    return { trial, answer, stored: Boolean(reply), feedback: reply?.feedback ?? null, effort };
  }

  /**
   * Runs a trial with the block's timing, and does not send its answer.
   * @param {Types.PracticeTrial} trial
   * @param {Types.Display} display
   */
  async practise(trial, display) {
    const timedAnswer = await this.#collectAnswer({ ...trial, practice: true }, display);
    await this.#runPause(trial, timedAnswer, display, Promise.resolve(null));
  }

  /**
   * Records a step, a comprehension attempt, a calibration or an effort.
   * @param {Types.SessionEvent} event
   * @param {string} key The idempotency key.
   */
  report(event, key = generateId()) {
    const { steps, failed_checks: failureCounts, calibrations } = this.view;
    if (event.kind === "step") steps.push(event.name);
    if (event.kind === "calibration") calibrations[event.block] = event;
    if (event.kind === "comprehension" && !event.passed) {
      failureCounts[event.name] = (failureCounts[event.name] ?? 0) + 1;
    }
    return this.#endIfFull(this.#outbox.enqueueWrite("PUT", `/events/${key}`, event));
  }

  /** @param {unknown} error */
  reportError(error) {
    this.#errorCount++;
    if (this.#errorCount > MAX_ERROR_REPORTS) return;
    const stack = /** @type {Partial<Error> | undefined} */ (error)?.stack ?? "";
    const text = stack.includes(String(error)) ? stack : `${error}\n${stack}`;
    // `stack` may contain the page's URL, whose query or fragment has a recruiter's id or a token.
    const message = text.replace(/(:\/\/[^\s?#]*)[?#]\S*/g, "$1").slice(0, MAX_ERROR_LENGTH);
    this.#outbox
      .sendImmediately("PUT", `/events/${generateId()}`, { kind: "error", message })
      .catch(() => {});
  }

  /**
   * Ends the session early.
   * @param {Types.LeaveReason} reason
   */
  async leave(reason) {
    const pendingReport =
      reason === "withdrawn" ? this.report({ kind: "step", name: WITHDRAWAL_STEP }) : null;
    /** @type {Promise<Types.SessionView>} */
    const pendingView = this.#outbox.enqueueWrite("POST", "/leave", { reason });
    [this.view] = await Promise.all([pendingView, pendingReport]);
  }

  /** @param {string} name */
  #getBlock(name) {
    return requireValue(this.block(name), `block ${name}`);
  }

  async #refreshView() {
    /** @type {Types.SessionView} */
    const view = await this.#outbox.enqueueRequest("GET", "");
    if (this.view.status !== "full") this.view = view;
  }

  /**
   * Awaits `pendingResponse`. An idle session with no answer loses its slot; if the study has
   * filled since, this returns null and ends the session with the client-only status "full".
   * @template T
   * @param {Promise<T>} pendingResponse
   */
  async #endIfFull(pendingResponse) {
    try {
      return await pendingResponse;
    } catch (error) {
      if (!(error instanceof Refusal) || error.code !== "full") throw error;
      const ending = { code: null, debrief_html: null, bonus: null, ...this.presentation.exit };
      this.view = { ...this.view, status: "full", trial: null, effort: null, ending };
      return null;
    }
  }

  /**
   * @param {Types.ShownTrial} trial
   * @param {Types.Display} display
   */
  #collectAnswer(trial, display) {
    const timeLimitMs = trial.kind === "rating" ? null : this.#getBlock(trial.block).time_limit_ms;
    return measureAnswer((respond) => {
      display.show(trial, respond);
      if (!trial.practice) writeStoredValue(this.#shownIndexKey, trial.index);
    }, timeLimitMs);
  }

  /**
   * Returns the reply, or null if another tab has advanced the session or it has ended.
   * @param {Types.TrialView} trial
   * @param {Types.Answer} answer
   */
  async #sendAnswer(trial, answer) {
    const startTime = performance.now();
    const body = { ...answer, previous_request_ms: this.#previousRequestMs };
    /** @type {Types.Reply | null} */
    let reply = null;
    try {
      const path = `/trials/${trial.index}/response`;
      reply = await this.#endIfFull(this.#outbox.enqueueWrite("PUT", path, body));
    } catch (error) {
      const isStale = error instanceof Refusal && (error.status === 409 || error.status === 410);
      if (!isStale) throw error;
    }
    this.#previousRequestMs = Math.round(performance.now() - startTime);
    if (reply?.trial) {
      this.view.trial = reply.trial;
      this.view.effort = reply.effort;
    } else {
      await this.#refreshView();
    }
    return reply;
  }

  /**
   * Marks the answer for the first half of `pause_ms`, shows any feedback, and clears the display
   * for the second half. The request runs concurrently, so a fast reply adds no delay.
   * @param {Types.Trial} trial
   * @param {Types.TimedAnswer} timedAnswer
   * @param {Types.Display} display
   * @param {Promise<Types.Reply | null>} pendingReply
   */
  async #runPause(trial, { answer, answerTime }, display, pendingReply) {
    pendingReply.catch(() => {}); // Not an unhandled rejection: it is awaited below.
    const halfPauseMs = this.#getBlock(trial.block).pause_ms / 2;
    let clearTime = answerTime + halfPauseMs + (isMissed(answer) ? MISS_MESSAGE_MS : 0);
    display.mark?.(trial, answer);
    await sleepUntil(clearTime);
    if (trial.kind === "prediction") {
      const feedback = (await pendingReply)?.feedback;
      if (feedback) {
        const onsetTime = await renderInNextFrame(() =>
          display.feedback?.(trial, answer, feedback),
        );
        await waitForTaskTime(getTaskTime(onsetTime) + this.#getBlock(trial.block).feedback_ms);
      }
      removeStoredValue(this.#pendingPredictionKey);
      clearTime = performance.now();
    }
    display.clear?.();
    await sleepUntil(clearTime + halfPauseMs);
    return pendingReply;
  }

  /** @param {Types.Display} display */
  async #runPendingEffort(display) {
    const { effort } = this;
    if (!effort || !display.exert) return null;
    const { achieved, reached, pendingReport } = await attemptEffort(this, display, effort);
    this.view.effort = null;
    display.clear?.();
    await sleep(this.#getBlock(effort.block).pause_ms);
    // After the last trial, the ending's bonus depends on the report.
    if (!this.trial) {
      await pendingReport;
      await this.#refreshView();
    }
    return { level: effort.level, achieved, reached };
  }

  /**
   * Completes the feedback and effort that a reload or another tab interrupted.
   * @param {Types.Display} display
   */
  async #recoverInterruptedTrial(display) {
    /** @type {number} */
    const shownIndex = readStoredValue(this.#shownIndexKey) ?? -1;
    if (this.trial && shownIndex > this.trial.index) await this.#refreshView();
    /** @type {Pick<Types.TrialResult, "trial" | "answer"> | undefined} */
    const prediction = readStoredValue(this.#pendingPredictionKey);
    // The analysis assumes that the participant saw each of the Other's choices.
    if (prediction && prediction.trial.index + 1 === this.trial?.index) {
      const { trial, answer } = prediction;
      display.show(trial, () => {});
      const timedAnswer = { answer, answerTime: performance.now() };
      await this.#runPause(trial, timedAnswer, display, this.#sendAnswer(trial, answer));
    }
    await this.#runPendingEffort(display);
  }
}
