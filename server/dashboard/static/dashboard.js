// Progressive enhancement: local times, copy buttons, confirmations, size checks and live updates.

const REFRESH_INTERVAL_MS = 3000;
const REFRESH_TIMEOUT_MS = 20_000;
const COPIED_LABEL_MS = 2000;
const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** @param {ParentNode} root */
function localizeTimes(root) {
  for (const time of root.querySelectorAll("time")) {
    time.textContent = dateFormat.format(new Date(time.dateTime));
  }
}

/**
 * @param {HTMLElement} button
 * @param {string} inputId
 */
async function copyInputValue(button, inputId) {
  const input = /** @type {HTMLInputElement} */ (document.getElementById(inputId));
  input.select();
  // navigator.clipboard is undefined outside a secure context.
  await (navigator.clipboard?.writeText(input.value) ?? document.execCommand("copy"));
  button.textContent = "Copied";
  setTimeout(() => {
    button.textContent = "Copy";
  }, COPIED_LABEL_MS);
}

/**
 * Cancels `event` if `element` has a data-confirm question and the user declines it.
 * @param {Event} event
 * @param {Element | null} element
 */
function confirmAction(event, element) {
  const question = element?.getAttribute("data-confirm");
  if (question && !confirm(question)) event.preventDefault();
}

/** @param {HTMLInputElement | HTMLTextAreaElement} field */
function validateFieldSize(field) {
  const maxBytes = Number(field.dataset.maxBytes);
  if (!maxBytes) return;
  const files = field instanceof HTMLInputElement ? field.files : null;
  // A form submits each line break as CRLF.
  const { size } = new Blob(files ? [...files] : [field.value.replaceAll("\n", "\r\n")]);
  field.setCustomValidity(
    size > maxBytes ? `This is over the limit of ${maxBytes / 2 ** 20} MB.` : "",
  );
  field.reportValidity();
}

document.addEventListener("submit", (event) => {
  if (event.target instanceof Element) confirmAction(event, event.target);
});
document.addEventListener("click", (event) => {
  const { target } = event;
  if (target instanceof Element) confirmAction(event, target.closest("a"));
  if (target instanceof HTMLElement && target.dataset.copy)
    copyInputValue(target, target.dataset.copy);
});
document.addEventListener("change", ({ target }) => {
  if (target instanceof HTMLInputElement || target instanceof HTMLTextAreaElement)
    validateFieldSize(target);
});
// A browser does not scroll to a focused field that is partly visible, as under the button bar.
document.addEventListener("focusin", ({ target }) => {
  const buttonBar = document.querySelector(".sticky");
  if (!buttonBar || !(target instanceof Element)) return;
  if (buttonBar.contains(target) || target.matches(":active")) return;
  if (target.getBoundingClientRect().bottom > buttonBar.getBoundingClientRect().top) {
    target.scrollIntoView({ block: "nearest" });
  }
});

// The page is polled while it has a data-live region. A data-follows region is updated by the same
// responses, but does not keep the polling active.
const REGION_SELECTOR = "[data-live], [data-follows]";
const SUBMISSION_SELECTOR = 'input[name="submission"]';
const submissionId = document.querySelector(SUBMISSION_SELECTOR)?.getAttribute("value") ?? "";
const serverHtmlById = new Map(
  Array.from(document.querySelectorAll(REGION_SELECTOR), ({ id, outerHTML }) => [id, outerHTML]),
);

/**
 * Pairs the matches of `selector` in the two regions by index.
 * @param {Element} oldRegion
 * @param {Element} newRegion
 * @param {string} selector
 */
function pairElements(oldRegion, newRegion, selector) {
  /** @type {NodeListOf<HTMLElement>} */
  const newElements = newRegion.querySelectorAll(selector);
  return [...oldRegion.querySelectorAll(selector)]
    .slice(0, newElements.length)
    .map((oldElement, index) => ({ oldElement, newElement: newElements[index] }));
}

/**
 * Preserves open details, scroll offsets and the focus. Skips a region with selected text.
 * @param {Element} oldRegion
 * @param {Element} newRegion
 */
function replaceRegion(oldRegion, newRegion) {
  const selection = getSelection();
  const hasSelection =
    selection && !selection.isCollapsed && oldRegion.contains(selection.anchorNode);
  if (serverHtmlById.get(oldRegion.id) === newRegion.outerHTML || hasSelection) return;
  serverHtmlById.set(oldRegion.id, newRegion.outerHTML);
  for (const { oldElement, newElement } of pairElements(oldRegion, newRegion, "details")) {
    newElement.toggleAttribute("open", oldElement.hasAttribute("open"));
  }
  const scrollOffsets = pairElements(oldRegion, newRegion, ".scroll").map(
    ({ oldElement, newElement }) => ({
      newElement,
      left: oldElement.scrollLeft,
      top: oldElement.scrollTop,
    }),
  );
  const focusedPair = pairElements(oldRegion, newRegion, "a, button, input, summary, .scroll").find(
    ({ oldElement, newElement }) =>
      oldElement === document.activeElement &&
      oldElement.ariaLabel === newElement.ariaLabel &&
      (oldElement.ariaLabel || oldElement.textContent === newElement.textContent),
  );
  localizeTimes(newRegion);
  oldRegion.replaceWith(newRegion);
  for (const { newElement, left, top } of scrollOffsets) newElement.scrollTo(left, top);
  focusedPair?.newElement.focus({ preventScroll: true });
}

/** Returns an error message for the banner, or "" on success. */
async function refreshRegions() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(REFRESH_TIMEOUT_MS) });
  if (response.redirected) return "You have been signed out. Reload the page to sign in.";
  if (!response.ok) return "This page could not be updated, so it may be out of date.";
  const newDocument = new DOMParser().parseFromString(await response.text(), "text/html");
  // Each response has a new submission id, which alone must not count as a change to a region.
  for (const input of newDocument.querySelectorAll(SUBMISSION_SELECTOR)) {
    input.setAttribute("value", submissionId);
  }
  for (const oldRegion of document.querySelectorAll(REGION_SELECTOR)) {
    const newRegion = newDocument.getElementById(oldRegion.id);
    if (newRegion) replaceRegion(oldRegion, newRegion);
  }
  return "";
}

async function pollForUpdates() {
  const banner = /** @type {HTMLElement} */ (document.getElementById("connection"));
  while (document.querySelector("[data-refreshes] [data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, REFRESH_INTERVAL_MS));
    if (document.hidden) continue;
    const errorMessage = await refreshRegions().catch(
      () => "The server is not answering. Trying again.",
    );
    if (banner.textContent !== errorMessage) banner.textContent = errorMessage;
    banner.hidden = !errorMessage;
  }
}

// Remove the `done` parameter, so that a reload does not repeat the success notice.
const pageUrl = new URL(location.href);
if (pageUrl.searchParams.has("done")) {
  pageUrl.searchParams.delete("done");
  history.replaceState(null, "", pageUrl);
}
localizeTimes(document);
pollForUpdates();
