// What the server answers. See src/question.rs.

/** An integer, which is sent as text if a number would round it. */
type Exact = number | string;
type Kind =
  "kernels" | "copies" | "graph_launches" | "ranges" | "api_calls" | "host_samples" | "samples" | "allocations";
type Child = Node | string | null | undefined | false | Child[];
type Span = { start: bigint; end: bigint };

/** What a tab is given. `signal` aborts when the user leaves it. */
interface Visit {
  root: HTMLElement;
  recording: Recording;
  params: URLSearchParams;
  signal: AbortSignal;
}

interface Times {
  count: number;
  /** Under `--light`: how many of them were timed, and the 95% interval of the total that is estimated from those. */
  timed?: number;
  margin_ns?: number | null;
  total_ns: number | null;
  mean_ns: number | null;
  min_ns: number | null;
  p50_ns: number | null;
  p90_ns: number | null;
  p99_ns: number | null;
  max_ns: number | null;
}

interface Timed extends Times {
  name: string;
  share_percent: number | null;
}

interface DeviceUse {
  device: Exact;
  label: string;
  name: string | null;
  busy_ns: number;
  busy_is_lower_bound: boolean;
  /** Only under `--light`. */
  margin_ns?: number | null;
  idle_ns: number | null;
  active_ns: number | null;
  captured_ns: number | null;
}

interface Gap {
  device: Exact;
  start_ns: Exact;
  length_ns: number;
  next: string;
}

interface During {
  name: string;
  device: Exact;
  samples: number;
  activity_percent: number | null;
  dram_read_bytes_per_second: number | null;
  dram_write_bytes_per_second: number | null;
  is_approximate: boolean;
}

interface Rank {
  rank: number;
  host: string | null;
  state: string;
  was_paused: boolean;
  is_approximate: boolean;
  /** Of `compute_ns`, only under `--light`. */
  margin_ns?: number;
  kernels: number;
  active_ns: number | null;
  compute_ns: number | null;
  collective_ns: number | null;
  exposed_ns: number | null;
}

interface Advice {
  id: string;
  gain_range_ns: [number, number] | null;
  kernel: string | null;
  title: string;
  evidence: string;
  remedy: string;
  example_ns: [Exact, Exact] | null;
}

/** Where a step's time goes. */
interface Parts {
  /** Whether all but `step_ns` rest on a sample of the launches. */
  is_estimate: boolean;
  step_ns: number;
  busy_ns: number;
  idle: { cause: string; words: string; ns: number; python: { line: string } | null }[];
  /** When the GPU did nothing, and why. Only one step alone has them. */
  stretches?: { start: Exact; end: Exact; cause: string }[];
}

interface Steady extends Parts {
  steps: number;
  found_by: "marker" | "graph" | "period";
  marker: string | null;
  process: Exact;
  rank: number | null;
  is_sample: boolean;
  min_ns: number;
  max_ns: number;
  gpu_ns: number;
  kernels: number;
  start_up_ns: number | null;
  warm_up_steps: number;
  warm_up_ns: number;
  by_kernel: { name: string; launches: number; ns: number }[];
}

interface Step {
  number: number;
  start: Exact;
  end: Exact;
  role: "warm_up" | "steady" | "irregular" | "paused" | "operators" | "last";
  kernels: number;
  /** The sum of its kernels' times, less collectives. Null unless all were timed. */
  compute_ns: number | null;
}

interface Steps {
  steps: Step[];
  is_cut: boolean;
}

interface Summary {
  steady: Steady | null;
  advice: Advice[];
  advice_withheld: string | null;
  command: string;
  imported: boolean;
  runs: number;
  runs_cut_short: number;
  exit_code: number | null;
  signal: number | null;
  start_ns: Exact;
  wall_ns: number | null;
  processes: number;
  devices: DeviceUse[];
  copies: (Times & { kind: string; bytes: number | null; bytes_per_second: number | null })[];
  calls: Timed[];
  ranges: (Times & { name: string; unfinished: number; kernels: number; device_ns: number })[];
  gaps: Gap[];
  caveats: { kind: string; text: string }[];
  hosts: number;
  ranks: Rank[];
  missing_ranks: number[];
  stragglers: { rank: number; cause: "compute" | "idle"; excess_ns: number; median_ns: number }[];
  collectives: { total_ns: number; exposed_ns: number | null; is_approximate: boolean } | null;
  sampled: {
    counters: { device: Exact; name: string; total: number | null; mean: number | null; max: number | null }[];
    kernels: During[];
  };
}

