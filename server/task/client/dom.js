// DOM helpers. A string child is always inserted as text, and a falsy child is omitted.

import { requireValue } from "./assertions.js";

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Child | Child[]} Children */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Children[]} children
 */
export function createElement(tag, attributes = {}, ...children) {
  return populateElement(document.createElement(tag), attributes, children);
}

/**
 * @param {keyof SVGElementTagNameMap} tag
 * @param {Attributes} attributes
 * @param {Children[]} children
 */
export function createSvgElement(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return populateElement(element, attributes, children);
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Children[]} children
 */
function populateElement(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  for (const child of children.flat()) {
    if (child) element.append(child);
  }
  return element;
}

/** @param {string} html Markdown rendered by the server, which has escaped any raw HTML in it. */
export function createProse(html) {
  const container = createElement("div", { class: "prose" });
  container.innerHTML = html;
  for (const link of container.querySelectorAll("a")) {
    link.target = "_blank";
    link.rel = "noreferrer";
  }
  return container;
}

/**
 * Throws if no element matches `selector`.
 * @param {ParentNode} root
 * @param {string} selector
 * @returns {HTMLElement}
 */
export function getElement(root, selector) {
  return requireValue(root.querySelector(selector), `querySelector('${selector}')`);
}
