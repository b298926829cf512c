export { Client, type WaitOptions } from "./client.js";
export type {
  Answer,
  AskedQuestion,
  AskOptions,
  ChildOptions,
  ChildrenOptions,
  Context,
  SignalOptions,
  ThrottleOptions,
  TimeoutOptions,
} from "./context.js";
export {
  APIError,
  Interrupted,
  PermanentError,
  RequestTimeout,
  RetryAfter,
  RunFailed,
  StepFailed,
  StepTimeout,
  TenureError,
  TransportError,
  WaitTimeout,
} from "./errors.js";
export type { HandlerOptions, TriggerInput } from "./handler.js";
export type * from "./models.js";
export { VERSION } from "./operations.js";
export type { CallOptions, FollowOptions, PageOptions, UploadOptions } from "./request.js";
export type { ClientOptions } from "./settings.js";
export type { Retry, StepOptions } from "./steps.js";
export type { Stored } from "./stored.js";
export type { Content } from "./upload.js";
export { Worker, type WorkerOptions } from "./worker.js";
