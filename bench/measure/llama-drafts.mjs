// As ours-drafts.mjs, through llama.cpp's server. Each way has a server of its own, on a socket in a scratch folder.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { request } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { groupsOf, REPLY_TOKENS } from "./draft-prompts.mjs";

const { server, source, small, threads, ...row } = JSON.parse(process.argv[2]);
const WAYS = {
  plain: [],
  // The fastest on the editing prompts of four settings, the defaults of ngram-simple and ngram-mod among them.
  lookup: ["--spec-type", "ngram-simple", "--spec-ngram-simple-size-n", 3, "--spec-ngram-simple-size-m", 15],
  "135M": ["--spec-type", "draft-simple", "--model-draft", small],
};
const slots = row.together ? 8 : 1;

async function call(socketPath, path, body) {
  const sent = request({ socketPath, path, method: body ? "POST" : "GET" }).end(body && JSON.stringify(body));
  const [response] = await once(sent, "response");
  const answer = await json(response);
  if (response.statusCode !== 200) throw new Error(JSON.stringify(answer));
  return answer;
}

async function measure(socket) {
  let [tokens, seconds] = [0, 0];
  for (const prompts of groupsOf(row)) {
    const ask = (limit) =>
      Promise.all(
        prompts.map((content, slot) => {
          const body = { messages: [{ role: "user", content }], temperature: 0, max_tokens: limit, id_slot: slot };
          return call(socket, "/v1/chat/completions", body);
        }),
      );
    await ask(1);
    const start = performance.now();
    for (const { usage } of await ask(REPLY_TOKENS)) tokens += usage.completion_tokens;
    seconds += (performance.now() - start) / 1000;
  }
  return tokens / seconds;
}

const folder = mkdtempSync(join(tmpdir(), "llama-"));
const speeds = {};
for (const [name, flags] of Object.entries(WAYS)) {
  const socket = join(folder, `${name}.sock`);
  const settings = ["--model", source, "--host", socket, "--threads", threads, "--parallel", slots];
  const child = spawn(server, [...settings, "--ctx-size", 1024 * slots, ...flags].map(String), { stdio: "ignore" });
  const exited = once(child, "exit");
  try {
    while (!(await call(socket, "/health").catch(() => false))) {
      if (child.exitCode !== null) throw new Error(`llama-server did not start with ${flags.join(" ")}.`);
      await sleep(200);
    }
    speeds[name] = await measure(socket);
  } finally {
    child.kill();
    await exited;
  }
}
rmSync(folder, { recursive: true });
console.log(JSON.stringify({ value: speeds.lookup, speeds }));
