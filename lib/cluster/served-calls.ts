import { isExternal } from "node:util/types";
import type { Address, Handle } from "../addon/handles.js";
import type { NativeTensor } from "../addon/tensors.js";
import { isRecord } from "../checks.js";
import { InferenceError } from "../errors.js";
import { release, runJob, withAddon } from "../native.js";
import { readValues } from "../tensor/values.js";
import { type Failure, type FromLeader, failureOf, type ToLeader } from "./messages.js";

/** The jobs that run the model, and so need the workers. */
const STEPPING = ["generate", "searchBeams", "score", "forward"];
/** They cross to the app as one message. */
const MAX_LOGITS = 2 ** 28;

export interface CallEvents {
  tell(message: FromLeader): void;
  /** Before a call that runs the model starts, and when the last has ended. */
  busy(busy: boolean): void;
  broken(failure: Failure): void;
}

/** A copy of arrays and plain objects, in which `replace` stands in for whatever it gives a value for. */
function mapDeep(value: unknown, replace: (value: unknown) => unknown): unknown {
  const replaced = replace(value);
  if (replaced !== undefined) return replaced;
  if (Array.isArray(value)) return value.map((item) => mapDeep(item, replace));
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, mapDeep(item, replace)]));
}

async function takeLogits(tensor: NativeTensor) {
  try {
    const { shape } = tensor;
    if (shape.reduce((count, extent) => count * extent) <= MAX_LOGITS)
      return { shape, values: await readValues(tensor) };
    const fault = `A cluster returns up to ${MAX_LOGITS} logits from one call, but these are ${shape.join(" by ")}.`;
    throw new InferenceError("OUT_OF_MEMORY", `${fault} Pass fewer tokens at a time.`);
  } finally {
    release(tensor.handle);
  }
}

/** In rank 0: makes the calls to the addon that the app would have made, and holds their handles. */
export class ServedCalls {
  readonly #handles = new Map<number, Handle<string>>();
  readonly #running = new Map<number, AbortController>();
  #lastHandle = 0;
  #stepping = 0;

  constructor(
    private readonly model: Handle<"model">,
    private readonly events: CallEvents,
  ) {}

  receive(message: ToLeader): void {
    if (message.type === "call") {
      void this.#call(message);
    } else if (message.type === "cancel") {
      this.#running.get(message.id)?.abort();
    } else if (message.type === "open") {
      this.#handles.set(
        message.session.remoteHandle,
        withAddon((addon) => addon.openSession(this.model)),
      );
    } else if (message.type === "release") {
      const handle = this.#handles.get(message.remoteHandle);
      this.#handles.delete(message.remoteHandle);
      if (handle) release(handle);
    }
  }

  exported(payload: unknown): unknown {
    return mapDeep(payload, (value) => {
      if (!isExternal(value)) return undefined;
      this.#handles.set(++this.#lastHandle, value as Handle<string>);
      return { remoteHandle: this.#lastHandle };
    });
  }

  #imported(args: unknown[]): unknown[] {
    return mapDeep(args, (value) => {
      if (!isRecord(value) || typeof value.remoteHandle !== "number") return undefined;
      const handle = this.#handles.get(value.remoteHandle);
      if (!handle) throw new InferenceError("DISPOSED", "This object has been disposed of.");
      return handle;
    }) as unknown[];
  }

  async #call({ id, name, args }: Extract<ToLeader, { type: "call" }>): Promise<void> {
    const { tell, busy, broken } = this.events;
    const controller = new AbortController();
    const steps = STEPPING.includes(name);
    this.#running.set(id, controller);
    if (steps && this.#stepping++ === 0) busy(true);
    // A result that comes too late goes to the app anyway, which knows how to free it.
    let late: unknown;
    try {
      const result = await runJob<unknown, unknown>(
        (addon, address) =>
          (Reflect.get(addon, name) as (...all: [...Address, ...unknown[]]) => void)(
            ...address,
            ...this.#imported(args),
          ),
        {
          signal: controller.signal,
          onProgress: (payload) => tell({ type: "progress", id, payload }),
          discard: (payload) => {
            late = payload;
          },
        },
      ).catch((error: unknown) => late ?? Promise.reject(error));
      if (name === "forward") tell({ type: "logits", id, ...(await takeLogits(result as NativeTensor)) });
      else tell({ type: "result", id, payload: this.exported(result) });
    } catch (error) {
      const failure = failureOf(error);
      if (failure.code === "CLUSTER_FAILED") broken(failure);
      else tell({ type: "error", id, ...failure });
    } finally {
      this.#running.delete(id);
      if (steps && --this.#stepping === 0) busy(false);
    }
  }
}
