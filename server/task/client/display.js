// The standard display: trials, instructions, calibration, practice and breaks.

/** @import { Children } from "./dom.js" */
/** @import { ClientSession } from "./tradeoff.js" */
/** @import * as Types from "./types.d.ts" */
import { requireValue } from "./assertions.js";
import { createOptionContents } from "./costs.js";
import { createElement, getElement } from "./dom.js";
import { ImageLoader } from "./image_loader.js";
import { runInstructions } from "./instructions.js";
import { Localizer } from "./localizer.js";
import { ScreenManager } from "./screen_manager.js";
import { getMinimumTapCount, runCalibration, runEffort, showInterruptedEffort } from "./tapping.js";
import { sleep } from "./timing.js";
import { isMissed } from "./tradeoff.js";

/**
 * @typedef {object} TrialLayout
 * @property {string} question
 * @property {Children} [stimulus]
 * @property {{input: Types.AnswerInput, keyCodes: string[], contents: Children}[]} options
 * @property {Children} [scaleLabels]
 * @property {string} hint
 */

const KEY_CODES_BY_SIDE = [
  ["ArrowLeft", "KeyF"],
  ["ArrowRight", "KeyJ"],
];
const MAX_CONSECUTIVE_MISSES = 3;

/** @implements {Types.Display} */
export class StandardDisplay {
  /** Whether the study's instructions and comprehension checks are shown. */
  showsInstructions = true;
  /** An effort starts with the first tap, not when its screen is shown. */
  savesEffortProgress = true;
  #session;
  #imageLoader;
  /** @type {Types.BlockView | null} */
  #currentBlock = null;
  #consecutiveMissCount = 0;

  /**
   * The caller mounts `screens.root` inside an element of the class `tradeoff`.
   * @param {ClientSession} session
   */
  constructor(session) {
    this.#session = session;
    this.#imageLoader = new ImageLoader((error) => session.reportError(error));
    this.localizer = new Localizer(session.presentation);
    this.screens = new ScreenManager(this.localizer);
    this.screens.showLoading();
  }

