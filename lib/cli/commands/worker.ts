import { checkSecret, DEFAULT_PORT, parseAddress, SECRET_VARIABLE } from "../../cluster/options.js";
import { startWorker } from "../../cluster/worker.js";
import { checkLoadOptions } from "../../model/load-options.js";
import { defineCommand, pick, refuseExtra, UsageError } from "../command.js";
import { loadFlags, text } from "../flags.js";
import { untilStopped } from "../stopping.js";
import { print, printError } from "../terminal.js";

const { quantize: _, ...ownFlags } = loadFlags;

export const worker = defineCommand({
  usage: "[model]",
  summary: "Run a share of another machine's model",
  details: `Needs the cluster's secret in ${SECRET_VARIABLE}. Given a model, it loads that copy whatever a job names.`,
  flags: {
    listen: text("address", `Where to listen, such as 10.0.0.2; the port is ${DEFAULT_PORT} unless one follows`),
    ...ownFlags,
  },
  async run([source, ...extra], values, signal) {
    refuseExtra(extra);
    if (values.listen === undefined) throw new UsageError("Pass --listen, with this machine's address on the link.");
    const running = await startWorker({
      ...parseAddress(values.listen, "--listen", 0),
      secret: checkSecret(process.env[SECRET_VARIABLE], SECRET_VARIABLE),
      source,
      options: checkLoadOptions(pick(values, ownFlags), "worker"),
      log: printError,
    });
    const stopped = untilStopped(signal);
    print(process.stdout, `Waiting for a job at ${running.address}\n`);
    await stopped;
    await running.close();
  },
});