interface Track {
  kind: Kind;
  process: Exact | null;
  device: Exact | null;
  place: Exact;
  label: string | null;
  variety: "plain" | "unnested" | "duration_only" | "untimed" | "sampled" | "rate";
  count: number;
  lanes: { number: number; role: "slices" | "crowded" | "values" | "gaps" }[];
  unit?: string;
  description?: string;
  bounds?: [number, number];
}

interface Process {
  process: Exact;
  pid: Exact | null;
  host: string | null;
  rank: number | null;
  command: string | null;
  end_ns: Exact | null;
  ending: string;
  signal: number | null;
}

interface Unfinished {
  process: Exact;
  queue: Exact | null;
  name: string | null;
  state: string;
  launched_ns: Exact | null;
  start_ns: Exact | null;
  range_names: string | null;
}

interface Stretch {
  process: Exact;
  start_ns: Exact;
  end_ns: Exact | null;
}

interface Recording {
  title: string;
  /** The title, quoted for a shell. */
  argument: string;
  baseline: string | null;
  version: string;
  summary: Summary;
  name_counts: Record<"kernels" | "calls" | "ranges", number>;
  warnings: string[];
  notes: string[];
  leading_kernels: string[];
  typical_step: [Exact, Exact] | null;
  extent: [Exact, Exact] | null;
  tracks: Track[];
  processes: Process[];
  threads: { process: Exact; tid: Exact; name: string }[];
  devices: { device: Exact; name: string | null; host: string | null }[];
  losses: { process: Exact; kind: string; count: number | null; reason: string }[];
  windows: (Stretch & { window_id: number; opened_by: string })[];
  pauses: (Stretch & { reason: string })[];
  unfinished: Unfinished[];
  tables: { name: string; columns: string[]; rows: number }[];
}

/** A start and a length, then a tag, a count and a cover or, for a counter, the least, mean and most. */
type Slice = [number, number, number, number, number];

interface Slices {
  names: [label: string, number: number][];
  lanes: Slice[][];
}

interface Placed {
  id: string;
  kind: Kind;
  lane: number;
  label: string;
  start: Exact;
  end: Exact;
  unfinished: boolean;
}

interface Details extends Placed {
  links: Placed[];
  link_count: number;
  /** For each lane, from the first of all the linked events to the last. */
  linked_spans: { lane: number; start: Exact; end: Exact }[];
  ranges: string[];
  python: { line: string; call: string | null } | null;
  row: Record<string, Exact | null>;
}

interface Wanted {
  text: string;
  kind: Kind | null;
}

interface Matches {
  count: number | null;
  names: Record<Kind, number[]>;
}

interface SpanRow {
  name: string;
  label: string;
  count: number;
  /** Null unless all were timed. */
  total_ns: number | null;
  max_ns: number | null;
}

interface SpanStatistics {
  tables: { kind: Kind; count: number; total_ns: number | null; names: number; rows: SpanRow[] }[];
  counters: { lane: number; least: number; mean: number | null; most: number }[];
}

interface Histogram {
  edges: number[];
  counts: number[];
}

interface Kernel extends Timed {
  label: string;
  /** The id of its longest timed launch, and that launch's length. */
  longest?: string;
  longest_ns?: number;
  histogram?: Histogram;
}

interface Diagnosis {
  kernel: string;
  device: string;
  /** What was done about facts of the device that could not be taken as recorded. */
  device_caveats: string[];
  launches: number;
  counted: number;
  limiter: string;
  evidence: string[];
  advice: string[];
  lacking: string | null;
}

interface Roofline {
  device: string;
  level: string;
  bandwidth: number | null;
  peaks: [kind: string, rate: number][];
  points: { kernel: string; intensity: number; rate: number; kind: string; percent: number | null }[];
  /** What to give --counters, if some kernel is absent for the lack of it. */
  needed_counters: string | null;
  absent: { kernel: string; reason: string }[];
}

interface Diagnoses {
  kernels: Diagnosis[];
  rooflines: Roofline[];
}

