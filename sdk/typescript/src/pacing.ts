const SECOND_MS = 1000;
const SHORT_GRACE_MS = 100;
// Once one entry has been passed over the code has changed, and more will be.
const PASS_OVER_AGAIN_MS = 20;

/**
 * Says how long to wait for a handler that is making no call.
 *
 * It may be blocked, or at work outside any step, and JavaScript cannot see which. Times are those of performance.now().
 */
export class Pacing {
  #activeAt = performance.now();
  #lastWasDelivery = false;
  #waitEndedAt = Number.NEGATIVE_INFINITY;
  #passOverMs = SECOND_MS;

  called(now: number): void {
    this.#activeAt = now;
    this.#lastWasDelivery = false;
  }

  delivered(ofWait: boolean): void {
    this.#activeAt = performance.now();
    this.#lastWasDelivery = true;
    if (ofWait) this.#waitEndedAt = this.#activeAt;
  }

  passedOver(): void {
    this.#passOverMs = PASS_OVER_AGAIN_MS;
  }

  /** When an entry that has not been asked for may be passed over. */
  get passOverAt(): number {
    return this.#activeAt + this.#passOverMs;
  }

  /** When a wait that an earlier pass closed after that many seconds is cancelled, if the handler has not closed it again. */
  closingDueAt(askedAt: number, seconds: number): number {
    return Math.max(askedAt + seconds * SECOND_MS, this.#activeAt) + SECOND_MS;
  }

  /** When a quiet pass gives up its lease. `expecting` is set if it waits for a child or an event. */
  graceEndsAt(soonDueAt: number | undefined, expecting: boolean): number {
    return Math.max(
      this.#activeAt + (this.#lastWasDelivery ? SECOND_MS : SHORT_GRACE_MS),
      expecting ? this.#waitEndedAt + SECOND_MS : 0,
      // The outcome ends this grace. The bound is for an answer that is late or out of date.
      soonDueAt === undefined ? 0 : soonDueAt + 2 * SECOND_MS,
    );
  }
}
