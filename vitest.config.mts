import { defineConfig } from "vitest/config";

const APART = ["**/node_modules/**", "test/gpu/**", "test/manual/**", "test/package/**"];

/** `npm run test:long` runs these, the slowest of the rest. */
const LONG = ["test/{cluster/splits,fuzz/headers,grammar/smollm2,speculation/verifier,speech/references}.test.ts"];

/** These watch the clock, the event loop or memory, or keep every core busy with a real model. */
const ALONE = [
  "test/*/{lifetime,process,smollm2,smolvlm}.test.ts",
  "test/cluster/failures.test.ts",
  "test/model/{dispose,generate,responsiveness,stream}.test.ts",
  "test/serving/{estimate,prefix,soak}.test.ts",
  "test/speech/{live,recordings}.test.ts",
  "test/{decoding/beams,dialects/parser,hub/transfer,retrieval/real,tensor/tensor,text/thread,tools/granite}.test.ts",
];

const timeouts = { testTimeout: 120_000, hookTimeout: 600_000 };

export default defineConfig({
  test: {
    globalSetup: "test/compile.ts",
    projects: [
      {
        test: {
          name: "together",
          include: ["test/**/*.test.ts"],
          exclude: [...APART, ...LONG, ...ALONE],
          maxWorkers: 2,
          ...timeouts,
        },
      },
      { test: { name: "long", include: LONG, maxWorkers: 2, ...timeouts } },
      {
        test: {
          name: "alone",
          include: ALONE,
          exclude: [...APART, ...LONG],
          maxWorkers: 1,
          sequence: { groupOrder: 1 },
          ...timeouts,
        },
      },
    ],
  },
});