  /** @param {Types.TrialView} trial */
  async prepare(trial) {
    const { screens } = this;
    const block = this.#getBlock(trial.block);
    const initialScreen = screens.currentScreen;
    const hasScreenChanged = () => screens.currentScreen !== initialScreen;
    const isFirstAfterLoad = this.#currentBlock === null;
    if (block !== this.#currentBlock) this.#imageLoader.preloadImages(block.rating?.items ?? []);
    this.#currentBlock = block;
    screens.setProgress(trial.progress);
    const passed = trial.position > 0 || (await this.#introducePhase(block, trial));
    if (!this.#session.trial) return;
    if (!passed) {
      screens.showLoading();
      return this.#session.leave("screened_out");
    }
    if (block.cost?.tapping) await this.#ensureCalibration(block);
    if (trial.position === 0) await this.#runPractice(block, trial);
    const hasTimeLimit = block.time_limit_ms && trial.kind !== "rating";
    if (trial.kind === "rating" && trial.position % getRating(block).items.length === 0) {
      const question = createElement("p", { class: "lead" }, getAttribute(block, trial).question);
      await screens.showPrompt("attribute", [screens.createMessage("rating_title"), question]);
    } else if (block.break_every && trial.position && trial.position % block.break_every === 0) {
      await screens.showPrompt("break", screens.createMessage("break_title", "break_text"));
    } else if (
      this.#consecutiveMissCount >= MAX_CONSECUTIVE_MISSES ||
      (hasTimeLimit && isFirstAfterLoad && !hasScreenChanged())
    ) {
      // Otherwise every remaining trial would time out while the participant is away.
      await screens.showPrompt("ready", screens.createMessage("ready_title", "ready"));
    }
    if (hasScreenChanged()) await this.#showFixation(block);
    else if (isFirstAfterLoad) this.clear();
    if (trial.item) await this.#imageLoader.prepareImage(getItem(block, trial));
  }

  /**
   * @param {Types.ShownTrial} trial
   * @param {Types.Respond} respond
   */
  show(trial, respond) {
    const { screens, localizer } = this;
    const block = this.#getBlock(trial.block);
    const { question, stimulus, options, scaleLabels, hint } = trial.offer
      ? this.#buildOfferLayout(block, trial, trial.offer)
      : this.#buildItemLayout(block, trial);
    const buttons = options.map(({ input, contents }, index) => {
      const attributes = { type: "button", id: `tradeoff-answer-${index}`, class: "answer" };
      const value = `${input.choice ?? input.rating}`;
      return createElement("button", { ...attributes, "data-answer": value }, contents);
    });
    const group = createElement(
      "div",
      {
        class: "task",
        role: "group",
        "data-focus": "",
        "aria-labelledby": "tradeoff-question",
        "aria-describedby": trial.offer ? "tradeoff-answer-0 tradeoff-answer-1" : "tradeoff-item",
      },
      stimulus,
      createElement("div", { class: "answers" }, buttons),
      scaleLabels,
    );
    const screen = screens.showScreen(
      "trial",
      createElement(
        "p",
        { class: "eyebrow" },
        trial.practice && localizer.formatMessage("practice"),
      ),
      createElement("h1", { id: "tradeoff-question" }, question),
      group,
      createElement("p", { class: "outcome", role: "status" }),
      createElement("p", { class: "hint keys" }, hint),
    );
    screen.style.setProperty("--answer-count", `${options.length}`);
    screen.dataset.kind = trial.kind;
    screen.dataset.index = trial.practice ? "practice" : `${trial.index}`;
    screen.dataset.state = "waiting";
    for (const [index, { input, keyCodes }] of options.entries()) {
      // The answer is the click, so that a scroll does not count. Its time is that of `pressEvent`.
      /** @type {PointerEvent | undefined} */
      let pressEvent;
      screens.addListener(buttons[index], "pointerdown", (event) => {
        pressEvent = event;
      });
      screens.addListener(buttons[index], "click", (event) => {
        const isPointerClick = event.detail > 0;
        respond(input, isPointerClick && pressEvent ? pressEvent : event);
      });
      screens.addKeyListener(keyCodes, (event) => respond(input, event));
    }
  }

  /**
   * @param {Types.Trial} _trial
   * @param {Types.Answer} answer
   */
  mark(_trial, answer) {
    const missed = isMissed(answer);
    this.#consecutiveMissCount = missed ? this.#consecutiveMissCount + 1 : 0;
    const selector = `[data-answer="${answer.choice ?? answer.rating}"]`;
    this.screens.currentScreen.querySelector(selector)?.classList.add("chosen");
    this.#setTrialState("answered", missed ? "too_slow" : null);
  }

  /**
   * @param {Types.Trial} _trial
   * @param {Types.Answer} answer
   * @param {Types.Feedback} feedback
   */
  feedback(_trial, { choice }, { other_choice: otherChoice }) {
    const button = getElement(this.screens.currentScreen, `[data-answer="${otherChoice}"]`);
    button.classList.add("theirs");
    button.append(
      createElement("span", { class: "badge" }, this.localizer.formatMessage("their_choice")),
    );
    const outcomeKey = choice === otherChoice ? "guessed_right" : "guessed_wrong";
    this.#setTrialState("feedback", choice ? outcomeKey : "too_slow");
  }

  /** Keeps a trial screen's layout, to avoid a layout shift or flicker between trials. */
  clear() {
    if (this.screens.currentScreen.dataset.screen === "trial") this.#setTrialState("pause");
    else this.screens.showScreen("fixation", createElement("p", { "aria-hidden": "true" }, "+"));
  }

  /**
   * @param {Types.EffortDue} effort
   * @param {Types.SaveProgress} saveProgress
   */
  async exert(effort, saveProgress) {
    const block = this.#getBlock(effort.block);
    const calibration = await this.#ensureCalibration(block);
    return runEffort(this.screens, getTapping(block), effort.level, calibration, saveProgress);
  }

  showInterruptedEffort() {
    return showInterruptedEffort(this.screens);
  }

  /** @param {string} name */
  #getBlock(name) {
    return requireValue(this.#session.block(name), `block ${name}`);
  }

  /**
   * Returns false if the participant failed the comprehension check.
   * @param {Types.BlockView} block
   * @param {Types.TrialView} trial
   */
  async #introducePhase(block, trial) {
    const checkName = `${block.name}/${trial.phase}`;
    const stepName = `instructions:${checkName}`;
    if (!this.showsInstructions || this.#session.view.steps.includes(stepName)) return true;
    const phase = getByName(block.phases, trial.phase);
    const passed = await runInstructions(this.#session, this.screens, phase, checkName);
    const pendingReport = passed ? this.#session.report({ kind: "step", name: stepName }) : null;
    // Before the first answer, the server may reject the report with the code "full".
    if (trial.index === 0) await this.screens.showLoadingUntil(pendingReport);
    return passed;
  }

  /**
   * Returns the block's calibration, and first measures it if it is missing or too low.
   * @param {Types.BlockView} block
   */
  async #ensureCalibration(block) {
    const tapping = getTapping(block);
    const { calibrations } = this.#session.view;
    const stored = Object.hasOwn(calibrations, block.name) ? calibrations[block.name] : null;
    const minimum = stored?.unit === "presses" ? getMinimumTapCount(tapping) : 0;
    if (!stored || stored.maximum < minimum) {
      const result = await runCalibration(this.screens, tapping);
      this.#session.report({ kind: "calibration", block: block.name, unit: "presses", ...result });
    }
    return this.#session.view.calibrations[block.name];
  }

  /**
   * @param {Types.BlockView} block
   * @param {Types.TrialView} trial
   */
  async #runPractice(block, { phase, kind }) {
    const stepName = `practice:${block.name}`;
    const hasPractice = block.practice.length > 0 && phase === block.phases[0].name;
    if (!hasPractice || this.#session.view.steps.includes(stepName)) return;
    await this.#showFixation(block);
    for (const [index, offer] of block.practice.entries()) {
      const lowSide = index % 2 ? "right" : "left";
      await this.#session.practise(
        { block: block.name, phase, kind, offer, low_side: lowSide },
        this,
      );
    }
    const message = this.screens.createMessage("practice_over_title", "practice_over");
    await this.screens.showPrompt("practice-over", message, ["start"]);
    this.#session.report({ kind: "step", name: stepName });
  }

  /** @param {Types.BlockView} block */
  async #showFixation(block) {
    this.#consecutiveMissCount = 0;
    this.clear();
    await sleep(block.pause_ms);
  }

  /**
   * @param {Types.BlockView} block
   * @param {Types.Trial} trial
   * @param {Types.Offer} offer
   * @returns {TrialLayout}
   */
  #buildOfferLayout(block, { kind, low_side: lowSide }, offer) {
    const { localizer } = this;
    const cost = requireValue(block.cost, "block.cost");
    const calibration = this.#session.view.calibrations[block.name];
    /** @type {Types.OfferChoice[]} */
    const choices = lowSide === "left" ? ["low", "high"] : ["high", "low"];
    return {
      question: localizer.formatMessage(`${kind}_question`),
      options: choices.map((choice, sideIndex) => ({
        input: { choice },
        keyCodes: KEY_CODES_BY_SIDE[sideIndex],
        contents: createOptionContents(localizer, offer, choice, { cost, kind, calibration }),
      })),
      hint: localizer.formatMessage("keys_hint"),
    };
  }

