// Detects taps among key presses, clicks and touches, and counts them.

/** @import { ScreenManager } from "./screen_manager.js" */
import { isControlEvent } from "./screen_manager.js";
import { getTaskTime, isTaskSuspended } from "./timing.js";

// A contact is resting, not tapping, if it lasts this long or spans this many complete taps.
const RESTING_MS = 1000;
const RESTING_TAP_COUNT = 3;

/**
 * Calls `onTap` for the space bar, and for clicks and touches anywhere on the page, until the
 * screen is replaced. `time` is that of the press, on the task clock.
 * @param {ScreenManager} screens
 * @param {(tap: {time: number, device: string}) => void} onTap
 */
export function listenForTaps(screens, onTap) {
  /** @type {Map<number, number>} */
  const pressTimesByPointer = new Map();
  /** @type {number[]} */
  const tapTimes = [];
  let suppressesClick = false;
  /** @type {(time: number, device: string) => void} */
  const emitTap = (time, device) => {
    tapTimes.push(time);
    onTap({ time, device });
  };
  screens.addKeyListener(["Space"], (event) => emitTap(getTaskTime(event.timeStamp), "keyboard"));
  screens.addListener(document, "pointerdown", (event) => {
    suppressesClick = false;
    if (event.button !== 0 || isTaskSuspended()) return;
    const isMouse = event.pointerType === "mouse";
    // Once the round has started, a touch on a link or button counts as a tap.
    suppressesClick = !isMouse && tapTimes.length > 0;
    if (!suppressesClick && isControlEvent(event)) return;
    if (isMouse) emitTap(getTaskTime(event.timeStamp), "mouse");
    else pressTimesByPointer.set(event.pointerId, getTaskTime(event.timeStamp));
  });
  // A touch counts on release, so that a thumb that holds the phone does not start the timer.
  screens.addListener(document, "pointerup", ({ pointerId, pointerType, timeStamp }) => {
    const pressTime = pressTimesByPointer.get(pointerId);
    if (pressTime === undefined) return;
    pressTimesByPointer.delete(pointerId);
    const spannedCount = tapTimes.filter((time) => time > pressTime).length;
    const heldMs = getTaskTime(timeStamp) - pressTime;
    if (heldMs < RESTING_MS && spannedCount < RESTING_TAP_COUNT) emitTap(pressTime, pointerType);
  });
  /** @param {MouseEvent} event */
  const suppressClick = (event) => {
    if (!suppressesClick || event.detail === 0) return;
    event.preventDefault();
    event.stopPropagation();
  };
  screens.addListener(document, "click", suppressClick, { capture: true });
  // A long press would open the context menu and cancel the other contacts.
  screens.addListener(document, "contextmenu", (event) => event.preventDefault());
}

/**
 * One round's tap count. The participant may switch devices, but two concurrent devices count as
 * the faster one, since a key in one hand and a mouse in the other would halve the effort.
 */
export class TapCounter {
  /** @type {Map<string | null, number>} */
  #countsByDevice = new Map();
  /** @type {string | null} */
  #lastDevice = null;
  #countWithoutSwitches = 0;
  /** @type {string | null} The device with the most taps. */
  device = null;

  /** @param {string} device */
  addTap(device) {
    const deviceCount = (this.#countsByDevice.get(device) ?? 0) + 1;
    if (deviceCount > (this.#countsByDevice.get(this.device) ?? 0)) this.device = device;
    this.#countsByDevice.set(device, deviceCount);
    if (device === (this.#lastDevice ?? device)) this.#countWithoutSwitches++;
    this.#lastDevice = device;
  }

  get count() {
    return Math.max(this.#countWithoutSwitches, ...this.#countsByDevice.values());
  }
}
