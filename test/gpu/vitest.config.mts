import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    root: import.meta.dirname,
    include: ["*.test.ts"],
    // MLX takes about two minutes to compile each of its quantized products for CUDA, the first time.
    testTimeout: 900_000,
  },
});
