// The libraries in vendor/, and the data that report_page.py and run_page.py pack.

declare const dagre: typeof import("@dagrejs/dagre");
declare const Panzoom: typeof import("@panzoom/panzoom").default;
declare const uPlot: typeof import("uplot");

interface Rule {
  id: string;
  title: string;
  precision: string;
  description: string;
  /** Why it did not run, if it did not. */
  skipped: string;
}

interface Program {
  /** Its name in an address. */
  key: string;
  label: string;
  path: string;
  format: string;
  ops: number;
  /** A number or a formula. Empty if unknown. */
  macs: string;
  hasUncountedOps: boolean;
  parameters: number | null;
  family: string;
  /** Its value of the label that the audit is grouped by. */
  group: string;
  graph: number | null;
  isUnreadable: boolean;
  /** Those that apply to it, each with the verdict for when it has no finding. */
  targets: Record<string, string>;
  versions: [name: string, parameters: number | null, errors: number | null, warnings: number | null][];
  /** The targets for which a baseline or a waiver accepts an error. An empty text stands for all. */
  accepted: string[];
  findings: Finding[];
}

interface Finding {
  /** Its name in an address. */
  key: string;
  severity: string;
  rule: Rule;
  program: Program;
  opId: number | null;
  valueId: number | null;
  /** The command that mends it, if one does. */
  fix: string;
  message: string;
  remedy: string;
  place: string;
  layer: string;
  source: string;
  target: string;
  acceptedBy: string;
  words: string;
}

/** A result of a node. */
interface Result {
  value: string | null;
  type: string;
}

/** An operand: a result of the source, in some role. */
interface Read extends Result {
  source: GraphNode;
  role: string;
}

/** Its own value and type are those of its main result. */
interface GraphNode extends Result {
  index: number;
  /** Its name in an address. */
  key: string;
  role: string;
  title: string;
  opId: number | null;
  valueId: number | null;
  isDead: boolean;
  isTopLevel: boolean;
  /** For a parameter without a gradient, the op at which that is lost. */
  lostAt: number | null;
  facts: [string, string][];
  /** Whether a run saw a NaN or an infinity in it. */
  isBad?: boolean;
  reads: Read[];
  sources: GraphNode[];
  readers: GraphNode[];
}

/** Says which node of a graph is meant, by whatever is known of it. */
interface Place {
  opId?: number | null;
  valueId?: number | null;
  value?: string;
  /** The ops that belong with it. */
  opIds?: number[];
}

/** A tensor, a pair of tensors or a layer. It has a value for each series, and a place in each graph. */
interface Point {
  name: string;
  op: string;
  layer: string;
  values: (number | null)[];
  text: string;
  isBad: boolean;
  places: Place[];
}

interface Origin {
  /** That of its point. */
  name: string;
  title: string;
  message: string;
  /** The names of the tensors on a way from it to an output. */
  path: string[];
  places: Place[];
}

interface Bars {
  title: string;
  unit: string;
  series: string[];
  rows: [string, ...(number | null)[]][];
}

interface RunPage {
  headline: string;
  tone: string;
  lines: string[];
  plot: { title: string; caption: string; scale: "log" | "signed"; series: string[]; dotted?: string; bad: string };
  points: Point[];
  origins: Origin[];
  bars: Bars[];
  sides: { name: string; path: string | null; graph: number | null }[];
}

type View = typeof import("./view.js").NO_VIEW;
type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | ((event: Event) => void)>;
