import { afterEach, beforeEach, describe, expect, vi } from "vitest";
import { systemInfo } from "../../lib/index.js";

const { device } = await systemInfo();
if (device === "cpu") throw new Error("These tests need a GPU. On Linux, run `npx mlx-inference setup cuda` first.");

export const GPU = { device: "gpu" } as const;

/** Of logits, for a 16-bit type with this rounding, as test/cpp/model_test.cpp derives it. */
export const errorOf = (rounding: number) => 8 * Math.sqrt(5) * rounding;
export const BFLOAT16 = errorOf(2 ** -9);

/** Defines tests for our kernels and for MLX's own operations. No kernel may give way to its twin in them. */
export function eachWay(define: () => void): void {
  describe.each([
    ["our kernels", device],
    ["stock", "mlx"],
  ])("%s", (_, kernels) => {
    beforeEach(() => {
      vi.stubEnv("MLX_INFERENCE_KERNELS", kernels);
      vi.spyOn(process, "emitWarning");
    });
    afterEach(() => {
      const warnings = vi.mocked(process.emitWarning).mock.calls.map(([warning]) => String(warning));
      vi.restoreAllMocks();
      vi.unstubAllEnvs();
      expect(warnings.filter((warning) => warning.includes("kernel"))).toEqual([]);
    });
    define();
  });
}
