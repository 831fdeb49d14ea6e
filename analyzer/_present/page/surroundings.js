// Chooses the few nodes that a picture shows.

const MOST_NODES = 12;
const MOST_LOST = 6;
const BRANCHING = 3;

/** @param {GraphNode} node */
export const isMinor = (node) => node.role === "parameter" || node.role === "constant";

/** The parameters whose gradients are lost at the op, each with a shortest way to it. @param {GraphNode} cut */
function lostAt(cut) {
  /** @type {Map<GraphNode, GraphNode | undefined>} */
  const onward = new Map([[cut, undefined]]);
  for (const node of onward.keys())
    for (const source of node.sources) if (!onward.has(source)) onward.set(source, node);
  const shown = [];
  for (const lost of [...onward.keys()]
    .filter((node) => node.lostAt !== null && node.lostAt === cut.opId)
    .slice(0, MOST_LOST)) {
    const way = [];
    for (let node = /** @type {GraphNode | undefined} */ (lost); node; node = onward.get(node)) way.unshift(node);
    shown.push(...way);
  }
  return shown;
}

/**
 * Three steps up and two down, the nearest first. Around a lost gradient, only the parameters that lose it.
 * @type {(centre: GraphNode, wanted: GraphNode[]) => GraphNode[]}
 */
export function around(centre, wanted) {
  const lost = lostAt(centre);
  const shown = new Set([centre, ...wanted.slice(-MOST_NODES).reverse(), ...lost]);
  const room = shown.size + (lost.length ? 4 : MOST_NODES - 1);
  /** @type {(nodes: GraphNode[]) => GraphNode[]} */
  const admitted = (nodes) =>
    nodes
      .filter((node) => !(lost.length && isMinor(node)))
      .sort((a, b) => +isMinor(a) - +isMinor(b))
      .slice(0, BRANCHING)
      .filter((node) => shown.size < room && shown.add(node));
  let [above, below] = [[centre], [centre]];
  for (let step = 0; step < 3; step++) {
    above = above.flatMap((node) => admitted(node.sources));
    below = step < 2 ? below.flatMap((node) => admitted(node.readers)) : [];
  }
  return [...shown];
}
