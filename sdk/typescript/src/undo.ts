import { Interrupted } from "./errors.js";
import type { Execution } from "./execution.js";
import { parse } from "./json.js";
import type { StepOptions } from "./steps.js";

/** How to undo a step, and the options of the context that said so. */
export interface Undo {
  work(result: unknown, signal: AbortSignal): unknown;
  options: StepOptions;
}

/** Runs the undos of the steps that finished, last first. One that fails stops no other. */
export async function runUndos(execution: Execution, undos: ReadonlyMap<string, Undo>): Promise<void> {
  const { sync, host, runId } = execution.pass;
  const finished = [...undos].flatMap(([key, undo]) => {
    const entry = sync.journal.latest(key);
    return entry?.kind === "value" ? [{ ...undo, entry }] : [];
  });
  for (const { work, options, entry } of finished.sort((a, b) => b.entry.seq - a.entry.seq)) {
    // What an undo returns is dropped, since nothing reads it and it need not be JSON.
    const undo = async (signal: AbortSignal) => void (await work(parse(entry.json, host.bigIntegers), signal));
    try {
      await execution.steps.step(`undo:${entry.key}`, undo, { ...options, retry: options.retry ?? {} });
    } catch (error) {
      if (error instanceof Interrupted && execution.interrupted) throw error;
      host.logger.error(`step "${entry.key}" of run ${runId} could not be undone:`, error);
    }
  }
}
