// A picture of the graph around some nodes, and a panel about the chosen node, from which the reader steps on.

import { command, factList, firstFew, html, show } from "./dom.js";
import { resultsTaken } from "./graph.js";
import { drawPicture } from "./picture.js";
import { around } from "./surroundings.js";

const STEPS_SHOWN = 12;

export class Explorer {
  figure = html("figure", {});
  panel = html("section", { class: "panel", "aria-label": "The chosen op", tabindex: -1, hidden: "" });
  /** @type {ReturnType<typeof drawPicture> | undefined} */
  #picture;

  /**
   * @param {GraphNode[]} nodes
   * @param {GraphNode[]} centres what it is about, with the main node last
   * @param {string | null} path the program's file
   * @param {(address: {node: string, result: string}) => void} go
   */
  constructor(nodes, centres, path, go) {
    this.nodes = nodes;
    this.centres = centres;
    this.path = path;
    /** @type {(node: GraphNode, result?: Result) => void} */
    this.choose = (node, result) =>
      go({ node: node.key, result: result?.value === node.value ? "" : (result?.value ?? "") });
  }

  /** Shows the node that an address names, if any. The figure must be on the page. @param {{node: string, result: string}} address */
  showNode({ node: key, result }) {
    const chosen = this.nodes.find((node) => node.key === key);
    const centre = this.centres[this.centres.length - 1];
    // A picture that has the node stays as it is, with its zoom.
    if (!this.#picture?.boxes.has(chosen ?? centre)) this.#draw(around(centre, this.centres));
    if (chosen && !this.#picture?.boxes.has(chosen)) this.#draw(around(chosen, []));
    for (const [node, box] of this.#picture?.boxes ?? []) box.classList.toggle("chosen", node === chosen);
    this.panel.hidden = !chosen;
    show(this.panel, chosen && this.#facts(chosen, result));
    if (chosen) this.panel.scrollIntoView({ block: "nearest" });
  }

  /** Takes the picture's listeners off the document. */
  release() {
    this.#picture?.release();
  }

  /** @param {GraphNode[]} candidates */
  #draw(candidates) {
    this.release();
    this.#picture = drawPicture(this.figure, candidates, this.centres, this.choose);
  }

  /** @type {(node: GraphNode, resultName: string) => Child} */
  #facts(node, resultName) {
    const results = resultsTaken(node, node.readers);
    const result = results.find((each) => each.value === resultName) ?? node;
    /** @type {(key: string, click: () => void, ...texts: string[]) => HTMLElement} */
    const step = (key, click, role, title, type) =>
      html(
        "button",
        { class: "step", "data-key": key, click },
        role && html("i", {}, role),
        html("b", {}, title),
        type && html("span", {}, type),
      );
    const reads = node.reads.map((read, place) =>
      step(`source ${place}`, () => this.choose(read.source, read), read.role, read.source.title, read.type),
    );
    const readers = node.readers.map((reader, place) =>
      step(`reader ${place}`, () => this.choose(reader), "", reader.title),
    );
    const others = results
      .filter((each) => each.value !== result.value)
      .map((other, place) =>
        step(`result ${place}`, () => this.choose(node, other), "", other.value ?? "", other.type),
      );
    const canEnd = result.value && node.isTopLevel && node.role === "op";
    return [
      html("h3", {}, node.title),
      factList([
        ["Reads", reads.length > 0 && firstFew(reads, STEPS_SHOWN)],
        ["Read by", readers.length > 0 && firstFew(readers, STEPS_SHOWN)],
        ["Result", [result.value, result.type].filter(Boolean).join(": ")],
        ["Other results", others.length > 0 && firstFew(others, STEPS_SHOWN)],
        ...node.facts,
      ]),
      canEnd && this.path && command("prune", this.path, `--to=${result.value}`, "-o", "part"),
    ];
  }
}
