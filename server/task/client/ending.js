// The last screen: why the session ended or was refused, and the participant's next step.

/** @import { Localizer } from "./localizer.js" */
/** @import { ScreenManager } from "./screen_manager.js" */
/** @import { ClientSession } from "./tradeoff.js" */
/** @import { BonusView, Exit } from "./types.d.ts" */
import { requireValue } from "./assertions.js";
import { Refusal } from "./connection.js";
import { createElement, createProse } from "./dom.js";
import { createButton } from "./screen_manager.js";
import { WITHDRAWAL_STEP } from "./tradeoff.js";

const DEBRIEF_STEP = "debriefed";

/**
 * The wording key for each `Refusal.code` that is shown to the participant.
 * @type {Record<string, string>}
 */
const REFUSAL_KEYS = {
  draft: "draft",
  paused: "paused",
  closed: "closed",
  full: "full",
  already_participated: "already_participated",
  key_differs: "changed_device",
  bad_link: "bad_link",
  unauthorized: "bad_link",
  wrong_pilot_key: "bad_link",
  no_such_study: "bad_link",
};
// The text for each of these says how to continue, so the exit link is the secondary action.
const RECOVERABLE_REASONS = ["expired", "paused", "changed_device", "bad_link"];

/**
 * @param {unknown} error
 * @returns {error is Refusal}
 */
export function isExplainedRefusal(error) {
  return error instanceof Refusal && Object.hasOwn(REFUSAL_KEYS, error.code);
}

/**
 * @param {ScreenManager} screens
 * @param {string} code A key of `REFUSAL_KEYS`.
 * @param {Exit} exit For this participant's recruiter.
 */
export function showRefusal(screens, code, exit) {
  const { localizer } = screens;
  const key = REFUSAL_KEYS[code];
  const retryButton =
    key === "paused" ? createButton(localizer, "try_again", { isPrimary: true }) : null;
  const screen = screens.showScreen(
    "unavailable",
    screens.createMessage("unavailable_title", key),
    createExit(localizer, exit, key, retryButton),
  );
  screen.dataset.status = code;
  if (retryButton) screens.addListener(retryButton, "click", () => location.reload());
}

/**
 * @param {ClientSession} session
 * @param {ScreenManager} screens
 */
export function showEnding(session, screens, { willRedirect = false } = {}) {
  const { localizer } = screens;
  const { status, steps } = session.view;
  const ending = requireValue(session.view.ending, "session.view.ending");
  if (status === "full") return showRefusal(screens, status, ending);
  const { code, debrief_html: debriefHtml, bonus } = ending;
  const withdrewAfterEnd =
    ["finished", "screened_out"].includes(status) && steps.includes(WITHDRAWAL_STEP);
  if (status === "finished") screens.setProgress(1);
  const screen = screens.showScreen(
    "ending",
    screens.createMessage(`${status}_title`, withdrewAfterEnd ? "withdrawn_late" : status),
    debriefHtml && [
      createElement("h2", {}, localizer.formatMessage("about_title")),
      createProse(debriefHtml),
    ],
    bonus && createElement("p", { class: "lead" }, describeBonus(localizer, bonus)),
    code &&
      createElement(
        "p",
        { class: "code" },
        localizer.formatMessage(status === "finished" ? "your_code" : "exit_code"),
        " ",
        createElement("code", { translate: "no" }, code),
      ),
    createExit(localizer, ending, status),
    willRedirect && createElement("p", { role: "status" }, localizer.formatMessage("leaving_soon")),
    status !== "declined" &&
      createElement(
        "p",
        { class: "hint" },
        localizer.formatMessage("reference", { id: session.id }),
      ),
  );
  screen.dataset.status = status;
  // An expired session can be reopened, and the lab must know which answers followed the debrief.
  if (status === "expired" && debriefHtml && !steps.includes(DEBRIEF_STEP)) {
    session.report({ kind: "step", name: DEBRIEF_STEP }, DEBRIEF_STEP);
  }
}

/**
 * Returns the next step's text and the link to the recruiter.
 * @param {Localizer} localizer
 * @param {Exit} exit
 * @param {string} reason A session status, or a value of `REFUSAL_KEYS`.
 * @param {HTMLButtonElement | null} [retryButton]
 */
function createExit(localizer, { next_step: nextStep, redirect_url: url }, reason, retryButton) {
  const isRecoverable = RECOVERABLE_REASONS.includes(reason);
  const isProlific = nextStep === "return_submission" || nextStep === "submit_code";
  const recoverableTextKey = isProlific ? "next_return_submission_if_stuck" : null;
  const textKey = isRecoverable ? recoverableTextKey : `next_${nextStep}`;
  let labelKey = isProlific ? "back_to_prolific" : "back_to_recruiter";
  if (nextStep === "complete") labelKey = "leave";
  const attributes = { class: isRecoverable ? "button" : "button primary", rel: "noreferrer" };
  const link =
    url &&
    createElement(
      "a",
      { ...attributes, href: url, "data-action": "leave" },
      localizer.formatMessage(labelKey),
    );
  return [
    textKey && createElement("p", { class: "next" }, localizer.formatMessage(textKey)),
    (link || retryButton) && createElement("div", { class: "actions" }, retryButton, link),
  ];
}

/**
 * @param {Localizer} localizer
 * @param {BonusView} bonus
 */
function describeBonus(localizer, { amount, currency, delay_days: days, zero_reason: reason }) {
  if (amount === 0) {
    const keys = reason ? ["bonus_not_won", `bonus_zero_${reason}`] : ["bonus_not_won"];
    return keys.map((key) => localizer.formatMessage(key)).join(" ");
  }
  return localizer.formatMessage(days ? "bonus_won_later" : "bonus_won", {
    amount: localizer.formatMoney(amount, [], currency),
    when: localizer.formatDelay(days).text,
  });
}
