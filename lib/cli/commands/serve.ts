import { existsSync } from "node:fs";
import { SECRET_VARIABLE, SPLITS } from "../../cluster/options.js";
import type { HubOptions } from "../../index.js";
import { POOLINGS } from "../../retrieval/pooling.js";
import type { ModelKind, ModelSource } from "../../server/index.js";
import { kindOf } from "../../server/kind.js";
import { defineCommand, type Flag, flagName, pick, requireModel, UsageError, type Values } from "../command.js";
import { choice, hubFlags, integer, loadFlags, size, text } from "../flags.js";
import { modelFlags, modelOptions } from "../model-options.js";
import { withProgress } from "../progress-bar.js";
import { untilStopped } from "../stopping.js";
import { print, printError } from "../terminal.js";

const KEY_VARIABLE = "MLX_INFERENCE_API_KEY";

function repeated(placeholder: string, help: string): Flag<string[]> {
  return { placeholder, help: `${help}; may be repeated`, parse: (texts) => texts };
}

const serverFlags = {
  host: text("address", "Where to listen; the default, 127.0.0.1, is this machine only"),
  port: integer("The default is 8080, and 0 takes a free one"),
  apiKey: text("key", `Require this key; ${KEY_VARIABLE} sets it without showing it to other users`),
  maxRequests: integer("For each model, running or waiting, before the answer is 429"),
};

const flags = {
  ...serverFlags,
  allowHost: repeated("name", "Also answer to this Host header"),
  allowOrigin: repeated("origin", "Let this web page call the server"),
  maxBody: size("The largest JSON body"),
  maxUpload: size("The largest audio upload"),
  embedder: repeated("model", "Serve this as an embedding model, whatever its files say"),
  reranker: repeated("model", "Serve this as a reranker, whatever its files say"),
  pooling: choice(POOLINGS, "For embedding models that do not say how they pool"),
  maxConcurrency: integer("Replies that a language model writes at once"),
  hosts: text("a,b", `Split the language model with the workers at these addresses; needs ${SECRET_VARIABLE}`),
  split: choice([...SPLITS], "How to split it; the default is tensor"),
  ...modelFlags,
};

type Given = Values<typeof flags>;
type Wanted = Map<string, { source: string; kind: ModelKind | undefined }>;

const LANGUAGE_ONLY = [...Object.keys(modelFlags).filter((key) => !(key in loadFlags)), "maxConcurrency", "hosts"];

function wantedModels(positionals: string[], { embedder = [], reranker = [] }: Given): Wanted {
  const wanted: Wanted = new Map();
  const add = (argument: string, kind?: ModelKind) => {
    const [, name = argument, source = argument] = (!existsSync(argument) && /^(.+?)=(.+)$/.exec(argument)) || [];
    if (wanted.has(name)) throw new UsageError(`Two models are named ${name}. Write one as name=model.`);
    wanted.set(name, { source, kind });
  };
  for (const argument of positionals) add(argument);
  for (const argument of embedder) add(argument, "embedder");
  for (const argument of reranker) add(argument, "reranker");
  requireModel([...wanted.keys()][0]);
  return wanted;
}

/** Gives each model the flags that its kind takes, and refuses one that none takes. */
async function configure(wanted: Wanted, values: Given, hub: HubOptions): Promise<Record<string, ModelSource>> {
  const { hosts, split } = values;
  if (split && hosts === undefined) throw new UsageError("--split needs --hosts.");
  const cluster = hosts === undefined ? undefined : { hosts: hosts.split(","), split };
  const own: Partial<Record<ModelKind, Partial<ModelSource>>> = {
    language: { ...modelOptions(values), maxConcurrency: values.maxConcurrency, cluster },
    embedder: { pooling: values.pooling },
  };
  const models = new Map<string, ModelSource>();
  for (const [name, { source, kind: stated }] of wanted) {
    const kind = stated ?? (await kindOf(source, hub));
    models.set(name, { source, kind, ...pick(values, loadFlags), ...own[kind], onProgress: hub.onProgress });
  }
  const refuseIdle = (kind: ModelKind, noun: string, keys: string[]) => {
    const idle = [...models.values()].some((model) => model.kind === kind)
      ? undefined
      : keys.find((key) => key in values);
    if (idle) throw new UsageError(`--${flagName(idle)} is for ${noun} models, and none is served. Leave it out.`);
  };
  refuseIdle("language", "language", LANGUAGE_ONLY);
  if (cluster && [...models.values()].filter(({ kind }) => kind === "language").length > 1) {
    throw new UsageError("A worker runs one model, so --hosts takes one language model. Serve the others apart.");
  }
  refuseIdle("embedder", "embedding", ["pooling"]);
  return Object.fromEntries(models);
}

export const serve = defineCommand({
  usage: "<model...>",
  summary: "Serve models over OpenAI's HTTP API",
  details:
    "They may be language, embedding, reranking or speech models. Write name=model to choose what requests call one.",
  flags,
  async run(positionals, values, signal) {
    const wanted = wantedModels(positionals, values);
    const apiKey = values.apiKey ?? process.env[KEY_VARIABLE];
    // Here, so that other commands do not load the framework.
    const { serve } = await import("../../server/index.js");
    const { isLoopback } = await import("../../server/guards.js");
    const server = await withProgress(async (onProgress) =>
      serve({
        ...pick(values, serverFlags),
        models: await configure(wanted, values, { ...pick(values, hubFlags), onProgress, signal }),
        apiKey,
        allowedHosts: values.allowHost,
        allowedOrigins: values.allowOrigin,
        maxBodyBytes: values.maxBody,
        maxUploadBytes: values.maxUpload,
        onError: (error) => printError((error as Error | undefined)?.stack ?? String(error)),
        signal,
      }),
    );
    const stopped = untilStopped(signal);
    if (values.host && !isLoopback(values.host) && !apiKey) {
      printError(`Anyone who can reach ${values.host} can use these models. Set ${KEY_VARIABLE} to require a key.`);
    }
    print(process.stdout, `Serving ${[...wanted.keys()].join(", ")} at ${server.url}/v1\n`);
    await stopped;
    await server.close();
  },
});
