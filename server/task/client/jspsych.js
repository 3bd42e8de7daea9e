// A jsPsych 8 plugin. Each jsPsych trial runs one session trial and the pause after it.

/** @import { ClientSession } from "./tradeoff.js" */
/** @import { Entrance, Localization, Source, TrialResult } from "./types.d.ts" */
import { getApiUrl, sendRequest } from "./connection.js";
import { StandardDisplay } from "./display.js";
import { createElement } from "./dom.js";
import * as endings from "./ending.js";
import { readSource } from "./links.js";
import { Localizer } from "./localizer.js";
import { ScreenManager } from "./screen_manager.js";

export * from "./tradeoff.js";

// Values of jsPsych's ParameterType, which cannot be imported because jsPsych's URL is unknown.
const ParameterType = { BOOL: 0, STRING: 1, INT: 2, FLOAT: 3, FUNCTION: 4 };

/** @type {WeakMap<ClientSession, StandardDisplay>} */
const displaysBySession = new WeakMap();
const stylesheetLoaded = new Promise((resolve) => {
  const href = new URL("task.css", import.meta.url).href;
  const link = createElement("link", { rel: "stylesheet", href });
  link.onload = resolve;
  link.onerror = resolve;
  document.head.append(link);
});

export class TradeoffPlugin {
  static info = {
    name: "tradeoff",
    version: "1.0.0",
    parameters: {
      /** A function that returns the session, because jsPsych deep-copies object parameters. */
      session: { type: ParameterType.FUNCTION, default: undefined },
      /** Whether to show the study's instructions and comprehension checks. */
      instructions: { type: ParameterType.BOOL, default: true },
    },
    data: {
      session: { type: ParameterType.STRING },
      index: { type: ParameterType.INT },
      block: { type: ParameterType.STRING },
      phase: { type: ParameterType.STRING },
      reward_low: { type: ParameterType.FLOAT },
      cost_low: { type: ParameterType.FLOAT },
      reward_high: { type: ParameterType.FLOAT },
      cost_high: { type: ParameterType.FLOAT },
      low_side: { type: ParameterType.STRING },
      item: { type: ParameterType.STRING },
      attribute: { type: ParameterType.STRING },
      response: { type: ParameterType.STRING },
      rating: { type: ParameterType.INT },
      rt: { type: ParameterType.FLOAT },
      other_choice: { type: ParameterType.STRING },
      stored: { type: ParameterType.BOOL },
    },
  };

  /**
   * @param {HTMLElement} container
   * @param {{session: () => ClientSession, instructions: boolean}} parameters
   * @param {() => void} onLoad
   */
  async trial(container, parameters, onLoad) {
    const session = parameters.session();
    const display = mountDisplay(session, container);
    display.showsInstructions = parameters.instructions;
    await stylesheetLoaded;
    onLoad();
    const result = await runTrialWithRetry(session, display);
    if (!result) return { session: session.id, stored: false };
    const { trial, answer, feedback, stored } = result;
    return {
      session: session.id,
      index: trial.index,
      block: trial.block,
      phase: trial.phase,
      ...trial.offer,
      low_side: trial.low_side,
      item: trial.item,
      attribute: trial.attribute,
      response: answer.choice,
      rating: answer.rating ?? null,
      rt: answer.rt_ms,
      other_choice: feedback?.other_choice ?? null,
      stored,
    };
  }
}

/**
 * Returns a timeline of the remaining trials, or of those in `block`. Other options are passed to
 * each trial.
 * @param {ClientSession} session
 * @param {{block?: string, instructions?: boolean, [name: string]: unknown}} options
 */
export function tradeoffTrials(session, { block, ...options } = {}) {
  // Synchronous, since jsPsych does not await it. The next trial is known when a trial ends.
  const hasNextTrial = () => {
    const next = session.trial ?? session.effort;
    if (!next) return false;
    return !block || next.block === block;
  };
  return {
    timeline: [{ type: TradeoffPlugin, session: () => session, post_trial_gap: 0, ...options }],
    conditional_function: hasNextTrial,
    loop_function: hasNextTrial,
  };
}

/**
 * Shows the debrief, bonus, code and exit link. Call it after the lab's own data are saved.
 * @param {ClientSession} session
 * @param {HTMLElement} container
 */
export function showEnding(session, container) {
  endings.showEnding(session, mountDisplay(session, container).screens);
}

/**
 * Shows why `join` was refused, the next step and the exit link. Rethrows any other `error`.
 * @param {unknown} error
 * @param {HTMLElement} container
 * @param {{study: string, server?: string, source?: Source}} options
 */
export async function showRefusal(error, container, { study, server, source = readSource() }) {
  if (!endings.isExplainedRefusal(error)) throw error;
  const url = `${getApiUrl(server)}/studies/${encodeURIComponent(study)}/entrance`;
  /** @type {Entrance} */
  const entrance = await sendRequest("GET", url);
  const screens = new ScreenManager(new Localizer(entrance));
  mountScreens(screens, entrance, container);
  endings.showRefusal(screens, error.code, entrance.exits[source]);
}

/**
 * @param {ClientSession} session
 * @param {HTMLElement} container
 */
function mountDisplay(session, container) {
  const display = displaysBySession.get(session) ?? new StandardDisplay(session);
  displaysBySession.set(session, display);
  mountScreens(display.screens, session.presentation, container);
  return display;
}

/**
 * @param {ScreenManager} screens
 * @param {Localization} localization
 * @param {HTMLElement} container
 */
function mountScreens(screens, { locale, direction }, container) {
  const attributes = { class: "tradeoff tradeoff-inset", lang: locale, dir: direction };
  container.replaceChildren(createElement("div", attributes, screens.root));
}

/**
 * Shows the failure screen on an error, since jsPsych would show a blank page.
 * @param {ClientSession} session
 * @param {StandardDisplay} display
 * @returns {Promise<TrialResult | null>}
 */
async function runTrialWithRetry(session, display) {
  while (true) {
    try {
      return await session.runTrial(display);
    } catch (error) {
      console.error(error);
      session.reportError(error);
      await display.screens.showFailure();
    }
  }
}
