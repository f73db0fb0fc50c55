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

interface Job {
  job: number;
  kind: string;
  state: "waiting" | "running" | "paused" | "done" | "failed" | "cancelled";
  priority: "low" | "normal" | "high";
  paused: boolean;
  seconds: number;
  events: number;
  phase?: string;
  data?: string;
  message?: string;
  progress?: { done: number; total: number; unit: string; seconds_left?: number };
  rounds?: number;
  metrics?: Metrics;
  straggler?: { worker: string; reason: string };
  storage?: StoreUsage;
}

interface JobDetails extends Job {
  submitted_ms: number;
  options: Record<string, unknown>;
  timeline?: Timeline;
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
  jobs: Job[];
  datasets?: Dataset[];
  tasks: Record<"waiting" | "ready" | "running" | "done" | "failed", number>;
  stuck: { tasks: number; reason: string }[];
  storage?: StoreUsage;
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
  waiting_share?: number;
  left?: { at_ms: number; reason: string };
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
  metric?: string;
}

/** Which members it has depends on `event`. */
interface JobEvent extends Partial<Omit<Trial, "trial">> {
  event: string;
  seconds: number;
  message?: string;
  phase?: string;
  round?: number;
  trial?: number;
  metrics?: Metrics;
  rows?: number;
  features?: number;
  best_round?: number;
  trials?: Trial[];
  importance?: { feature: string; gain: number }[];
  workers?: { name: string; peak_memory_bytes: number }[];
}
