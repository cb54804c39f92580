// What the server answers of `tree`, `allocations` and `source`. See src/tabs.

interface Cost {
  name: string;
  total_ns: number;
  backward_ns: number;
  /** Null unless the total is an estimate. */
  margin_ns: number | null;
  launches: number;
}

interface TreeNode extends Cost {
  file: string | null;
  own_ns: number;
  kernels: (Cost & { label: string })[];
  children: TreeNode[];
}

interface Tree {
  by: string;
  covers: string;
  root: TreeNode;
  caveats: string[];
}

type Holder = Record<"line" | "call" | "operator" | "range", string | null>;
type Held = Holder & { is_from_before: boolean; bytes: number; blocks: number | null };

/** Its times are since the run's start. */
interface Pool {
  process: Exact;
  rank: number | null;
  device: Exact | null;
  allocator: string | null;
  peak_bytes: number;
  peak_time_ns: number;
  peak_reserved_bytes: number | null;
  allocations: number;
  holders: Held[];
  timeline: { time_ns: number; bytes: number }[];
  growth: { steps: number; first_bytes: number; last_bytes: number; bytes_per_step: number; holders: Held[] } | null;
  out_of_memory_count: number;
  out_of_memory: {
    time_ns: number;
    requested_bytes: number | null;
    requested_by: Holder;
    allocated_bytes: number;
    holders: Held[];
  }[];
}

interface Allocations {
  pools: Pool[];
  pool_count: number;
  caveats: string[];
}

interface SourcePlace {
  file: string;
  line: number;
}

interface Stall {
  meaning: string;
  remedy: string | null;
  percent: number;
}

/** A line or an instruction. */
interface Entry {
  source: { text: string }[];
  samples: number;
  percent: number;
  stalls: Stall[];
  waits_for: (Partial<SourcePlace> & { offset: number; samples: number })[];
  executions?: number | null;
  active_lanes?: number | null;
}

interface Waste extends Partial<SourcePlace> {
  access: string;
  needed: number;
  used: number;
  unit: string;
  pattern: string | null;
  remedy: string | null;
  cost_ns: number | null;
}

interface Branch extends Partial<SourcePlace> {
  lanes_before: number;
  lanes_after: number;
}

interface Hotspot {
  name: string;
  label: string;
  /** Its name among the recording's kernels. */
  launched_as: string | null;
  total_ns: number | null;
  samples: number;
  has_too_few_samples: boolean;
  margin_percent: number | null;
  stalls: Stall[];
  lines: (Entry & SourcePlace)[];
  /** Empty if it has lines. */
  instructions: (Entry & { offset: number | null })[];
  divergent_branches: Branch[];
  memory: Waste[];
}

interface Hotspots {
  kernels: Hotspot[];
  kernel_count: number;
  caveats: string[];
}
