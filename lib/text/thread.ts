import type { ByteVocabulary } from "./byte-vocabulary.js";
import type { Request } from "./worker.js";
import { WorkerClient } from "./worker-client.js";

/**
 * The worker thread that holds one tokenizer. Building a tokenizer, rendering a template and collecting ids are all
 * synchronous in their libraries, and can each take far longer than an event loop may wait.
 */
export class TextThread extends WorkerClient<Request> {
  constructor() {
    super("text/worker.js");
  }

  readVocabulary(path: string): Promise<ByteVocabulary> {
    return this.call({ type: "vocabulary", path });
  }
}
