import { RunFailed } from "../errors.js";
import type { HandlerFunction } from "../handler.js";
import type { Stored } from "../stored.js";
import { Simulation, type TestOptions, type TestRun } from "./simulation.js";

export type { TestOptions, TestRun };

/** With a schema, a run's input need not be what the handler gets. */
type Given<Input> = [input?: Input, options?: TestOptions] | [input: unknown, options: TestOptions & { inputSchema: object }];

/**
 * Run a handler with no server and in virtual time, and give its result or reject with RunFailed.
 *
 * The handler is replayed from the top after every step and wait. This also rejects if it takes another
 * path, waits inside a step, returns what JSON would empty, or waits for something that was not given.
 */
export async function run<Input, Result>(
  handler: HandlerFunction<Input, Result>,
  ...given: Given<Input>
): Promise<Stored<Result>> {
  const { id, status, result, error, thrown } = await simulate(handler, ...given);
  if (status !== "succeeded") throw Object.assign(new RunFailed(id, status, error), { cause: thrown });
  return result as Stored<Result>;
}

/** As run, but give the whole run, whether it succeeded or failed. */
export async function simulate<Input, Result>(
  handler: HandlerFunction<Input, Result>,
  ...[input, options = {}]: Given<Input>
): Promise<TestRun<Stored<Result>>> {
  return (await new Simulation(options).run(handler, input)) as TestRun<Stored<Result>>;
}
