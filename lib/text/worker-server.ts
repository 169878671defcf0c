import { type MessagePort, parentPort } from "node:worker_threads";
import { type ErrorCode, InferenceError, messageOf } from "../errors.js";

export type Question<Request> = { id: number; request: Request } | { cancel: number };
export type Answer = { id: number; value: unknown } | { id: number; code: ErrorCode; message: string };

/** Answers a WorkerClient from inside its thread. Requests may overlap, and `wanted` turns false once one is aborted. */
export function serve<Request>(
  handler: (request: Request, wanted: () => boolean) => unknown,
  work = "Tokenizing",
): void {
  const port = parentPort as MessagePort;
  const wanted = new Set<number>();
  port.on("message", async (question: Question<Request>) => {
    if ("cancel" in question) return void wanted.delete(question.cancel);
    const { id, request } = question;
    wanted.add(id);
    try {
      const value = await handler(request, () => wanted.has(id));
      port.postMessage({ id, value } satisfies Answer);
    } catch (error) {
      const { code, message } =
        error instanceof InferenceError
          ? error
          : new InferenceError("INTERNAL", `${work} failed: ${messageOf(error)}. Please report this.`);
      port.postMessage({ id, code, message } satisfies Answer);
    } finally {
      wanted.delete(id);
    }
  });
}
