// What /api/v1/ gives, as docs/monitoring.md describes it.

type Plot = import("uplot");
type PlotOptions = import("uplot").Options;

type Metrics = Record<string, number | null>;

interface StoreUsage {
  requests: Record<string, number>;
  retries: number;
  bytes_read: number;
  bytes_written: number;
  cost_usd?: number;
}

interface Member {
  name: string;
  address: string;
  draining: boolean;
  threads: number;
  tasks: number;
  rows: number;
  processor_cores: number;
  memory_bytes: number;
  memory_limit_bytes: number;
  scratch_bytes: number;
  scratch_free_bytes: number;
  received_bytes_per_second: number;
  sent_bytes_per_second: number;
  gpus: number;
  gpus_used: number;
}

type JobState = "waiting" | "running" | "paused" | "done" | "failed" | "cancelled";

interface Job {
  job: number;
  kind: string;
  state: JobState;
  priority: "low" | "normal" | "high";
  paused: boolean;
  submitted_ms: number;
  seconds: number;
  /** How many are kept, and the number that the next one gets. */
  events: number;
  next_event: number;
  workers: number;
  has_model: boolean;
  user?: string;
  host?: string;
  tags?: string[];
  key?: string;
  phase?: string;
  data?: string;
  message?: string;
  progress?: { done: number; total: number; unit: string; seconds_left?: number };
  rows?: number;
  features?: number;
  /** Of the model once the job is done; until then, all that have been trained. */
  rounds?: number;
  best_round?: number;
  stopped_early?: boolean;
  checkpoint_rounds?: number;
  trial_count?: number;
  /** The latest, the model's once the job is done, or the best trial's. */
  metrics?: Metrics;
  /** The one of them that decides. */
  score?: {
    metric: string;
    score: number | null;
    spread?: number | null;
    trial?: number;
    best?: { round: number; score: number; rounds_since: number };
  };
  /** The lost and the drained workers after which it has gone on. */
  recoveries?: number;
  handovers?: number;
  model_sha256?: string;
  straggler?: { worker: string; reason: string };
  storage?: StoreUsage;
}

interface JobList {
  jobs: Job[];
  has_older: boolean;
}

interface JobOrigin {
  versions: { copse?: string; xgboost?: string };
  read?: { files: number; bytes: number };
  attempts: number;
}

interface JobDetails extends Job, JobOrigin {
  options: Record<string, unknown>;
  dataset_options?: Record<string, unknown>;
  timeline?: Timeline;
}

interface Curve {
  metric: string;
  higher_is_better: boolean;
  trial?: number;
  rounds: number[];
  scores: (number | null)[];
  spreads?: (number | null)[];
}

interface LogEntry {
  seconds: number;
  event: string;
  level: "info" | "warning" | "error";
  text: string;
}

interface Course {
  /** The job's own, or those of the best 40 trials and the running ones. */
  curves: Curve[];
  /** Best first. */
  trials: Trial[];
  phases: { name: string; from_ms: number; to_ms: number }[];
  log: LogEntry[];
  /** Its last event, without the trials. */
  end?: JobEvent;
}

interface Input {
  path: string;
  bytes: number;
  version?: string;
  /** Of a Delta or Iceberg table. */
  snapshot?: { format: string; version: string; schema?: number; bytes: number; warning?: string };
}

/** docs/records.md explains the members. */
interface JobRecord
  extends
    JobOrigin,
    Pick<Job, "job" | "kind" | "state" | "seconds" | "message" | "user" | "host" | "tags" | "key">,
    Pick<Job, "rows" | "features" | "rounds" | "best_round" | "stopped_early" | "metrics">,
    Pick<Job, "trial_count" | "recoveries" | "handovers" | "storage">,
    Pick<JobEvent, "spread" | "objective" | "valid_rows" | "dropped_rows" | "folds" | "importance">,
    Pick<JobEvent, "segments" | "difference" | "requirements" | "passed">,
    Pick<JobEvent, "workers" | "trials" | "models" | "out" | "phases" | "command"> {
  record_format: 1;
  submitted: string;
  ended?: string;
  options: Record<string, unknown>;
  dataset?: string;
  recipe?: Record<string, unknown>;
  inputs?: Input[];
  init_sha256?: string;
  model?: { sha256: string; format: "ubj" | "json" };
}

