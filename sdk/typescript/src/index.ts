export { Client, type WaitOptions } from "./client.js";
export type { Answer, AskedQuestion, ChildOptions, Context, TimeoutOptions } from "./context.js";
export {
  APIError,
  Interrupted,
  PermanentError,
  RequestTimeout,
  RunFailed,
  TenureError,
  TransportError,
  WaitTimeout,
} from "./errors.js";
export type * from "./models.js";
export { VERSION } from "./operations.js";
export type { CallOptions, FollowOptions, PageOptions, UploadOptions } from "./request.js";
export type { ClientOptions } from "./settings.js";
export type { Content } from "./upload.js";
export { type HandlerOptions, Worker, type WorkerOptions } from "./worker.js";
