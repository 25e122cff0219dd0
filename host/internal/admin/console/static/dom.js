// @ts-check
// The only way that text reaches a page. No string is ever parsed as markup.

/** @typedef {Node | string | number | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

// Whatever prints nothing, prints as a plain space or changes direction; space, tab and newline are left alone.
const unseen = /((?![ \t\n])[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])/u;

/** @param {string} character */
const spell = (character) => `\\u{${character.codePointAt(0)?.toString(16).toUpperCase().padStart(4, "0")}}`;

/**
 * Turns untrusted text into nodes, with each run of unseen characters spelled out and highlighted.
 * @param {string} value
 */
export function text(value) {
  const nodes = document.createDocumentFragment();
  /** @type {HTMLElement | null} */
  let run = null;
  value.split(unseen).forEach((part, index) => {
    if (index % 2 === 1) {
      run ??= nodes.appendChild(h("mark", { class: "unseen", title: "Invisible or direction-changing characters" }));
      run.append(spell(part));
    } else if (part) {
      run = null;
      nodes.append(part);
    }
  });
  return nodes;
}

/**
 * @template {Element} E
 * @param {E} element @param {Attributes} attributes @param {Child[]} children
 */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== false && value !== undefined) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/**
 * Replaces an element's children. Strings go through text().
 * @param {Element} element @param {Child[]} children
 */
export function fill(element, ...children) {
  const shown = children.filter((child) => child || child === 0);
  element.replaceChildren(...shown.map((child) => (child instanceof Node ? child : text(String(child)))));
}

/**
 * Makes an HTML element. A function attribute, such as onclick, is a listener.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag @param {Attributes} attributes @param {Child[]} children
 */
export const h = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export const svg = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Like fill, but keyboard focus moves to the new element with the same data-key.
 * @param {Element} element @param {Child[]} children
 */
export function redraw(element, ...children) {
  const key = element.contains(document.activeElement) && document.activeElement?.getAttribute("data-key");
  fill(element, ...children);
  const successor = key && element.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (successor instanceof HTMLElement) successor.focus({ preventScroll: true });
}

/** @param {string} id An element of index.html. */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
