// Tok/s of whole greedy calls with cached prompts. The ways to draft take turns on each, as machines drift.
import { loadModel } from "mlx-inference";
import { groupsOf, REPLY_TOKENS } from "./draft-prompts.mjs";

const { source, small, threads, ...row } = JSON.parse(process.argv[2]);
const WAYS = {
  plain: false,
  lookup: "ngram",
  "lookup, tree": { kind: "ngram", tree: true },
  "135M": { source: small },
  "135M, tree": { source: small, tree: true },
};

const ways = [];
for (const [name, draft] of Object.entries(WAYS)) {
  if (row.together && draft.tree) continue;
  const model = await loadModel(source, { threads, device: "cpu", draft });
  ways.push({ name, model, tokens: 0, seconds: 0, drafted: 0, accepted: 0 });
}

for (const prompts of groupsOf(row)) {
  const ask = (model, maxTokens) => Promise.all(prompts.map((p) => model.generate(p, { temperature: 0, maxTokens })));
  for (const { model } of ways) await ask(model, 1);
  let expected;
  for (const way of ways) {
    const start = performance.now();
    const replies = await ask(way.model, REPLY_TOKENS);
    way.seconds += (performance.now() - start) / 1000;
    for (const { usage } of replies) {
      way.tokens += usage.completionTokens;
      way.drafted += usage.draftedTokens ?? 0;
      way.accepted += usage.acceptedTokens ?? 0;
    }
    const texts = replies.map(({ text }) => text).join("\n");
    expected ??= texts;
    if (texts !== expected) throw new Error(`With "${way.name}" the reply differs: ${texts}`);
  }
}
const by = (figure) => Object.fromEntries(ways.map((way) => [way.name, figure(way)]));
const speeds = by(({ tokens, seconds }) => tokens / seconds);
console.log(
  JSON.stringify({ value: speeds.lookup, speeds, guesses: by(({ accepted, drafted }) => [accepted, drafted]) }),
);
await Promise.all(ways.map(({ model }) => model.dispose()));
