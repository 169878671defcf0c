// The same conversation in llama-mtmd-cli's chat mode, which lets its load and its warm-up be left out.
import { spawn } from "node:child_process";
import { on, once } from "node:events";

const { program, model, encoder, threads, flash, image, question, followUp, maxTokens } = JSON.parse(process.argv[2]);

const flags = ["-m", model, "--mmproj", encoder, "-t", threads, "-fa", flash, "-n", maxTokens, "-c", 2048, "--temp", 0];
const child = spawn(program, flags.map(String));
let log = "";
child.stderr.on("data", (text) => {
  log += text;
});
const closed = once(child, "close");
const output = on(child.stdout, "data", { close: ["end"] });

/** Waits for the next prompt. Returns when the first word came, after the line that echoes the input. */
async function untilPrompt() {
  let [text, firstWordAt] = ["", undefined];
  while (!text.endsWith("\n> ")) {
    const { done, value } = await output.next();
    if (done) throw new Error(`${program} ended early:\n${log}`);
    text += value[0];
    if (/\n.*\w/s.test(text)) firstWordAt ??= performance.now();
  }
  return firstWordAt;
}

async function secondsToText(...lines) {
  const start = performance.now();
  let firstWordAt;
  for (const line of lines) {
    child.stdin.write(`${line}\n`);
    firstWordAt = await untilPrompt();
  }
  return (firstWordAt - start) / 1000;
}

await untilPrompt();
const times = { value: await secondsToText(`/image ${image}`, question), followUp: await secondsToText(followUp) };
child.stdin.end("/quit\n");
await closed;
const tiles = [...log.matchAll(/encoding mtmd batch, n_chunks = (\d+)/g)].reduce((sum, [, n]) => sum + Number(n), 0);
console.log(JSON.stringify({ ...times, tiles }));
