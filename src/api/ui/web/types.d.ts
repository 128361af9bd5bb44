// The shapes that the pages share, for the type checker alone. `/openapi.json` describes the replies.

type Child = Node | string | number | false | null | undefined | Child[];
/** A class, or attributes. A function under `onclick` and the like is a listener. */
type Props =
  string | null | Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>;
type Tone = "good" | "warn" | "bad" | "busy" | "plain";
type Topic = "servers" | "tools" | "approvals" | "grants" | "runs" | "calls";

interface Route {
  /** The segment after the view's name. */
  id: string;
  query: URLSearchParams;
  /** Aborts when the view is left. */
  signal: AbortSignal;
}

interface Schema {
  $ref?: string;
  type?: string | string[];
  title?: string;
  description?: string;
  default?: unknown;
  const?: unknown;
  enum?: unknown[];
  enumNames?: string[];
  items?: Schema;
  properties?: Record<string, Schema>;
  additionalProperties?: Schema | boolean;
  required?: string[];
  allOf?: Schema[];
  anyOf?: Schema[];
  oneOf?: Schema[];
}

interface Server {
  name: string;
  state: string;
  transport: string;
  source: string;
  tool_count: number;
  schema_tokens: number;
  memory_bytes: number | null;
  pid: number | null;
  restarts: number;
  protocol_version: string | null;
  error: string | null;
  notes: string[];
}

interface ServerList {
  servers: Server[];
  errors: string[];
  warnings: string[];
}

interface Tool {
  name: string;
  server: string;
  tool: string;
  description: string | null;
  input_schema: Schema;
  decision: "allow" | "ask" | "deny";
  tokens: number;
}

interface Approval {
  id: string;
  tool: string;
  server: string;
  caller: string;
  /** As JSON text. */
  arguments: string;
  run?: string;
  changed?: string;
  question?: { message: string; schema: Schema | null; url: string | null };
}

interface Grant {
  id: string;
  caller: string;
  server: string;
  tool: string;
  created: string;
}

interface Call {
  id: string;
  time: string;
  run: string | null;
  caller: string;
  server: string;
  tool: string;
  /** As JSON text. */
  arguments: string;
  status: string;
  elapsed_ms: number;
}

interface Tokens {
  input: number;
  output: number;
  cached: number;
}

interface Run {
  id: string;
  time: string;
  api: string;
  caller: string;
  model: string;
  outcome: string;
  error: string | null;
  elapsed_ms: number;
  rounds: number;
  calls: number;
  tokens: Tokens;
}

interface Timeline extends Run {
  steps: Step[];
  steps_left_out: number;
}

type Step = { start_ms: number; elapsed_ms: number; status: string } & (
  RoundStep | CallStep | { type: "wait" | "resume" }
);

interface RoundStep {
  type: "round";
  upstream: string;
  model: string;
  first_output_ms: number | null;
  finish_reason: string | null;
  tokens: Tokens | null;
  sent_bytes: number;
  tool_bytes: number;
}

interface CallStep {
  type: "call";
  name: string;
  server: string | null;
  tool: string | null;
  arguments: string | null;
  result: string | null;
  result_bytes: number;
}

interface Figures {
  runs: number;
  run_errors: number;
  run_p50_ms: number | null;
  run_p95_ms: number | null;
  calls: number;
  call_errors: number;
  call_p50_ms: number | null;
  call_p95_ms: number | null;
  tokens: Tokens;
}

type Bucket = Figures & { time: string };

interface Usage {
  errors: number;
  p50_ms: number | null;
  p95_ms: number | null;
}

interface Stats {
  bucket_secs: number;
  buckets: Bucket[];
  totals: Figures;
  tools: (Usage & { server: string; tool: string; calls: number })[];
  models: (Usage & { model: string; runs: number; tokens: Tokens })[];
}

/** A `: step` comment in a chat's stream. It has no status until the call has ended. */
interface ChatStep {
  call: { id: string; name: string; arguments: unknown };
  status?: string;
  elapsed_ms?: number;
  result_preview?: string;
}

interface Body {
  description?: string;
  content?: Record<string, { schema?: Schema }>;
}

interface Operation {
  operationId: string;
  tags?: string[];
  summary?: string;
  description?: string;
  security?: object[];
  parameters?: { name: string; in: string; description?: string; required?: boolean; schema?: Schema }[];
  requestBody?: Body;
  responses: Record<string, Body>;
}

interface Endpoint extends Operation {
  method: string;
  path: string;
}

interface ApiDescription {
  info: { title: string; version: string; description: string };
  paths: Record<string, Record<string, Operation>>;
  components: { schemas: Record<string, Schema> };
}
