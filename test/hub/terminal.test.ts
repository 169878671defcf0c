import { expect, test } from "vitest";
import { withProgress } from "../../lib/cli/progress-bar.js";
import { print } from "../../lib/cli/terminal.js";

function recorder(isTTY: boolean, columns = 80) {
  const writes: string[] = [];
  return { isTTY, columns, writes, write: (text: string) => writes.push(text) };
}

test("control characters reach a pipe but not a terminal", () => {
  const text = "a\x1b[2J\x9b1m\x07\r\b\x7f\té👩‍👧\n";
  const [terminal, pipe] = [recorder(true), recorder(false)];
  print(terminal, text);
  print(pipe, text);
  expect(terminal.writes).toEqual(["a[2J1m\té👩‍👧\n"]);
  expect(pipe.writes).toEqual([text]);
});

test("a log gets a plain line for each tenth downloaded", async () => {
  const log = recorder(false);
  await withProgress(async (onProgress) => {
    for (let i = 0; i <= 1000; i++) onProgress({ phase: "download", loadedBytes: i * 1e6, totalBytes: 1e9 });
    onProgress({ phase: "load", loadedBytes: 1, totalBytes: 1 });
  }, log);
  expect(log.writes).toHaveLength(11);
  expect(log.writes[5]).toBe("Downloading  50%  500.0 MB of 1.00 GB\n");
});

test.each([20, 60, 200])("the bar fits %i columns, and is erased after a failure", async (columns) => {
  const terminal = recorder(true, columns);
  const failing = withProgress(async (onProgress) => {
    onProgress({ phase: "download", loadedBytes: 3e8, totalBytes: 6e8 });
    throw new Error("lost");
  }, terminal);
  await expect(failing).rejects.toThrow("lost");
  const [bar = "", erase = ""] = terminal.writes;
  expect(erase).toBe("\r\x1b[K");
  expect(bar).toContain("50%");
  expect(bar.length - erase.length).toBeLessThan(columns);
});
