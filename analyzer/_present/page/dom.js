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

/** What Python has packed into the page. */
export const pageData = JSON.parse(byId("data").textContent ?? "");

/**
 * Replaces the content of an element, or of the one with that id. If the focus was in there, what has the same
 * `data-key` gets it, or else the nearest element around that can.
 * @type {(where: string | HTMLElement, ...children: Child[]) => void}
 */
export function show(where, ...children) {
  const [parent, focused] = [typeof where === "string" ? byId(where) : where, document.activeElement];
  const hadFocus = focused !== parent && parent.contains(focused);
  parent.replaceChildren(...present(children));
  if (!hadFocus) return;
  const twin = parent.querySelector(`[data-key="${CSS.escape(focused?.getAttribute("data-key") ?? "")}"]`);
  /** @type {HTMLElement | null} */ (twin ?? parent.closest("[tabindex]") ?? byId("list"))?.focus({
    preventScroll: true,
  });
}

/** Such as 1.23M. */
export const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 }).format;

/** The first of some items, and a way to open the others. @type {(items: HTMLElement[], count: number) => Child} */
export const firstFew = (items, count) => [
  items.slice(0, count),
  items.length > count &&
    html("details", {}, html("summary", {}, `${number(items.length - count)} more`), items.slice(count)),
];

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Rules mark code with backticks. @param {string} text */
export const withCode = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));

/** Names differ most at their ends, so it is the part before the end that gives way. @param {string} name */
export const keepingEnd = (name) =>
  html(
    "span",
    { class: "name", title: name },
    [[...name].slice(0, -14), [...name].slice(-14)].map((part) => html("span", {}, part.join(""))),
  );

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
