// Unpacks a program's graph. It stays compressed until it is shown.

import { byId } from "./dom.js";

/** @type {Map<number, Promise<GraphNode[]>>} */
const graphs = new Map();

/** @param {number} index */
export function graphOf(index) {
  const graph = graphs.get(index) ?? unpacked((byId("graphs").textContent ?? "").split(" ")[index]);
  graphs.set(index, graph);
  return graph;
}

/** @type {(packed: string) => Promise<GraphNode[]>} */
async function unpacked(packed) {
  const bytes = new Blob([Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0))]);
  const rows = await new Response(bytes.stream().pipeThrough(new DecompressionStream("gzip"))).json();
  /** @type {GraphNode[]} */
  const nodes = [];
  const namesakes = new Map();
  for (const [index, [role, title, type, value, opId, valueId, isDead, isTopLevel, lostAt, facts]] of rows.entries()) {
    const name = role === "output" || value === null ? `${role} ${title}` : value;
    namesakes.set(name, (namesakes.get(name) ?? 0) + 1);
    const key = namesakes.get(name) > 1 ? `${name} ${namesakes.get(name)}` : name;
    const stated = { role, title, type, value, opId, valueId, isDead, isTopLevel, lostAt, facts };
    nodes.push({ index, key, ...stated, reads: [], sources: [], readers: [] });
  }
  for (const node of nodes) {
    for (const [back, role, ...other] of rows[node.index].at(-1)) {
      const source = nodes[node.index - back];
      const [value, type] = other.length ? other : [source.value, source.type];
      node.reads.push({ source, role, value, type });
    }
    node.sources = [...new Set(node.reads.map((read) => read.source))];
    for (const source of node.sources) source.readers.push(node);
  }
  return nodes;
}

/** The results of a node that some of its readers take. @type {(node: GraphNode, readers: GraphNode[]) => Result[]} */
export function resultsTaken(node, readers) {
  const reads = readers.flatMap((reader) => reader.reads.filter((read) => read.source === node && read.value !== null));
  return [...new Map(reads.map((read) => [read.value, read])).values()];
}

/** @type {(nodes: GraphNode[], place: Place) => GraphNode | undefined} */
export function nodeAt(nodes, { opId, valueId, value }) {
  const computing = nodes.filter((node) => node.role !== "output");
  return (
    nodes.find((node) => node.opId !== null && node.opId === opId) ??
    computing.find((node) => node.valueId !== null && node.valueId === valueId) ??
    computing.find((node) => node.value === value) ??
    nodes.flatMap((node) => node.reads).find((read) => read.value === value)?.source ??
    nodes.find((node) => node.role !== "op" && node.title === value)
  );
}
