// The only ways in which anything reaches the page.

/** @typedef {Node | string | false | undefined} Child */

const SVG_NAMES = ["svg", "g", "line", "path", "rect", "circle", "text"];

/**
 * Makes an element. A string among its children is always text, and never markup.
 * @param {string} name
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
function tag(name, attributes, ...children) {
  const element = SVG_NAMES.includes(name)
    ? document.createElementNS("http://www.w3.org/2000/svg", name)
    : document.createElement(name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, String(value));
  return fill(/** @type {HTMLElement} */ (element), ...children);
}

/**
 * Replaces an element's children.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
function fill(element, ...children) {
  element.replaceChildren(...children.filter((child) => child !== false && child !== undefined));
  return element;
}

/**
 * @param {Child} label
 * @param {() => void} action
 */
function button(label, action) {
  const element = tag("button", { type: "button" }, label);
  element.addEventListener("click", action);
  return element;
}

/** @param {Child[]} children */
function remark(...children) {
  return tag("p", { class: "quiet" }, ...children);
}

/** @param {Child[]} children */
function warning(...children) {
  return tag("p", { class: "warning" }, ...children);
}

/**
 * @param {string} kind
 * @param {string} text
 */
function pill(kind, text) {
  return tag("span", { class: `pill ${kind}` }, text);
}

/**
 * A part that scrolls by itself, also by keyboard.
 * @param {string} kind
 * @param {string} label
 * @param {Child[]} children
 */
function region(kind, label, ...children) {
  return tag("div", { class: kind, role: "region", tabindex: 0, "aria-label": label }, ...children);
}

/**
 * @param {string} label
 * @param {Element[]} headings
 * @param {Element} body
 */
function grid(label, headings, body) {
  return region("grid", label, tag("table", {}, tag("thead", {}, tag("tr", {}, ...headings)), body));
}
