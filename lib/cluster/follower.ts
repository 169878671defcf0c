// A worker's rank: it loads its share, and runs rank 0's steps whenever it is woken.

import type { LoadSpec, NativeShare } from "../addon/loading.js";
import { anything, checkOptions, integer, invalid, listOf, nonEmptyString, oneOf } from "../checks.js";
import { describeLocalGguf } from "../gguf/local.js";
import { resolveModel } from "../hub/index.js";
import { checkModelOptions } from "../model/load-options.js";
import { loadSpec, weightsSpec } from "../model/spec.js";
import { requireAddon, runJob } from "../native.js";
import { freeAddress, loadShare } from "./group.js";
import { Heartbeat } from "./heartbeat.js";
import { failureOf, type Job, type Roster, type ToFollower, type WorkerSettings } from "./messages.js";
import { checkDevices, MAX_RANKS, SPLITS, TRANSPORTS } from "./options.js";
import { die, tellParent } from "./parent.js";

/** A job may name no folder of this machine to write to, and none of its limits. */
const jobRules = {
  quantize: anything,
  contextLength: anything,
  maxConcurrency: anything,
  kvCache: anything,
  device: anything,
};

const names = listOf(nonEmptyString, MAX_RANKS);
const rosterRules = {
  rank: integer(1, MAX_RANKS - 1),
  names,
  addresses: names,
  split: oneOf(...SPLITS),
  transport: oneOf(...TRANSPORTS),
  devices: checkDevices,
};

function checkRoster(given: unknown, own: string): Roster {
  const { rank = 0, names, addresses, split, transport, devices } = checkOptions(given, rosterRules, "a roster");
  if (split && transport && addresses?.[rank] === own && names?.length === addresses.length) {
    return { rank, names, addresses, split, transport, devices };
  }
  throw invalid("The roster", `whole, with this worker at ${own}`, given);
}

async function specOf(job: Job, settings: WorkerSettings): Promise<LoadSpec> {
  const wanted = checkOptions(job.options, jobRules, "a job");
  const options = checkModelOptions({ ...wanted, ...settings.options, draft: false }, "a job");
  const { folder, parts } = await resolveModel(settings.source ?? job.source, options);
  const made = parts.length > 0 ? (await describeLocalGguf(folder, parts)).made : undefined;
  return loadSpec({ ...weightsSpec(folder, options), made }, options);
}

export function follow({ job, settings, host }: Extract<ToFollower, { type: "follow" }>): void {
  const report = (error: unknown) => tellParent({ type: "failed", ...failureOf(error) });
  const heartbeat = new Heartbeat(() => tellParent({ type: "beat" }), die);
  const prepared = (async () => {
    requireAddon();
    const spec = await specOf(job, settings);
    const address = await freeAddress(host);
    tellParent({ type: "ready", address });
    return { spec, address };
  })();
  prepared.catch(report);

  let loaded: Promise<NativeShare> | undefined;
  process.on("message", (message: ToFollower) => {
    heartbeat.heard();
    if (message.type === "join" && !loaded) {
      loaded = prepared.then(({ spec, address }) => loadShare(checkRoster(message.roster, address), spec));
      loaded.then(() => tellParent({ type: "loaded" }), report);
    } else if (message.type === "wake") {
      loaded
        ?.then(({ handle, stage }) => runJob((addon, address) => addon.followSteps(...address, handle, stage)))
        .catch(report);
    }
  });
}
