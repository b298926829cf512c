import { Interrupted, RunFailed, WaitTimeout } from "./errors.js";
import type { Entry } from "./journal.js";
import { parse } from "./json.js";
import type { Artifact, Lease, RunError, Wait } from "./models.js";
import type { Pass } from "./pass.js";
import { type OutputOf, type StandardSchema, shownSchemaOf, validate } from "./schema.js";
import { currentScope, fullKey, runUnderKey } from "./scope.js";
import { checkStepOptions, type StepOptions } from "./steps.js";
import type { IfChanged, Stored } from "./stored.js";
import type { Content } from "./upload.js";
import type { WaitFields, WaitSettings } from "./waits.js";

export interface SignalOptions {
  /** Closes the wait, which then rejects with the signal's reason. A closed wait takes no event, and its child is cancelled. */
  signal?: AbortSignal | undefined;
}

export interface TimeoutOptions extends SignalOptions {
  /** The wait rejects with WaitTimeout this long after it began. */
  timeoutMs?: number | undefined;
}

export interface AskOptions extends TimeoutOptions {
  /** Bars the subject who started the root run from answering. */
  othersOnly?: boolean | undefined;
  /** A label to list questions by. It bars nobody from answering. */
  assignee?: string | undefined;
}

export interface ThrottleOptions extends SignalOptions {
  /** How much may be spent in each period of perMs. */
  limit: number;
  perMs: number;
  /** What this call spends. 1 by default. */
  cost?: number | undefined;
}

export interface ChildOptions extends TimeoutOptions {
  /** The highest by default. */
  version?: number | undefined;
}

export interface ChildrenOptions extends ChildOptions {
  /** How many are open at once, up to 1,000. 100 by default. */
  concurrency?: number | undefined;
}

/** One of several questions that askAll puts at once. */
export interface AskedQuestion extends AskOptions {
  key: string;
  message: string;
  /** A Standard Schema or a JSON Schema of a flat object of strings, numbers, booleans and choices. */
  schema: object;
}

/** What came of a question. The payload is null if it was declined or timed out. */
export interface Answer<Payload = Record<string, unknown>> {
  payload: Payload | null;
  declined: boolean;
  timedOut: boolean;
}

type Answers<Questions extends readonly AskedQuestion[]> = {
  -readonly [Index in keyof Questions]: Answer<OutputOf<Questions[Index]["schema"], Record<string, unknown>>>;
};

/** The entry of a wait that is over. */
interface Outcome {
  name: string;
  payload?: unknown;
  payloads?: unknown[];
  declined?: boolean;
  timed_out?: boolean;
  run_id: string;
  status: string;
  result: unknown;
  error: RunError | null;
}

type StepFunction<Result> = (signal: AbortSignal) => Result | Promise<Result>;

/**
 * A handler's view of its run.
 *
 * After a crash, a retry or a wait the handler is called again from the top. Each step and wait
 * that is over gives what was stored under its key, in the order that they ended, so try, Promise.all
 * and Promise.race take the same path on every pass. A key may be used once in a handler, so number
 * the keys of a loop. A wait stops only its own branch, and a run that only waits holds no worker.
 */
export class Context {
  /** The same for every attempt. */
  readonly runId: string;
  /** The first run's id in every retry of a run, and otherwise runId. */
  readonly originId: string;
  readonly namespace: string;
  /** The W3C trace context of the run, or empty. */
  readonly traceparent: string;
  /** Aborts when the run is cancelled or times out, or when this worker has lost it. */
  readonly signal: AbortSignal;
  readonly #pass: Pass;
  readonly #lease: Lease;
  readonly #options: StepOptions;

  constructor(pass: Pass, lease: Lease, options: StepOptions) {
    this.#pass = pass;
    this.#lease = lease;
    this.#options = options;
    this.runId = lease.run_id;
    this.originId = lease.origin_id ?? lease.run_id;
    this.namespace = lease.namespace;
    this.traceparent = lease.traceparent;
    this.signal = pass.lease.signal;
  }

