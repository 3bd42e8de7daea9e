// A phase's instructions and its comprehension check.

/** @import { ScreenManager } from "./screen_manager.js" */
/** @import { ClientSession } from "./tradeoff.js" */
/** @import { PhaseView, Question } from "./types.d.ts" */
import { createElement, createProse } from "./dom.js";
import { createButton } from "./screen_manager.js";

/**
 * Returns whether the participant passed the check. Only the first phase limits attempts, so no
 * participant is screened out after a trial. The server counts failures, so a reload adds no
 * attempt.
 * @param {ClientSession} session
 * @param {ScreenManager} screens
 * @param {PhaseView} phase
 * @param {string} checkName
 */
export async function runInstructions(session, screens, phase, checkName) {
  const { localizer } = screens;
  const phases = session.presentation.blocks.flatMap((block) => block.phases);
  const partNumbers = { part: phases.indexOf(phase) + 1, parts: phases.length };
  const isFirstPhase = phase === phases[0];
  const maxAttempts = (isFirstPhase && session.presentation.attempts) || Infinity;
  const getFailureCount = () => session.view.failed_checks[checkName] ?? 0;
  const getRemainingAttempts = () => maxAttempts - getFailureCount();
  let showsFailure = getFailureCount() > 0;
  while (session.trial && getRemainingAttempts() > 0) {
    for (const html of phase.instructions_html) {
      await screens.showPrompt("instructions", [
        phases.length > 1 &&
          createElement("p", { class: "eyebrow" }, localizer.formatMessage("part", partNumbers)),
        createElement("h1", {}, localizer.formatMessage("instructions_title")),
        showsFailure &&
          createElement(
            "p",
            { class: "alert", role: "alert" },
            localizer.formatMessage("check_failed"),
          ),
        createProse(html),
      ]);
      showsFailure = false;
    }
    if (!phase.questions.length) return true;
    const outcome = await runCheck(screens, phase.questions, getRemainingAttempts() === 1);
    if (outcome === "reread") continue;
    const passed = outcome === "passed";
    const pendingReport = session.report({ kind: "comprehension", name: checkName, passed });
    // Before the first answer, the server may reject the report with the code "full".
    if (isFirstPhase) await screens.showLoadingUntil(pendingReport);
    if (passed) return true;
    showsFailure = true;
  }
  return false;
}

/**
 * @param {ScreenManager} screens
 * @param {Question[]} questions
 * @param {boolean} isLastAttempt
 * @returns {Promise<"passed" | "failed" | "reread">}
 */
function runCheck(screens, questions, isLastAttempt) {
  const submitButton = createButton(screens.localizer, "go_on", { isPrimary: true });
  submitButton.type = "submit";
  const rereadButton = createButton(screens.localizer, "check_reread");
  const form = createElement(
    "form",
    {},
    questions.map(({ question, options }, index) =>
      createElement(
        "fieldset",
        {},
        createElement("legend", {}, question),
        options.map((value) =>
          createElement(
            "label",
            {},
            createElement("input", { type: "radio", name: `q${index}`, value, required: "" }),
            value,
          ),
        ),
      ),
    ),
    createElement("div", { class: "actions" }, submitButton, rereadButton),
  );
  const textKey = isLastAttempt ? "check_last_attempt" : null;
  screens.showScreen("check", screens.createMessage("check_title", textKey), form);
  return new Promise((resolve) => {
    screens.addListener(rereadButton, "click", (event) => {
      if (event.detail < 2) resolve("reread");
    });
    screens.addListener(form, "submit", (event) => {
      event.preventDefault();
      const formData = new FormData(form);
      const passed = questions.every(({ answer }, index) => formData.get(`q${index}`) === answer);
      resolve(passed ? "passed" : "failed");
    });
  });
}