interface Dataset {
  name: string;
  state: string;
  rows?: number;
  features?: number;
  bytes?: number;
  workers: string[];
}

interface Status {
  version: string;
  started_ms: number;
  seconds: number;
  workers: Member[];
  workers_wanted: number;
  worker_command: string;
  /** The unfinished ones, and the latest 256 of the others. */
  jobs: Job[];
  job_counts: Record<JobState, number>;
  datasets?: Dataset[];
  tasks: TaskCounts;
  /** Of the clients that are connected: at most 50, with the most unfinished tasks first. */
  functions: FunctionTasks[];
  stuck: { tasks: number; reason: string }[];
  storage?: StoreUsage;
}

type TaskCounts = Record<"waiting" | "ready" | "running" | "done" | "failed", number>;

interface FunctionTasks extends TaskCounts {
  name: string;
}

interface Span {
  work: string;
  state: "running" | "done" | "failed" | "stopped" | "lost";
  from_ms: number;
  to_ms: number;
  tasks: number;
  job?: number;
}

interface Lane {
  name: string;
  threads: number;
  rows: number;
  memory_limit_bytes: number;
  peak_memory_bytes: number;
  /** Otherwise the peak is that of the whole worker. */
  is_own_peak?: boolean;
  waiting_share?: number;
  left?: { at_ms: number; reason: string; cause?: "lost" | "drained" | "restart" };
  spans: Span[];
  samples: Record<"at_ms" | "memory_bytes" | "millicores", number[]>;
}

interface Timeline {
  from_ms: number;
  to_ms: number;
  workers: number;
  lanes: Lane[];
}

interface LogLine {
  time: string;
  level: string;
  message: string;
  job?: number;
  worker?: string;
}

interface Trial {
  trial: number;
  state: string;
  params: Record<string, unknown>;
  rounds?: number;
  score?: number | null;
  spread?: number | null;
  metric?: string;
  higher_is_better?: boolean;
  message?: string;
}

type ModelCurves = Record<
  "recall" | "false_positive_rate" | "precision" | "predicted" | "observed",
  number[]
>;

interface Verdict {
  requirement: string;
  passed: boolean;
  failure_count: number;
  /** The first twenty. One without a segment is of all rows. */
  failures: { segment?: string | null; score: number | null; bound: number | null }[];
  unjudged_segments: number;
}

/** Which members it has depends on `event`. */
interface JobEvent extends Partial<Omit<Trial, "trial" | "spread">> {
  event: string;
  seconds: number;
  message?: string;
  phase?: string;
  round?: number;
  trial?: number;
  metrics?: Metrics;
  spread?: Metrics;
  objective?: string;
  rows?: number;
  valid_rows?: number;
  dropped_rows?: number;
  queries?: number;
  folds?: number;
  files?: number;
  features?: number;
  best_round?: number;
  command?: string;
  out?: string;
  phases?: Record<string, number>;
  models?: { model: string; metrics: Metrics }[];
  /** By model; null for one that gives no single probability. */
  curves?: (ModelCurves | null)[];
  segments?: { segment: string | null; rows: number; models: { metrics: Metrics }[] }[];
  difference?: Record<string, { value: number; low: number | null; high: number | null }>;
  requirements?: Verdict[];
  passed?: boolean;
  trials?: Trial[];
  importance?: { feature: string; gain: number }[];
  workers?: { name: string; threads: number; rows?: number; peak_memory_bytes?: number }[];
}