  /** Counts from 1, and again after each wait. */
  get attempt(): number {
    return this.#pass.attempt;
  }

  /** Give a context of the same run whose steps and undos have these options. */
  withOptions({ retry = this.#options.retry, timeoutMs = this.#options.timeoutMs }: StepOptions): Context {
    checkStepOptions({ retry, timeoutMs });
    return new Context(this.#pass, this.#lease, { retry, timeoutMs });
  }

  /**
   * Call the function and store its result as JSON, unless the key has one already.
   *
   * The first pass too gets the result back from JSON, so a Date is a string. An error that the
   * handler goes past is stored, and thrown again on later passes. A step in flight at a crash may
   * run again, so give the service that it calls originId + key as an idempotency key.
   */
  step<Result>(key: string, work: StepFunction<Result>, ...ifChanged: IfChanged<Result>): Promise<Stored<Result>>;
  step<Result>(key: string, work: StepFunction<Result>): Promise<Result>;
  step(key: string, work: StepFunction<unknown>): Promise<unknown> {
    const full = fullKey(key);
    // A try has a scope of its own, which would lose the prefix.
    const call = currentScope()?.keyPrefix ? (signal: AbortSignal) => runUnderKey(full, () => work(signal)) : work;
    return quiet(this.#pass.execution.steps.step(full, call, this.#options).then((entry) => this.#valueOf(entry)));
  }

  /**
   * Say how to undo a step, before or after taking it. The function gets the step's result.
   *
   * If the run is cancelled, times out or fails for good, the undos of its finished steps run as steps, last first.
   */
  undo<Result = unknown>(stepKey: string, work: (result: Result, signal: AbortSignal) => unknown): void {
    if (typeof work !== "function") throw new TypeError(`the undo of step "${stepKey}" must be a function`);
    this.#pass.declareUndo(fullKey(stepKey), { work, options: this.#options });
  }

  /**
   * Stream a file to the run, in place of any artifact of that name.
   *
   * It is not a step: call it inside one, so that a later attempt does not send the file again.
   */
  saveArtifact(name: string, content: Content, options: { contentType?: string | undefined } = {}): Promise<Artifact> {
    const { execution, lease } = this.#pass;
    return quiet(execution.interrupted ? execution.refuse() : lease.saveArtifact(name, content, options.contentType));
  }

  /** Report how far the run has come, from 0 to 1. Of reports in quick succession the last is kept. */
  progress(fraction: number, message = ""): void {
    this.#pass.lease.report(fraction, message);
  }

  /**
   * Add a chunk, which may be any JSON, to a stream of the run. It does not block.
   *
   * Readers drop a step's chunks if it is tried again. A later pass does not repeat those written outside any step.
   */
  write(chunk: unknown, stream = "text"): void {
    this.#pass.output.write(chunk, stream);
  }

  /**
   * Add named amounts, such as tokens or dollars, to the run's usage. It does not block.
   *
   * In a step every try counts. Outside any step it counts once. An amount that is undefined is left out.
   */
  usage(amounts: Readonly<Record<string, number | undefined>>): void {
    this.#pass.output.usage(amounts);
  }

  /**
   * End the run, and start a successor with this input, an empty journal, the same key and the unread events.
   *
   * It throws Interrupted, and catching that changes nothing. Call it outside any step.
   */
  continueAs(input: unknown): never {
    this.#pass.continueAs(input);
    throw new Interrupted();
  }

  /** Let that many milliseconds pass, or wait until a time: a Date, or the string that a step makes of one. */
  sleep(key: string, duration: number | Date | string, { signal }: SignalOptions = {}): Promise<void> {
    return quiet(this.#wait(key, () => timed(duration), { signal }).then(() => {}));
  }

  /**
   * Reserve the next time at which a rate allows the cost to be spent, and sleep until then.
   *
   * The runs of a namespace share the rate by its name.
   */
  throttle(key: string, name: string, options: ThrottleOptions): Promise<void> {
    return quiet(this.#wait(key, () => throttled(name, options), { signal: options.signal }).then(() => {}));
  }

  /** Give the payload of the oldest event of that name, the key by default, that no wait has taken. */
  waitForEvent<Payload = unknown>(key: string, name = key, { timeoutMs, signal }: TimeoutOptions = {}): Promise<Payload> {
    const fields = () => ({ event: name, ...timed(timeoutMs) });
    return this.#inTime(key, fields, { signal, source: "event" }, ({ payload = null }) => payload as Payload);
  }

  /** Take the oldest event that has any of the names, and only that one. */
  waitForAny<Payload = unknown, Name extends string = string>(
    key: string,
    names: readonly Name[],
    { timeoutMs, signal }: TimeoutOptions = {},
  ): Promise<{ name: Name; payload: Payload }> {
    const fields = () => ({ events: names as readonly string[] as string[], ...timed(timeoutMs) });
    const read = ({ name, payload = null }: Outcome) => ({ name: name as Name, payload: payload as Payload });
    return this.#inTime(key, fields, { signal, source: "event" }, read);
  }

  /** Take the events of that name, the key by default, that are there now, oldest first. It does not wait for one. */
  takeEvents<Payload = unknown>(key: string, name = key): Promise<Payload[]> {
    return this.#inTime(
      key,
      () => ({ event: name, take_all: true }),
      { source: "event" },
      ({ payloads }) => (payloads ?? []) as Payload[],
    );
  }

  /** Put a question to a person and give the answer, or null if they decline. */
  ask<Payload = Record<string, unknown>>(
    key: string,
    message: string,
    schema: StandardSchema<unknown, Payload> | object,
    options: AskOptions = {},
  ): Promise<Payload | null> {
    return quiet(
      this.#ask({ ...options, key, message, schema }).then(({ payload, timedOut }) => {
        if (timedOut) throw timeoutOf(key);
        return payload as Payload | null;
      }),
    );
  }

  /** Put the questions at once, and resolve when each is answered, declined or timed out. */
  askAll<Payload = Record<string, unknown>>(
    questions: readonly (AskedQuestion & { schema: { "~standard"?: never } & object })[],
  ): Promise<Answer<Payload>[]>;
  askAll<const Questions extends readonly AskedQuestion[]>(questions: Questions): Promise<Answers<Questions>>;
  askAll<Payload>(questions: readonly AskedQuestion[]): Promise<Answer<Payload>[]>;
  askAll(questions: readonly AskedQuestion[]): Promise<Answer<unknown>[]> {
    return quiet(Promise.all(questions.map((question) => this.#ask(question))));
  }

  /** The subject who answered or declined a question. It is null until the handler has the outcome, and after a timeout. */
  answeredBy(key: string): string | null {
    return this.#pass.execution.answerers.get(fullKey(key)) ?? null;
  }

  /**
   * Start a run of another handler, once, and give its result or reject with RunFailed.
   *
   * The worker's key needs run_start on that handler. The child is cancelled if this run
   * ends first, or at the timeout.
   */
  child<Result = unknown>(key: string, handler: string, input?: unknown, options: ChildOptions = {}): Promise<Result> {
    const { version, timeoutMs, signal } = options;
    const fields = () => ({ child: { handler, input, handler_version: version }, ...timed(timeoutMs) });
    return this.#inTime(key, fields, { signal, source: "child" }, (outcome) => resultOf(settledOf<Result>(outcome)));
  }

  /**
   * Start a child for each of up to 10,000 inputs, a few at a time, and give their results in order.
   *
   * It waits for all of them, and then rejects with the RunFailed of the first that did not succeed.
   */
  children<Result = unknown>(
    key: string,
    handler: string,
    inputs: Iterable<unknown>,
    options?: ChildrenOptions,
  ): Promise<Result[]> {
    return quiet(this.childrenSettled<Result>(key, handler, inputs, options).then((all) => all.map(resultOf)));
  }

  /** As children, but give what came of each child, as Promise.allSettled does. */
  childrenSettled<Result = unknown>(
    key: string,
    handler: string,
    inputs: Iterable<unknown>,
    { concurrency, version, timeoutMs, signal }: ChildrenOptions = {},
  ): Promise<PromiseSettledResult<Result>[]> {
    const all = [...inputs];
    const fields = () => ({
      children: { handler, handler_version: version, concurrency, count: all.length, inputs: all },
      ...timed(timeoutMs),
    });
    const full = fullKey(key);
    const read = () => this.#pass.sync.journal.parts(full).map((part) => settledOf<Result>(this.#valueOf(part) as Outcome));
    return this.#inTime(key, fields, { signal, source: "children" }, read);
  }

  #valueOf(entry: Entry): unknown {
    return parse(entry.json, this.#pass.host.bigIntegers);
  }

  async #wait(key: string, fields: WaitFields, settings: WaitSettings): Promise<Outcome> {
    return this.#valueOf(await this.#pass.execution.waits.wait(fullKey(key), fields, settings)) as Outcome;
  }

  #inTime<T>(key: string, fields: WaitFields, settings: WaitSettings, read: (outcome: Outcome) => T): Promise<T> {
    return quiet(
      this.#wait(key, fields, settings).then((outcome) => {
        if (outcome.timed_out) throw timeoutOf(key);
        return read(outcome);
      }),
    );
  }

  async #ask({ key, message, schema, othersOnly, assignee, timeoutMs, signal }: AskedQuestion): Promise<Answer<unknown>> {
    const fields = () => ({
      question: { message, schema: shownSchemaOf(schema, "a question"), others_only: othersOnly, assignee },
      ...timed(timeoutMs),
    });
    const { payload = null, declined = false, timed_out: timedOut = false } = await this.#wait(key, fields, { signal });
    if (declined || timedOut) return { payload: null, declined, timedOut };
    return { payload: await validate(schema, payload, "invalid_answer", `the answer to "${key}"`), declined, timedOut };
  }
}