interface Metric {
  id: string;
  is_main: boolean;
  unit: string;
  description: string;
  value: number | null;
  peak: number | null;
  note: string | null;
}

interface ChartFigure {
  label: string;
  id: string;
  description: string;
  value: number | null;
  text: string;
}

interface ChartPart {
  title: string;
  row: number;
  /** The first and the last that it covers. */
  columns: [number, number];
  load: ChartFigure | null;
  figures: ChartFigure[];
  links: { column: number; figures: ChartFigure[] }[];
}

interface MemoryChart {
  parts: ChartPart[];
  notes: string[];
}

interface Finding {
  kernel: string;
  place: string;
  unit: string;
  file: string | null;
  line: number | null;
  space: string;
  kind: string;
  /** How many it stands for. */
  instructions: number;
  cost_ns: number | null;
  requests: number;
  needed: number;
  used: number;
  pattern: string | null;
  remedy: string | null;
  source: { line: number; text: string }[];
}

interface Allocation {
  process: Exact;
  allocation: number | null;
  first: Exact;
  bytes: number;
  loads: number;
  stores: number;
  cell_bytes: number;
  cells: [loads: number, stores: number][];
}

interface Memory {
  model: { name: string; description: string };
  dispatches: number;
  simulator: string | null;
  finding_count: number;
  findings: Finding[];
  allocation_count: number;
  allocations: Allocation[];
}

interface Change {
  name: string;
  label?: string;
  presence: "both" | "new" | "gone" | "neither";
  /** `estimated` is how many of them count at an estimate. */
  a: { count: number; estimated: number; total_ns: number | null } | null;
  b: Change["a"];
  change_ns: number | null;
  change_percent: number | null;
  margin_ns: number | null;
  exceeds_spread: boolean | null;
}

interface MetricChange {
  id: string;
  unit: string;
  a: number | null;
  b: number | null;
  change_percent: number | null;
}

interface MemoryChange {
  kernel: string;
  space: string;
  kind: string;
  unit: string;
  presence: Change["presence"];
  a: { place: string; code: string | null; excess: number } | null;
  b: MemoryChange["a"];
  change_percent: number | null;
}

type ChangeList = "kernels" | "operators" | "copies" | "ranges" | "ranges_on_device";

interface Diff extends Record<ChangeList, Change[]> {
  a: { command: string; wall_ns: number | null; devices: string[] };
  b: Diff["a"];
  step: { a_ns: number; b_ns: number; a_steps: number; b_steps: number; change_percent: number | null } | null;
  kernel_time: Change;
  copy_time: Change;
  matching: { basis: "kernels" | "operators" | "nothing" };
  metrics: { kernel: string; a_limiter: string; b_limiter: string; metrics: MetricChange[] }[];
  memory: MemoryChange[];
  caveats: { text: string }[];
  /** Set if any list was cut. */
  most_rows: number | null;
}

interface Rows {
  columns: string[];
  rows: (Exact | null)[][];
  is_cut: boolean;
}

interface Answers {
  recording: Recording;
  slices: Slices;
  pick: string | null;
  event: Details;
  matches: Matches;
  /** For each lane, the cells in which a match starts. */
  hits: number[][];
  place: number | null;
  search: string | null;
  steps: Steps;
  step: Parts | null;
  statistics: SpanStatistics;
  kernels: Kernel[];
  diagnoses: Diagnoses;
  metrics: { device: string; metrics: Metric[]; memory_chart: MemoryChart | null }[];
  memory: Memory;
  tree: Tree;
  allocations: Allocations | null;
  source: Hotspots;
  diff: Diff | null;
  sql: Rows;
}

/** What a report has built in. */
interface BuiltIn extends Pick<
  Answers,
  "recording" | "kernels" | "diagnoses" | "memory" | "allocations" | "source" | "diff"
> {
  details: { kernel: string; metrics: Answers["metrics"]; memory: Memory; event: Details | null }[];
  steps: { process: Exact; listed: Steps; explained: { number: number; parts: Parts | null } | null }[];
  /** The default one first. */
  trees: Tree[];
  lane_count: number;
  /** Set if any list or name was cut. */
  most_rows: number | null;
}

interface ReducedTimeline {
  lanes: number[];
  /** Null if no events were merged. */
  cell_ns: number | null;
  slices: Slices;
}
