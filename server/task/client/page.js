// The task page's entry point: link, consent, trials, withdrawal and ending.

/** @import { ClientSession } from "./tradeoff.js" */
/** @import { Entrance, LinkOptions } from "./types.d.ts" */
import { requireValue } from "./assertions.js";
import { StandardDisplay } from "./display.js";
import { createElement, createProse, getElement } from "./dom.js";
import { isExplainedRefusal, showEnding, showRefusal } from "./ending.js";
import { readSource } from "./links.js";
import { Localizer } from "./localizer.js";
import { createButton, ScreenManager, showConfirmDialog } from "./screen_manager.js";
import { isStoragePersistent } from "./storage.js";
import { join, Refusal, readLink, startAfresh, WITHDRAWAL_STEP } from "./tradeoff.js";

const REDIRECT_DELAY_MS = 3000;
/**
 * The warning's wording key for each status from which a participant can withdraw.
 * @type {Record<string, string>}
 */
const WITHDRAWAL_WARNINGS = {
  active: "withdraw_warning",
  finished: "withdraw_late_warning",
  expired: "withdraw_ended_warning",
  screened_out: "withdraw_ended_warning",
};

const entranceElement = getElement(document, "#entrance");
/** @type {Entrance} */
const entrance = JSON.parse(entranceElement.textContent);
const study = requireValue(entranceElement.dataset.study, "data-study");
const footer = getElement(document, "footer");
let localizer = new Localizer(entrance);
/** @type {ScreenManager} */
let screens;
/** @type {ClientSession | undefined} */
let currentSession;
/** @type {number | undefined} */
let redirectTimer;

function replaceScreenManager(replacement = new ScreenManager(localizer)) {
  screens?.close();
  screens = replacement;
  getElement(document, "main").replaceChildren(screens.root);
}

/** @param {LinkOptions} link */
async function joinStudy(link) {
  const { status, consent_html: consentHtml } = entrance;
  if (link.resume || (status === "open" && consentHtml === null)) return join({ study, ...link });
  const existingSession = await join({ study, ...link, create: false });
  if (existingSession) return existingSession;
  if (status !== "open") throw new Refusal({ status: 403, code: status });
  const consent = await requestConsent(requireValue(consentHtml, "entrance.consent_html"));
  screens.showLoading();
  return join({ study, ...link, consent });
}

/** @param {string} consentHtml */
async function requestConsent(consentHtml) {
  const contents = [screens.createMessage("consent_title"), createProse(consentHtml)];
  while ((await screens.showPrompt("consent", contents, ["agree", "decline"])) === "decline") {
    const isConfirmed = await showConfirmDialog(
      localizer,
      "decline_question",
      "decline_warning",
      "decline_confirm",
    );
    if (isConfirmed) return false;
  }
  return true;
}

/** @param {string} [pilotKey] Without it, the banner has no restart button. */
function showPilotBanner(pilotKey) {
  const banner = createElement("div", { class: "pilot" }, localizer.formatMessage("pilot"));
  if (pilotKey) {
    const restartButton = createButton(localizer, "pilot_again");
    restartButton.onclick = () => {
      startAfresh(study, { pilot: pilotKey });
      history.replaceState(null, "", `?${new URLSearchParams({ pilot: pilotKey })}`);
      location.reload();
    };
    banner.append(restartButton);
  }
  getElement(document, "header").prepend(banner);
}

/** @param {ClientSession} session */
function showWithdrawButton(session) {
  const button = createButton(localizer, "withdraw");
  footer.replaceChildren(button);
  button.onclick = async () => {
    if (redirectTimer) showEnding(session, screens);
    cancelRedirect();
    const warningKey = WITHDRAWAL_WARNINGS[session.view.status] ?? "withdraw_warning";
    const isConfirmed = await showConfirmDialog(
      localizer,
      "withdraw_question",
      warningKey,
      "withdraw_confirm",
    );
    if (isConfirmed) return withdrawSession(session).catch(handleError);
    // The dialog has restored the focus to this button, where Space would reopen it.
    button.blur();
    screens.focusScreen();
  };
}

function cancelRedirect() {
  clearTimeout(redirectTimer);
  redirectTimer = undefined;
}

/** @param {ClientSession} session */
async function withdrawSession(session) {
  cancelRedirect();
  footer.replaceChildren();
  replaceScreenManager();
  screens.showLoading();
  await session.leave("withdrawn");
  showEnding(session, screens);
}

async function main() {
  replaceScreenManager();
  screens.showLoading();
  const link = readLink();
  if (link.pilot) showPilotBanner(link.pilot);
  const session = await joinStudy(link);
  currentSession = session;
  if (session.view.pilot && !link.pilot) showPilotBanner();
  // Without localStorage, only the URL persists across a reload.
  if (!isStoragePersistent())
    history.replaceState(null, "", `#resume=${session.id}.${session.token}`);
  const { title, locale, direction } = session.presentation;
  document.title = title;
  getElement(document, "#title").textContent = title;
  document.documentElement.lang = locale;
  document.documentElement.dir = direction;
  const display = new StandardDisplay(session);
  localizer = display.localizer;
  replaceScreenManager(display.screens);
  const wasAlreadyEnded = !session.trial && !session.effort;
  showWithdrawButton(session);
  await session.run(display);
  // `withdrawSession` replaces `screens`, and shows the ending itself.
  if (screens === display.screens) finishSession(session, wasAlreadyEnded);
}

/**
 * @param {ClientSession} session
 * @param {boolean} wasAlreadyEnded Whether the session had ended before this page load.
 */
function finishSession(session, wasAlreadyEnded) {
  const { status, steps } = session.view;
  const ending = requireValue(session.view.ending, "session.view.ending");
  if (!(status in WITHDRAWAL_WARNINGS) || steps.includes(WITHDRAWAL_STEP)) footer.replaceChildren();
  // A redirect would hide a debrief, a bonus, a dialog, or the code that the participant reopened.
  const mustStay =
    ending.debrief_html ||
    ending.bonus ||
    document.querySelector("dialog[open]") ||
    wasAlreadyEnded;
  const redirectUrl = status === "finished" && !mustStay ? ending.redirect_url : null;
  showEnding(session, screens, { willRedirect: Boolean(redirectUrl) });
  if (redirectUrl)
    redirectTimer = setTimeout(() => location.assign(redirectUrl), REDIRECT_DELAY_MS);
}

/** @param {unknown} error */
async function handleError(error) {
  footer.replaceChildren();
  replaceScreenManager();
  if (isExplainedRefusal(error)) {
    const exit = currentSession?.presentation.exit ?? entrance.exits[readSource()];
    return showRefusal(screens, error.code, exit);
  }
  console.error(error);
  currentSession?.reportError(error);
  await screens.showFailure();
  location.reload();
}

// A resume link that is pasted into this tab changes only the fragment, which loads no page.
addEventListener("hashchange", () => location.reload());
main().catch(handleError);