/** A promise that the handler has yet to await when its pass ends is not an unhandled rejection. */
function quiet<T>(promise: Promise<T>): Promise<T> {
  promise.catch(() => {});
  return promise;
}

/** A length goes to the server as it is, so that the worker's clock does not matter. */
function timed(end: number | Date | string | undefined): Pick<Wait, "after_seconds" | "until"> {
  if (end === undefined || end === Number.POSITIVE_INFINITY) return {};
  if (typeof end === "number" && Number.isFinite(end)) return { after_seconds: Math.max(end, 0) / 1000 };
  // Date would read "5000" as a year, and a time with no zone by the worker's own.
  const isTime = typeof end === "string" ? /^\d{4}-\d\d-\d\dT.+(Z|[+-]\d\d:\d\d)$/.test(end) : typeof end === "object";
  if (isTime && !Number.isNaN(new Date(end).getTime())) return { until: new Date(end).toISOString() };
  throw new RangeError(`${end} is not a number of milliseconds, a Date or an ISO 8601 time with a zone`);
}

function throttled(name: string, { limit, perMs, cost = 1 }: ThrottleOptions): Pick<Wait, "throttle"> {
  if (limit > 0 && perMs > 0 && cost >= 0 && cost <= limit) return { throttle: { name, limit, per_seconds: perMs / 1000, cost } };
  const given = `limit is ${limit}, perMs ${perMs} and cost ${cost}`;
  throw new RangeError(`${given}: limit and perMs must be more than 0, and cost from 0 to limit`);
}

function timeoutOf(key: string): WaitTimeout {
  return new WaitTimeout(`the wait "${key}" timed out`);
}

function settledOf<Result>({ run_id, status, result, error }: Outcome): PromiseSettledResult<Result> {
  if (status === "succeeded") return { status: "fulfilled", value: result as Result };
  return { status: "rejected", reason: new RunFailed(run_id, status, error) };
}

function resultOf<Result>(settled: PromiseSettledResult<Result>): Result {
  if (settled.status === "rejected") throw settled.reason;
  return settled.value;
}
