// The handlers that scenarios.json and the README describe. Run as a program, this is their worker.
import { appendFileSync, existsSync, readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { PermanentError, RetryAfter, RunFailed, StepTimeout, Worker } from "tenure";

const HOUR = 3_600_000;
const okForm = { type: "object", properties: { ok: { type: "boolean" } } };
const twice = { attempts: 2, initialBackoffMs: 10 };
const range = (count) => Array.from({ length: count }, (_, i) => i);
const replay = (ctx) => ctx.sleep("replay", 1500);

/** The file in which a run's effects are noted. */
export class Log {
  constructor(path) {
    this.path = path;
  }

  lines() {
    return existsSync(this.path) ? readFileSync(this.path, "utf8").split("\n").slice(0, -1) : [];
  }

  note(word) {
    appendFileSync(this.path, `${word}\n`);
    return word;
  }

  has(word) {
    return this.lines().includes(word);
  }

  count(word) {
    return this.lines().filter((line) => line === word).length;
  }

  async await(word, signal) {
    while (!this.has(word)) await delay(10, null, { signal });
  }

  /** A step's function that notes the word, and fails on that many of its first calls. */
  failing(word, calls = 0, makeError = () => new Error(`${word} is down`)) {
    return () => {
      this.note(word);
      if (this.count(word) <= calls) throw makeError();
      return word;
    };
  }
}

class Declined extends Error {
  constructor(message, reason) {
    super(message);
    this.reason = reason;
  }
}

/** Waits for every branch, and then throws the first one's error. */
async function joinAll(branches) {
  const failed = (await Promise.allSettled(branches)).find(({ status }) => status === "rejected");
  if (failed) throw failed.reason;
}

/** Races waits that are begun with a signal, and closes the losers. */
async function raceAndClose(begin) {
  const race = new AbortController();
  try {
    return await Promise.race(begin({ signal: race.signal }));
  } finally {
    race.abort();
  }
}

async function undoable(ctx, log, key) {
  await ctx.step(key, log.failing(key));
  ctx.undo(key, () => log.note(`undo-${key}`));
}

async function raceOfSteps(ctx, log) {
  const slow = ctx.step("slow", () => log.await("fast").then(() => "slow"));
  const winner = log.note(await Promise.race([slow, ctx.step("fast", () => "fast")]));
  await ctx.waitForEvent("go");
  return winner;
}

const scenarios = {
  async caught_failure(ctx, log) {
    const how = await ctx.step("card", log.failing("card", 1)).catch(() => ctx.step("invoice", log.failing("invoice")));
    await replay(ctx);
    return how;
  },

  async failure_keeps_its_class(ctx, log) {
    try {
      const decline = () => new Declined("no funds", 51);
      await ctx.step("card", log.failing("card", Infinity, decline));
    } catch (error) {
      if (!(error instanceof Declined)) throw error;
      await replay(ctx);
      return `${error.message} ${error.reason}`;
    }
  },

  async uncaught_failure_is_retried(ctx, log) {
    await ctx.step("a", log.failing("a"));
    await ctx.step("flaky", log.failing("flaky", 2));
    return ctx.attempt;
  },

  async failure_beside_a_sibling_is_retried(ctx, log) {
    await joinAll([
      ctx.step("flaky", log.failing("flaky", 1)).catch((error) => {
        log.note("failed");
        throw error;
      }),
      ctx.step("b", () => log.await("failed")).then(() => ctx.step("c", log.failing("c"))),
    ]);
    return "ok";
  },

  async many_failures_use_one_attempt(ctx, log) {
    await joinAll(range(5).map((i) => ctx.step(`s${i}`, log.failing(`s${i}`, 1))));
    return ctx.attempt;
  },

  async cleanup_then_raise(ctx, log) {
    await ctx.step("charge", log.failing("charge"));
    try {
      const noCourier = () => new Error("no courier");
      await ctx.step("ship", log.failing("ship", 1, noCourier));
    } catch (error) {
      await ctx.step("refund", log.failing("refund"));
      throw error;
    }
  },

  fallback_that_fails_is_retried: (ctx, log) =>
    ctx.step("card", log.failing("card", 1)).catch(() => ctx.step("invoice", log.failing("invoice", 1))),

  async no_step_begins_after_a_raise(ctx, log) {
    const slow = async () => {
      log.note("began");
      await log.await("go");
      log.note("ended");
    };
    void ctx.step("slow", slow).then(() => ctx.step("next", log.failing("next")));
    await log.await("began");
    throw new Error(log.note("raising"));
  },

  error_has_stack_and_causes: (ctx) =>
    ctx.step("lookup", () => {
      throw new Error("lookup failed", { cause: new AggregateError([new Error("no such customer"), new Error("over quota")]) });
    }),

  async exit_fails_one_run(ctx) {
    void ctx.step("unawaited", () => Promise.reject(new Error("nobody awaits this"))).then(() => "never");
    await ctx.step("cli", () => process.exit(2)).catch(() => {});
    throw undefined;
  },

  race_of_steps: raceOfSteps,

  async race_outlives_a_new_step(ctx, log) {
    if (log.has("deployed")) await ctx.step("new", log.failing("new"));
    return raceOfSteps(ctx, log);
  },

  race_of_timer_and_event: (ctx) =>
    Promise.race([ctx.sleep("limit", HOUR).then(() => "late"), ctx.waitForEvent("paid").then(() => "paid")]),

  async race_of_failure_and_event(ctx, log) {
    const flaky = ctx.step("flaky", log.failing("flaky", 1)).catch(() => "failed");
    const winner = await Promise.race([flaky, ctx.waitForEvent("go").then(() => "go")]);
    await ctx.waitForEvent("done");
    return winner;
  },

  async renamed_step_is_passed_over(ctx, log) {
    const step = (key) => ctx.step(key, log.failing(key));
    const deployed = log.has("deployed");
    await step(deployed ? "new" : "old");
    const last = await step("b");
    await ctx.waitForEvent("go");
    return deployed ? step("old") : last;
  },

  three_questions: (ctx, log) =>
    Promise.all(
      range(3).map(async (i) => {
        await ctx.step(`draft-${i}`, () => i > 0 && log.await("go"));
        return (await ctx.ask(`ok-${i}`, `Is draft ${i} good?`, okForm)).ok;
      }),
    ),

  async reminder_beside_a_question(ctx, log) {
    const reminder = ctx.sleep("later", 1500).then(() => ctx.step("remind", log.failing("remind")));
    const [answer] = await Promise.all([ctx.ask("ok", "Good?", okForm), reminder]);
    return answer.ok;
  },

  async answer_reaches_a_running_run(ctx, log) {
    await Promise.all([
      ctx.step("long", () => log.await("answered")),
      ctx.ask("ok", "Good?", okForm).then(() => ctx.step("tell", log.failing("answered"))),
    ]);
    return "ok";
  },

  async closed_wait_takes_no_event(ctx) {
    await raceAndClose((options) => [ctx.waitForEvent("first", "paid", options), ctx.sleep("limit", 50, options)]);
    await ctx.waitForEvent("go");
    return ctx.waitForEvent("second", "paid");
  },

  async closed_wait_gives_its_event_back(ctx) {
    const winner = await raceAndClose((options) => ["a", "b"].map((name) => ctx.waitForEvent(name, name, options)));
    return [winner, await ctx.waitForEvent("again", "b")];
  },

  async returning_cancels_a_child(ctx) {
    void ctx.child("stuck", "nobody");
    await ctx.waitForEvent("go");
    return "ok";
  },

  ticking_resets_no_attempts(ctx, log) {
    const tick = async () => {
      for (let i = 0; ; i++) await ctx.sleep(`tick-${i}`, 10);
    };
    const broken = async () => {
      log.note("broken");
      await delay(200);
      throw new Error("broken");
    };
    return Promise.all([tick(), ctx.step("broken", broken)]);
  },

  async wait_starts_the_count_again(ctx, log) {
    await ctx.step("before", log.failing("before", 1));
    await ctx.sleep("nap", 10);
    await ctx.step("after", log.failing("after", 1));
    return ctx.attempt;
  },

  async short_waits_keep_the_lease(ctx, log) {
    log.note("pass");
    await ctx.step("ready", () => log.await("go"));
    const payload = await ctx.waitForEvent("there");
    await ctx.sleep("nap", 400);
    return payload;
  },

  durations_use_the_servers_clock: (ctx) => ctx.sleep("hour", HOUR),

  async throttle_spaces_branches(ctx, log) {
    const branch = async (i) => {
      await ctx.throttle(`t${i}`, "quick", { limit: 5, perMs: 2000 });
      await ctx.step(`s${i}`, log.failing(`s${i}`));
    };
    await Promise.all(range(3).map(branch));
    return "ok";
  },

  async throttle_spends_its_cost_once(ctx) {
    await ctx.throttle("first", "slow", { limit: 60, perMs: 2 * HOUR, cost: 30 });
    await replay(ctx);
    await ctx.throttle("second", "slow", { limit: 60, perMs: 2 * HOUR });
  },

  async outage_costs_no_lease(ctx, log) {
    log.note("pass");
    await ctx.step("pay", (signal) => log.await("go", signal));
    return "ok";
  },

  failure_fires_a_trigger() {
    throw new PermanentError("watched", "someone should hear of this");
  },

  async replay_fetches_only_what_is_new(ctx) {
    let length = 0;
    for (const round of range(3)) {
      for (const i of range(10)) length += (await ctx.step(`s-${round}-${i}`, () => "x".repeat(10_000))).length;
      await ctx.waitForEvent(`go-${round}`, "go");
    }
    return length;
  },

  async wait_inside_a_step(ctx, log) {
    const payload = await ctx.step("outer", async () => {
      await delay(1, log.note("outer"));
      return ctx.waitForEvent("inner", "go");
    });
    await replay(ctx);
    return payload;
  },

  async step_retry(ctx, log) {
    const retrying = ctx.withOptions({ retry: { attempts: 4, initialBackoffMs: 10 } });
    for (const key of "ab") await retrying.step(key, log.failing(key, 3));
    return ctx.attempt;
  },

  step_retry_is_counted_durably: (ctx, log) => ctx.step("broken", log.failing("broken", Infinity)).catch(() => "gave up"),

  async step_timeout(ctx, log) {
    try {
      await ctx.withOptions({ timeoutMs: 50 }).step("hang", (signal) => log.await("never", signal));
    } catch (error) {
      if (!(error instanceof StepTimeout)) throw error;
    }
    await replay(ctx);
    return "timed out";
  },

  retry_after_on_a_step(ctx, log) {
    const limited = log.failing("limited", Infinity, () => new RetryAfter({ ms: HOUR }));
    return ctx.withOptions({ retry: { attempts: 2, initialBackoffMs: 10 } }).step("limited", limited);
  },

  async retry_after_on_a_run(ctx, log) {
    const limited = log.failing("limited", 1, () => new RetryAfter({ seconds: 1.5 }));
    await ctx.step("limited", limited);
    return ctx.attempt;
  },

  async undo_on_failure(ctx, log) {
    for (const key of "ab") await undoable(ctx, log, key);
    ctx.undo("c", () => log.note("undo-c"));
    const noSeats = () => new Error("no seats");
    await ctx.step("c", log.failing("c", Infinity, noSeats));
  },

  async undo_on_cancel(ctx, log) {
    await undoable(ctx, log, "a");
    await ctx.step("b", log.failing("b"));
    ctx.withOptions({ retry: { attempts: 2, initialBackoffMs: 10 } }).undo("b", log.failing("undo-b", Infinity));
    await ctx.waitForEvent("go");
    await ctx.step("c", log.failing("c"));
  },

  async undo_on_timeout(ctx, log) {
    await undoable(ctx, log, "a");
    await ctx.waitForEvent("go");
  },

  async no_undo_on_success(ctx, log) {
    await undoable(ctx, log, "a");
    return "ok";
  },

  async wait_for_any(ctx) {
    await ctx.waitForEvent("go");
    const events = [await ctx.waitForAny("one", ["a", "b"]), await ctx.waitForAny("two", ["a", "b"])];
    return events.map(({ name, payload }) => [name, payload]);
  },

  async take_events(ctx) {
    await ctx.waitForEvent("go");
    const lists = [await ctx.takeEvents("first", "note"), await ctx.takeEvents("second", "note")];
    await replay(ctx);
    return lists;
  },

  children: async (ctx) => [
    await ctx.children("fan", "double", range(7), { concurrency: 2 }),
    await ctx.children("none", "double", []),
  ],

  async children_with_a_failure(ctx) {
    try {
      await ctx.children("fan", "double", [1, -1, 2]);
    } catch (error) {
      if (!(error instanceof RunFailed)) throw error;
      return error.code;
    }
  },

  async gathered_children_take_turns(ctx) {
    const doubled = await Promise.all(range(105).map((i) => ctx.child(`c${i}`, "double", i)));
    return doubled.reduce((sum, each) => sum + each);
  },

  async stream_is_written_once(ctx) {
    ctx.write("hello");
    await ctx.step("a", async () => {
      ctx.write("one");
      await delay(1);
      ctx.write({ n: 2 }, "data");
    });
    ctx.write("between");
    await replay(ctx).finally(() => ctx.write("bye"));
    return "ok";
  },

  async stream_is_live(ctx, log) {
    await ctx.step("model", async (signal) => {
      for (const i of range(2500)) ctx.write(i);
      await log.await("go", signal);
      ctx.write(2500);
    });
    return "ok";
  },

  async stream_resets_a_retried_step(ctx, log) {
    await ctx.withOptions({ retry: twice }).step("model", () => {
      const call = log.count(log.note("model"));
      if (call !== 2) ctx.write(call);
      if (call <= 2) throw new Error("model is down");
    });
    return "ok";
  },

  async stream_resets_after_a_wait_inside(ctx) {
    await ctx.step("outer", () => {
      ctx.write("x");
      return replay(ctx);
    });
    return "ok";
  },

  async stream_follows_a_retry_down_another_path(ctx, log) {
    ctx.write("start");
    try {
      await ctx.step("flaky", log.failing("flaky", 1));
      ctx.write("done");
    } catch (error) {
      ctx.write("sorry");
      throw error;
    } finally {
      ctx.write("over");
    }
    return "ok";
  },

  async stream_ignores_a_try_that_timed_out(ctx, log) {
    await ctx.withOptions({ retry: twice, timeoutMs: 2000 }).step("model", async (signal) => {
      if (log.count(log.note("model")) > 1) {
        await log.await("late", signal);
        return ctx.write("fresh");
      }
      while (log.count("model") < 2) await delay(20);
      ctx.write("late");
      log.note("late");
    });
    return "ok";
  },

  async stream_refuses_a_large_chunk(ctx) {
    await ctx.step("model", () => {
      ctx.write("small");
      ctx.write("x".repeat(300_000));
    });
    await replay(ctx);
  },

  async usage_counts_every_try_once(ctx, log) {
    ctx.usage({ usd: 0.1 });
    await ctx.step("model", () => {
      ctx.usage({ tokens: 10, usd: 0.1 });
      log.failing("model", 1)();
    });
    await ctx.child("c", "spend", 5);
    await replay(ctx);
    return "ok";
  },

  async answered_by_another(ctx) {
    await ctx.ask("approve", "Go on?", okForm, { othersOnly: true });
    await replay(ctx);
    return ctx.answeredBy("approve");
  },

  async retry_asks_again_and_repeats_no_step(ctx, log) {
    await ctx.step("a", log.failing("a"));
    await ctx.ask("approve", "Go on?", okForm, { assignee: "finance" });
    await ctx.step("b", log.failing("b"));
    if (ctx.originId === ctx.runId) throw new PermanentError("broken", "it is the first run");
    return ctx.answeredBy("approve");
  },

  async continue_as(ctx, log) {
    await ctx.step("turn", log.failing("turn"));
    if ((await ctx.waitForEvent("say")) === "stop") return log.count("turn");
    try {
      ctx.continueAs({ log: log.path });
    } catch {
      await ctx.step("after", log.failing("after")).catch(() => {});
    }
    return "ignored";
  },

  async message_in_the_last_step(ctx, log) {
    const said = await ctx.waitForEvent("say");
    await ctx.step("reply", (signal) => {
      log.note(said);
      return log.await("go", signal);
    });
    return said;
  },

  message_after_the_race_is_lost: (ctx) => Promise.race([ctx.waitForEvent("say"), ctx.waitForEvent("idle")]),
};

const scenarioOptions = {
  no_step_begins_after_a_raise: { maxAttempts: 1 },
  error_has_stack_and_causes: { maxAttempts: 1 },
  exit_fails_one_run: { maxAttempts: 1 },
  wait_starts_the_count_again: { maxAttempts: 2 },
  outage_costs_no_lease: { maxAttempts: 1, leaseMs: 10_000 },
  step_retry: { maxAttempts: 1 },
  step_retry_is_counted_durably: { stepRetry: { attempts: 2, initialBackoffMs: 4000 } },
  undo_on_failure: { maxAttempts: 2 },
};

function double(_ctx, number) {
  if (number < 0) throw new PermanentError("negative", `${number} is negative`);
  return 2 * number;
}

async function evaluate(ctx, log, { kind, key, ms, nodes = [] }) {
  const branches = () => nodes.map((node) => evaluate(ctx, log, node));
  const step = (work) =>
    ctx.step(key, () => {
      log.note(`run ${key}`);
      return work();
    });
  switch (kind) {
    case "step":
      return step(() => delay(Math.random() * 20, `${key}=${Math.floor(Math.random() * 1e6)}`));
    case "catch":
      return step(() => (Math.random() < 0.5 ? `${key}=ok` : Promise.reject(new Error("by chance")))).catch((error) => {
        if (error.message !== "by chance") throw error;
        return `${key}=failed`;
      });
    case "sleep":
      return ctx.sleep(key, ms).then(() => key);
    case "event":
      return ctx.waitForEvent(key).then(() => key);
    case "seq": {
      const values = [];
      for (const node of nodes) values.push(await evaluate(ctx, log, node));
      return values.join();
    }
    case "all":
      return (await Promise.all(branches())).join();
    case "race":
      return Promise.race(branches());
    case "act": {
      const value = await evaluate(ctx, log, nodes[0]);
      log.note(`saw ${key} ${value}`);
      await step(() => value);
      return value;
    }
    default:
      throw new PermanentError("unknown_kind", kind);
  }
}

/** Each handler's function and options, by name. */
export const handlers = {
  double: { handler: double },
  spend: { handler: (ctx, tokens) => ctx.usage({ tokens }) },
  watcher: {
    handler: (_ctx, { event, handler, error, run_id }) => [event, handler, error.code, run_id].join(" "),
    on: [{ event: "run.failed", handler: "failure_fires_a_trigger" }],
  },
  leap_day: {
    handler() {},
    cron: "0 2 29 2 *",
    timezone: "Europe/Paris",
    limits: [{ active: 1, by: "customer" }, { running: 5 }],
  },
  program: {
    handler: (ctx, { log, node }) => evaluate(ctx, new Log(log), node),
    maxAttempts: 1000,
    leaseMs: 3000,
    initialBackoffMs: 10,
    maxBackoffMs: 10,
  },
};
for (const [name, scenario] of Object.entries(scenarios)) {
  handlers[name] = { handler: (ctx, { log }) => scenario(ctx, new Log(log)), initialBackoffMs: 10, ...scenarioOptions[name] };
}

if (import.meta.url === pathToFileURL(process.argv[1]).href) {
  // No duration may depend on the worker's wall clock, so this one is a day behind.
  const { now } = Date;
  globalThis.Date = class extends Date {
    static now = () => now() - 24 * HOUR;

    constructor(...parts) {
      super(...(parts.length > 0 ? parts : [Date.now()]));
    }
  };
  const worker = new Worker({ concurrency: 64 });
  for (const [name, { handler, ...options }] of Object.entries(handlers)) worker.handler(name, options, handler);
  await worker.run();
}
