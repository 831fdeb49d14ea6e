// What is shown is kept in the address, so that a view can be linked to, reloaded and gone back to.

/** @type {View} */
export const NO_VIEW = { tab: "", severity: "", rule: "", group: "", program: "", q: "", finding: "", node: "" };
export const view = { ...NO_VIEW };

// A frame in a notebook has no address of its own.
const hasAddress = location.protocol !== "about:";

/** @type {(changed: Set<string>) => void} */
let redraw = () => {};

/** @param {Partial<View>} changes */
function take(changes) {
  const changed = Object.entries(changes).filter(([key, value]) => view[/** @type {keyof View} */ (key)] !== value);
  Object.assign(view, changes);
  redraw(new Set(changed.map(([key]) => key)));
}

/** Small steps, such as typing, replace the last entry of the history. @type {(changes: Partial<View>, isSmall?: boolean) => void} */
export function go(changes, isSmall = false) {
  const address = `#${new URLSearchParams(Object.entries({ ...view, ...changes }).filter(([, value]) => value))}`;
  if (hasAddress) history[isSmall ? "replaceState" : "pushState"](null, "", address);
  take(changes);
}

/** @param {Partial<View>} changes */
export const filterBy = (changes) => go({ ...changes, tab: "", finding: "", node: "" }, "q" in changes);

/** @param {(changed: Set<string>) => void} draw */
export function follow(draw) {
  const addressed = () => ({ ...NO_VIEW, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) });
  Object.assign(view, addressed());
  redraw = draw;
  addEventListener("popstate", () => take(addressed()));
  draw(new Set(Object.keys(NO_VIEW)));
}
