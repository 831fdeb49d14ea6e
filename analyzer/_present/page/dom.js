// Everything on the page is built here, and strings only ever become text nodes or attribute values.

/** @type {(children: Child[]) => (Node | string)[]} */
const present = (children) =>
  children.flatMap((child) => (Array.isArray(child) ? present(child) : child ? [child] : []));

/** @type {<Made extends Element>(element: Made, attributes: Attributes, children: Child[]) => Made} */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, String(value));
  }
  element.append(...present(children));
  return element;
}

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => HTMLElement} */
export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * Replaces an element's content. If that had the focus, what has the same `data-key` gets it.
 * @type {(id: string, ...children: Child[]) => void}
 */
export function show(id, ...children) {
  const [parent, focused] = [byId(id), document.activeElement];
  const key = parent.contains(focused) && focused?.getAttribute("data-key");
  parent.replaceChildren(...present(children));
  if (!key) return;
  const successor = parent.querySelector(`[data-key="${CSS.escape(key)}"]`) ?? byId("list");
  /** @type {HTMLElement} */ (successor).focus({ preventScroll: true });
}

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Rules mark code with backticks. @param {string} text */
export const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

/** @param {[string, Child][]} pairs */
export const factList = (pairs) =>
  html(
    "dl",
    {},
    pairs.map(([name, fact]) => fact && [html("dt", {}, name), html("dd", {}, fact)]),
  );

/** A line for a shell, with each word quoted if it needs that. @param {string[]} words */
export function command(...words) {
  const quoted = words.map((word) => (/^[\w%+,./:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`));
  return html("code", { class: "command" }, ["opgraph", ...quoted].join(" "));
}
