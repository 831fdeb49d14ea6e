// What is shown is kept in the address, so that a view can be linked to, reloaded and gone back to. It names things by
// what they are, not by where they are listed, so that a link also holds in a later report.

export const NO_VIEW = {
  // An audit's tab, filters and chosen finding.
  tab: "",
  age: "",
  severity: "",
  rule: "",
  group: "",
  program: "",
  q: "",
  finding: "",
  // Its table of programs.
  find: "",
  sort: "",
  families: "",
  row: "",
  // A run's chosen origin or point.
  origin: "",
  point: "",
  // The chosen node with its chosen result, and on a page of two graphs the one that it is in.
  node: "",
  result: "",
  side: "",
};
export const view = { ...NO_VIEW };

// A frame in a notebook has no address of its own.
const hasAddress = location.protocol !== "about:";

/** @type {(changed: Set<string>) => void} */
let redraw = () => {};
let lastGesture = "";

/** @param {Partial<View>} changes */
const changedKeys = (changes) =>
  Object.entries(changes).flatMap(([key, value]) => (view[/** @type {keyof View} */ (key)] === value ? [] : [key]));

/** @param {Partial<View>} changes */
function take(changes) {
  const changed = new Set(changedKeys(changes));
  Object.assign(view, changes);
  redraw(changed);
}

/** @param {Partial<View>} changes */
const addressWith = (changes) =>
  `#${new URLSearchParams(Object.entries({ ...view, ...changes }).filter(([, value]) => value))}`;

/**
 * Takes a step that Back undoes. Steps in a row with one gesture, such as the letters of a search, count as one.
 * @type {(changes: Partial<View>, gesture?: string) => void}
 */
export function go(changes, gesture = "") {
  if (!changedKeys(changes).length) return;
  const goesOn = gesture && gesture === lastGesture;
  if (hasAddress) history[goesOn ? "replaceState" : "pushState"](null, "", addressWith(changes));
  lastGesture = gesture;
  take(changes);
}

/** Notes the reader's place in the view that is about to be left, for Back. @param {Partial<View>} place */
export function remember(place) {
  Object.assign(view, place);
  if (hasAddress) history.replaceState(null, "", addressWith({}));
}

/** @param {(changed: Set<string>) => void} draw */
export function follow(draw) {
  const addressed = () => ({ ...NO_VIEW, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });
  Object.assign(view, addressed());
  redraw = draw;
  addEventListener("popstate", () => {
    lastGesture = "";
    take(addressed());
  });
  draw(new Set(Object.keys(NO_VIEW)));
}
