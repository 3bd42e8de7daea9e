// Shows one screen at a time, below a progress bar and a connection notice.

/** @import { Children } from "./dom.js" */
/** @import { Localizer, MessageValues } from "./localizer.js" */
import { watchConnection } from "./connection.js";
import { createElement } from "./dom.js";
import { suspendTaskClock } from "./timing.js";

const DOUBLE_PRESS_MS = 700;

// Tracked for the whole page, since the first press may be on another screen or in a dialog.
let firstEnterTime = -Infinity;
addEventListener(
  "keydown",
  ({ key, timeStamp }) => {
    if (key === "Enter" && timeStamp - firstEnterTime > DOUBLE_PRESS_MS) firstEnterTime = timeStamp;
  },
  { capture: true },
);

export class ScreenManager {
  #listenerController = new AbortController();
  #isClosed = false;
  #progressBar = createElement("progress", { hidden: "" });
  #unwatchConnection;

  /** @param {Localizer} localizer */
  constructor(localizer) {
    this.localizer = localizer;
    this.currentScreen = createElement("section");
    const notice = createElement("p", { class: "notice", role: "status" });
    this.root = createElement(
      "div",
      { class: "stage" },
      this.#progressBar,
      notice,
      this.currentScreen,
    );
    this.#unwatchConnection = watchConnection((isConnected) => {
      notice.textContent = isConnected ? "" : localizer.formatMessage("offline");
    });
  }

  /** Detaches `root` and disables all listeners, so a pending prompt never resolves. */
  close() {
    this.#isClosed = true;
    this.#listenerController.abort();
    this.#unwatchConnection();
    this.root.remove();
  }

  /** @param {number} fraction */
  setProgress(fraction) {
    this.#progressBar.hidden = false;
    this.#progressBar.value = fraction;
    this.#progressBar.setAttribute("aria-label", this.localizer.formatMessage("progress"));
  }

  /**
   * Replaces the current screen, and focuses the new one so that a screen reader announces it.
   * @param {string} name
   * @param {Children[]} children
   */
  showScreen(name, ...children) {
    this.#listenerController.abort();
    if (!this.#isClosed) this.#listenerController = new AbortController();
    const screen = createElement("section", { class: "screen", "data-screen": name }, ...children);
    const isConsecutiveTrial = name === "trial" && this.currentScreen.dataset.screen === "trial";
    this.currentScreen.replaceWith(screen);
    this.currentScreen = screen;
    if (!isConsecutiveTrial && !this.#isClosed) scrollTo(0, 0);
    this.focusScreen();
    return screen;
  }

  focusScreen() {
    const screen = this.currentScreen;
    /** @type {HTMLElement | null} */
    const target = screen.querySelector("[data-focus]") ?? screen.querySelector("h1");
    target?.setAttribute("tabindex", "-1");
    target?.focus({ preventScroll: true });
  }

  showLoading() {
    this.showScreen("loading", this.createMessage("loading"));
  }

  /** @param {Promise<unknown> | null} promise */
  showLoadingUntil(promise) {
    this.showLoading();
    return promise;
  }

  /** Resolves when the participant presses the retry button. */
  showFailure() {
    return this.showPrompt("failure", this.createMessage("failure_title", "failure"), [
      "try_again",
    ]);
  }

  /**
   * The listener is removed when the screen is replaced.
   * @template {keyof GlobalEventHandlersEventMap} Type
   * @param {EventTarget} target
   * @param {Type} type
   * @param {(event: GlobalEventHandlersEventMap[Type]) => void} listener
   * @param {AddEventListenerOptions} options
   */
  addListener(target, type, listener, options = {}) {
    const { signal } = this.#listenerController;
    target.addEventListener(type, /** @type {EventListener} */ (listener), { ...options, signal });
  }

  /**
   * Ignores auto-repeat, browser shortcuts, and key presses while a dialog is open.
   * @param {string[]} keyCodes Values of `KeyboardEvent.code`.
   * @param {(event: KeyboardEvent) => void} listener
   */
  addKeyListener(keyCodes, listener) {
    this.addListener(document, "keydown", (event) => {
      const isShortcut = event.altKey || event.ctrlKey || event.metaKey;
      if (!keyCodes.includes(event.code) || isShortcut) return;
      if (document.querySelector("dialog[open]")) return;
      // Enter and Space keep their default action on a focused link or button.
      const isActivationKey = event.key === "Enter" || event.key === " ";
      if (isActivationKey && isControlEvent(event)) return;
      event.preventDefault();
      if (!event.repeat) listener(event);
    });
  }

  /**
   * Shows a screen with one button for each action, and resolves with the selected action.
   * @param {string} name
   * @param {Children[]} children
   * @param {string[]} actions Wording keys. The first is the primary action.
   * @returns {Promise<string>}
   */
  showPrompt(name, children, actions = ["go_on"]) {
    const buttons = actions.map((action, index) =>
      createButton(this.localizer, action, { isPrimary: index === 0 }),
    );
    this.showScreen(name, ...children, createElement("div", { class: "actions" }, buttons));
    return new Promise((resolve) => {
      for (const [index, button] of buttons.entries()) {
        // The second click of a double click would skip a screen.
        this.addListener(button, "click", (event) => {
          if (event.detail < 2) resolve(actions[index]);
        });
      }
      if (actions.length > 1) return;
      // A second press of Enter within DOUBLE_PRESS_MS would also skip a screen.
      this.addKeyListener(["Enter", "NumpadEnter"], ({ timeStamp }) => {
        if (timeStamp === firstEnterTime) resolve(actions[0]);
      });
    });
  }

  /**
   * Returns a heading and an optional paragraph.
   * @param {string} titleKey
   * @param {string | null} [textKey]
   * @param {MessageValues} [values]
   */
  createMessage(titleKey, textKey, values) {
    const { localizer } = this;
    return [
      createElement("h1", {}, localizer.formatMessage(titleKey, values)),
      textKey && createElement("p", {}, localizer.formatMessage(textKey, values)),
    ];
  }
}

/**
 * Whether the event's target is in a link, or in a button other than the tapping pad.
 * @param {Event} event
 */
export function isControlEvent({ target }) {
  return target instanceof Element && target.closest("a, button:not(.pad)") !== null;
}

/**
 * @param {Localizer} localizer
 * @param {string} action The label's wording key.
 */
export function createButton(localizer, action, { isPrimary = false } = {}) {
  return createElement(
    "button",
    { type: "button", class: isPrimary ? "button primary" : "button", "data-action": action },
    localizer.formatMessage(action),
  );
}

/**
 * Asks for confirmation of an irreversible action, with the task clock suspended. The default
 * button cancels.
 * @param {Localizer} localizer
 * @param {string} questionKey
 * @param {string} warningKey
 * @param {string} action
 * @returns {Promise<boolean>}
 */
export function showConfirmDialog(localizer, questionKey, warningKey, action) {
  const cancelButton = createButton(localizer, "go_back", { isPrimary: true });
  const confirmButton = createButton(localizer, action);
  const dialog = createElement(
    "dialog",
    { "aria-labelledby": "tradeoff-confirm" },
    createElement("h2", { id: "tradeoff-confirm" }, localizer.formatMessage(questionKey)),
    createElement("p", {}, localizer.formatMessage(warningKey)),
    createElement("div", { class: "actions" }, cancelButton, confirmButton),
  );
  document.body.append(dialog);
  dialog.showModal();
  const result = new Promise((resolve) => {
    /** @param {boolean} isConfirmed */
    const closeDialog = (isConfirmed) => {
      dialog.close();
      dialog.remove();
      resolve(isConfirmed);
    };
    // The `close` event alone fires a frame later, and input during that frame would be lost.
    cancelButton.onclick = () => closeDialog(false);
    dialog.oncancel = () => closeDialog(false);
    dialog.onclose = () => closeDialog(false);
    confirmButton.onclick = () => closeDialog(true);
  });
  return suspendTaskClock(result);
}
