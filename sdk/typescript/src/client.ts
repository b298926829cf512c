import { RunFailed, WaitTimeout } from "./errors.js";
import type { Run } from "./models.js";
import { Operations } from "./operations.js";
import type { CallOptions } from "./request.js";
import { type ClientOptions, findSettings } from "./settings.js";
import { Transport } from "./transport.js";

export interface WaitOptions extends CallOptions {
  /** For the whole wait, which then rejects with WaitTimeout. None by default. */
  timeoutMs?: number | undefined;
}

// Under the minute after which many proxies give up.
const POLL_MS = 30_000;

/** Calls a Tenure server. */
export class Client extends Operations {
  constructor(options: ClientOptions = {}) {
    super(new Transport(findSettings(options)));
  }

  /** Give the run, or its latest successor, once it has ended, or with `until: "question"` also once it asks. */
  async waitForRun(runId: string, options: WaitOptions & { until?: "end" | "question" } = {}): Promise<Run> {
    const { until, timeoutMs = Number.POSITIVE_INFINITY, ...each } = options;
    const deadline = performance.now() + timeoutMs;
    const left = () => Math.round(Math.min(Math.max(deadline - performance.now(), 0), POLL_MS));
    for (;;) {
      const run = await this.getRun(runId, { wait_seconds: left() / 1000, until, latest: true }, each);
      if (run.ended_at || (until === "question" && run.waiting.some((wait) => wait.question))) return run;
      if (left() === 0) throw new WaitTimeout(`run ${runId} is still ${run.status} after ${timeoutMs} ms`);
    }
  }

  /** Give the run's result, or reject with RunFailed if it ends without one. */
  async waitForResult<Result = unknown>(runId: string, options?: WaitOptions): Promise<Result> {
    const run = await this.waitForRun(runId, options);
    if (run.status !== "succeeded") throw new RunFailed(run.id, run.status, run.error);
    return run.result as Result;
  }
}