  /**
   * @param {Types.BlockView} block
   * @param {Types.Trial} trial
   * @returns {TrialLayout}
   */
  #buildItemLayout(block, trial) {
    const { localizer } = this;
    const { items, scale } = getRating(block);
    const item = getItem(block, trial);
    const stimulus = createElement(
      "div",
      { class: items.some(({ picture }) => picture) ? "item pictured" : "item" },
      this.#imageLoader.findImage(item),
      createElement("p", { id: "tradeoff-item" }, item.name),
    );
    if (trial.kind === "acceptance") {
      /** @type {Types.Choice[]} */
      const choices = ["no", "yes"];
      const options = choices.map((choice, sideIndex) => ({
        input: { choice },
        keyCodes: KEY_CODES_BY_SIDE[sideIndex],
        contents: localizer.formatMessage(choice),
      }));
      const question = localizer.formatMessage(`${trial.phase}_question`);
      return { question, stimulus, options, hint: localizer.formatMessage("keys_hint") };
    }
    const { question, low, high } = getAttribute(block, trial);
    const options = Array.from({ length: scale }, (_, index) => ({
      input: { rating: index + 1 },
      keyCodes: [`Digit${index + 1}`, `Numpad${index + 1}`],
      contents: localizer.formatNumber(index + 1),
    }));
    const scaleLabels = createElement(
      "p",
      { class: "ends" },
      createElement("span", { "data-rating": localizer.formatNumber(1) }, low),
      " ",
      createElement("span", { "data-rating": localizer.formatNumber(scale) }, high),
    );
    const hint = localizer.formatMessage("rating_hint", { scale });
    return { question, stimulus, scaleLabels, options, hint };
  }

  /**
   * @param {"answered" | "feedback" | "pause"} state
   * @param {string | null} [outcomeKey]
   */
  #setTrialState(state, outcomeKey) {
    const screen = this.screens.currentScreen;
    screen.dataset.state = state;
    getElement(screen, ".answers").inert = state === "pause";
    const outcome = outcomeKey ? this.localizer.formatMessage(outcomeKey) : "";
    getElement(screen, ".outcome").textContent = outcome;
  }
}

/**
 * @template {{name: string}} T
 * @param {T[]} entries
 * @param {string | null | undefined} name
 */
function getByName(entries, name) {
  const match = entries.find((entry) => entry.name === name);
  return requireValue(match, `the presentation's entry named ${name}`);
}

/** @param {Types.BlockView} block */
const getTapping = (block) => requireValue(block.cost?.tapping, "block.cost.tapping");

/** @param {Types.BlockView} block */
const getRating = (block) => requireValue(block.rating, "block.rating");

/** @type {(block: Types.BlockView, trial: Types.Trial) => Types.Item} */
const getItem = (block, trial) => getByName(getRating(block).items, trial.item);

/** @type {(block: Types.BlockView, trial: Types.Trial) => Types.AttributeView} */
const getAttribute = (block, trial) => getByName(getRating(block).attributes, trial.attribute);
