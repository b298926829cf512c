import type { Generated } from "./parts.js";

/** In US dollars for a million tokens. */
export interface Prices {
  input: number;
  output: number;
  /** That of input by default. */
  cachedInput?: number | undefined;
}

export function checkPrices({ input, output, cachedInput = input }: Prices): void {
  for (const [name, price] of Object.entries({ input, output, cachedInput })) {
    if (!Number.isFinite(price) || price < 0) throw new RangeError(`prices.${name} is ${price}, and must be a number from 0`);
  }
}

/** Cached tokens are among the input's, and those of reasoning among the output's. */
export function usageOf({ inputTokens, outputTokens }: Generated["usage"], prices?: Prices): Record<string, number | undefined> {
  const [input, cached, output] = [inputTokens.total ?? 0, inputTokens.cacheRead ?? 0, outputTokens.total ?? 0];
  const cost = prices && (input - cached) * prices.input + cached * (prices.cachedInput ?? prices.input) + output * prices.output;
  return {
    input_tokens: input,
    output_tokens: output,
    cached_input_tokens: cached || undefined,
    reasoning_tokens: outputTokens.reasoning || undefined,
    // The server sums the digits that it is sent, so those that binary arithmetic adds are rounded off.
    usd: cost === undefined ? undefined : Number((cost / 1e6).toPrecision(12)),
  };
}
