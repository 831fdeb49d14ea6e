// The libraries in vendor/, and the data that report_page.py packs.

declare const dagre: typeof import("@dagrejs/dagre");
declare const Panzoom: typeof import("@panzoom/panzoom").default;

interface Rule {
  id: string;
  title: string;
  precision: string;
  description: string;
  /** Why it did not run, if it did not. */
  skipped: string;
}

interface Program {
  index: number;
  label: string;
  path: string;
  format: string;
  ops: number;
  macs: string;
  parameters: number | null;
  family: string;
  /** Its value of the label that the audit is grouped by. */
  group: string;
  graph: number | null;
  isUnreadable: boolean;
  /** Those that apply to it, unless all do. */
  targets?: string[];
  /** The targets for which a baseline or a waiver accepts an error. An empty text stands for all. */
  accepted: string[];
  findings: Finding[];
}

interface Finding {
  index: number;
  severity: string;
  rule: Rule;
  program: Program;
  opId: number | null;
  valueId: number | null;
  /** Whether `opgraph edit --fix` mends it. */
  hasFix: boolean;
  message: string;
  remedy: string;
  place: string;
  layer: string;
  source: string;
  target: string;
  acceptedBy: string;
  words: string;
}

interface GraphNode {
  index: number;
  role: string;
  title: string;
  type: string;
  value: string | null;
  opId: number | null;
  valueId: number | null;
  isDead: boolean;
  isTopLevel: boolean;
  /** For a parameter without a gradient, the op at which that is lost. */
  lostAt: number | null;
  facts: [string, string][];
  sources: GraphNode[];
  readers: GraphNode[];
}

interface View {
  tab: string;
  severity: string;
  rule: string;
  group: string;
  program: string;
  q: string;
  finding: string;
  node: string;
}

type Child = Node | string | false | null | undefined | Child[];
type Attributes = Record<string, string | number | boolean | ((event: Event) => void)>;
