import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, utimesSync, writeFileSync } from "node:fs";
import { open } from "node:fs/promises";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { download, type LoadProgress, listModels, resolveSource } from "../../lib/hub/index.js";
import { failure, HALF, ID, MockHub, sendHalf, serve, sha256, WEIGHTS } from "./mock-hub.js";

const RESUMED = [undefined, `bytes=${HALF}-`];

function expectWeights(folder: string): void {
  expect(sha256(readFileSync(join(folder, "model.safetensors")))).toBe(sha256(WEIGHTS));
}

function untilHalfSaved(hub: MockHub): Promise<void> {
  return vi.waitFor(() => expect(statSync(hub.partialWeights).size).toBe(HALF), 20_000);
}

function leavePartial(hub: MockHub, content: Buffer): void {
  mkdirSync(dirname(hub.partialWeights), { recursive: true });
  writeFileSync(hub.partialWeights, content);
}

describe("a broken transfer", () => {
  test("is resumed by Range", async () => {
    const hub = await MockHub.start();
    hub.onWeights((response, { headers }) => !headers.range && sendHalf(response, () => response.destroy()));
    expectWeights(await download(ID));
    expect(hub.weightRanges()).toEqual(RESUMED);
  });

  test("is retried a bounded number of times, never counts as cached, and resumes at the next load", async () => {
    const hub = await MockHub.start();
    hub.onWeights((response, { headers }) =>
      headers.range ? response.writeHead(503).end() : sendHalf(response, () => response.destroy()),
    );
    await expect(download(ID)).rejects.toMatchObject(failure("DOWNLOAD_FAILED", /model.safetensors.*503/));
    expect(hub.weightRanges()).toHaveLength(5);
    expect(existsSync(join(hub.repoDir, "snapshots", hub.commit, "model.safetensors"))).toBe(false);
    const [listed] = await listModels();
    expect(listed).toMatchObject({ source: ID, complete: false });
    expect(listed?.bytes).toBeGreaterThan(HALF);

    hub.intercept = undefined;
    hub.requests = [];
    expectWeights(await resolveSource(ID, {}));
    expect(hub.weightRanges()).toEqual([`bytes=${HALF}-`]);
  });

  test("starts over if the server ignores Range", async () => {
    const hub = await MockHub.start();
    leavePartial(hub, WEIGHTS.subarray(0, HALF));
    hub.onWeights((response) => response.end(WEIGHTS));
    expectWeights(await download(ID));
    expect(hub.weightRanges()).toEqual([`bytes=${HALF}-`]);
  });

  test("starts over if the server sends another range", async () => {
    const hub = await MockHub.start();
    leavePartial(hub, WEIGHTS.subarray(0, HALF));
    hub.onWeights(
      (response, { headers }) => headers.range && response.writeHead(206, { "content-range": "bytes 1-1/9" }).end("x"),
    );
    expectWeights(await download(ID));
    expect(hub.weightRanges()).toEqual([`bytes=${HALF}-`, undefined]);
  });

  test.each([HALF, WEIGHTS.length, WEIGHTS.length + 1])("starts over after %i wrong bytes on disk", async (size) => {
    leavePartial(await MockHub.start(), Buffer.alloc(size));
    expectWeights(await download(ID));
  });

  test("that stalls is cut and resumed", async () => {
    const hub = await MockHub.start();
    vi.stubEnv("HF_HUB_DOWNLOAD_TIMEOUT", "0.5");
    hub.onWeights((response, { headers }) => !headers.range && sendHalf(response));
    expectWeights(await download(ID));
    expect(hub.weightRanges()).toEqual(RESUMED);
  });

  test("that is rate-limited waits as long as it is told", async () => {
    const hub = await MockHub.start();
    hub.intercept = (_, response) => hub.requests.length === 1 && response.writeHead(429, { "retry-after": "1" }).end();
    const start = performance.now();
    expectWeights(await download(ID));
    expect(performance.now() - start).toBeGreaterThan(950);
  });

  test.each([
    ["model.safetensors", WEIGHTS.length],
    ["model.safetensors", WEIGHTS.length * 2],
    ["config.json", 22],
  ])("%s with %i wrong bytes fails its hash and is not kept", async (name, size) => {
    const hub = await MockHub.start();
    hub.intercept = ({ file }, response) => file === name && response.end(Buffer.alloc(size));
    await expect(download(ID)).rejects.toMatchObject(failure("DOWNLOAD_FAILED", new RegExp(`${name}.*hash`)));
    expect(readdirSync(join(hub.repoDir, "snapshots", hub.commit))).not.toContain(name);
  });

  test("a page in place of the API is reported", async () => {
    const hub = await MockHub.start();
    hub.intercept = (_, response) => response.end("<html>Sign in</html>");
    await expect(download(ID)).rejects.toMatchObject(failure("DOWNLOAD_FAILED", "not JSON"));
  });
});

describe("progress and abort", () => {
  test("progress is throttled, and never goes back even when the transfer does", async () => {
    const hub = await MockHub.start();
    hub.onWeights(async (response, { headers }) => {
      if (!headers.range) return sendHalf(response, () => response.destroy());
      for (let at = 0; at < WEIGHTS.length; at += 5000) await sleep(3, response.write(WEIGHTS.subarray(at, at + 5000)));
      return response.end();
    });
    const reports: LoadProgress[] = [];
    const start = performance.now();
    await download(ID, { onProgress: (report) => reports.push(report) });
    const loaded = reports.map(({ loadedBytes }) => loadedBytes);
    const totalBytes = (await listModels())[0]?.bytes;
    expect(loaded).toEqual(loaded.toSorted((a, b) => a - b));
    expect([loaded[0], loaded.at(-1)]).toEqual([0, totalBytes]);
    for (const report of reports) expect(report).toMatchObject({ phase: "download", totalBytes });
    expect(reports.length).toBeGreaterThan(2);
    expect(reports.length).toBeLessThanOrEqual((performance.now() - start) / 100 + 2);
  });

  const mine = new Error("mine");
  const raise = () => {
    throw mine;
  };
  test.each([
    ["at once", raise],
    ["at the end", ({ loadedBytes, totalBytes }: LoadProgress) => loadedBytes === totalBytes && raise()],
    ["asynchronously", async () => raise()],
  ])("an onProgress that throws %s rejects the call", async (_, onProgress) => {
    await MockHub.start();
    await expect(download(ID, { onProgress })).rejects.toBe(mine);
  });

  test("an abort rejects at once with its reason, and keeps what has arrived", async () => {
    const hub = await MockHub.start();
    hub.onWeights((response, { headers }) => !headers.range && sendHalf(response));
    const controller = new AbortController();
    const pending = download(ID, { signal: controller.signal });
    await untilHalfSaved(hub);
    const start = performance.now();
    controller.abort(mine);
    await expect(pending).rejects.toBe(mine);
    expect(performance.now() - start).toBeLessThan(200);
    expectWeights(await download(ID));
    expect(hub.weightRanges()).toEqual(RESUMED);
    await expect(resolveSource(ID, { signal: controller.signal })).rejects.toBe(mine);
  });

  test("an abort is not taken for an unreachable hub", async () => {
    const hub = await MockHub.start();
    await download(ID);
    hub.intercept = () => true;
    await expect(download(ID, { signal: AbortSignal.timeout(100) })).rejects.toMatchObject({ name: "TimeoutError" });
  });
});

describe("the lock", () => {
  test("overlapping calls fetch each file once", async () => {
    const hub = await MockHub.start();
    const folders = await Promise.all(Array.from({ length: 6 }, () => download(ID)));
    folders.forEach(expectWeights);
    expect(hub.fetchedFiles()).toHaveLength(4);
  });

  test("a waiter shows the holder's progress, can be aborted, and takes over when the holder is killed", async () => {
    const hub = await MockHub.start();
    hub.onWeights((response, { headers }) => !headers.range && sendHalf(response));
    const holder = spawn(process.execPath, ["-e", `require("./dist/hub/index.js").download("${ID}")`]);
    onTestFinished(() => void holder.kill("SIGKILL"));
    await untilHalfSaved(hub);
    await expect(download(ID, { signal: AbortSignal.timeout(200) })).rejects.toMatchObject({ name: "TimeoutError" });

    let loaded = 0;
    const waiter = download(ID, { onProgress: ({ loadedBytes }) => (loaded = loadedBytes) });
    await vi.waitFor(() => expect(loaded).toBeGreaterThan(HALF), 5000);
    expect(hub.weightRanges()).toHaveLength(1);
    holder.kill("SIGKILL");
    await once(holder, "exit");
    const start = performance.now();
    expectWeights(await waiter);
    expect(performance.now() - start).toBeLessThan(5000);
    expect(hub.weightRanges()).toEqual(RESUMED);
  });

  test("a holder on another host is evicted only once it falls silent", async () => {
    const hub = await MockHub.start();
    const owner = join(
      hub.cacheDir,
      ".locks/models--acme--tiny",
      `${sha256(WEIGHTS)}.node-lock`,
      "4194303@elsewhere@0",
    );
    mkdirSync(dirname(owner), { recursive: true });
    writeFileSync(owner, "");
    const waiter = download(ID);
    await sleep(400);
    expect(hub.weightRanges()).toEqual([]);
    utimesSync(owner, 0, 0);
    expectWeights(await waiter);
  });
});

describe("access", () => {
  test("the token comes from the option, HF_TOKEN or the token file, in that order", async () => {
    const hub = await MockHub.start();
    const sent = async (token?: string) => {
      hub.requests = [];
      await download(ID, { token });
      return [...new Set(hub.requests.map(({ headers }) => headers.authorization))];
    };
    writeFileSync(join(hub.home, "token"), "from-file\n");
    expect(await sent()).toEqual(["Bearer from-file"]);
    vi.stubEnv("HF_TOKEN", "from-env");
    expect(await sent()).toEqual(["Bearer from-env"]);
    expect(await sent("from-option")).toEqual(["Bearer from-option"]);
  });

  test("the token follows neither a redirect nor a page link to another origin", async () => {
    const hub = await MockHub.start();
    const seen: unknown[] = [];
    const other = await serve(({ url, headers }, response) => {
      seen.push([url, headers.authorization]);
      response.end(url === "/page" ? "[]" : WEIGHTS);
    });
    hub.intercept = ({ path, file }, response) => {
      if (path.includes("cursor")) response.setHeader("link", `<${other}/page>; rel="next"`);
      return file === "model.safetensors" && response.writeHead(302, { location: `${other}/blob` }).end();
    };
    expectWeights(await download(ID, { token: "made-up" }));
    expect(seen).toEqual([
      ["/page", undefined],
      ["/blob", undefined],
    ]);
  });

  test("a malformed token is refused without being shown", async () => {
    await MockHub.start();
    await expect(download(ID, { token: "made\nup" })).rejects.toMatchObject(failure("INVALID_ARGUMENT", /^(?!.*made)/));
  });

  test.each([401, 403])("HTTP %i is ACCESS_DENIED, and is not retried", async (status) => {
    const hub = await MockHub.start();
    hub.onWeights((response) => response.writeHead(status).end());
    await expect(download(ID)).rejects.toMatchObject(failure("ACCESS_DENIED", "HF_TOKEN"));
    expect(hub.weightRanges()).toHaveLength(1);
  });

  test("a gated listing, with masked hashes, is ACCESS_DENIED", async () => {
    const hub = await MockHub.start();
    hub.editEntry = (entry) => ({ ...entry, lfs: entry.lfs && { oid: "*".repeat(64) } });
    await expect(download(ID)).rejects.toMatchObject(failure("ACCESS_DENIED"));
  });

  test.each(["HF_ENDPOINT", "HF_HUB_DOWNLOAD_TIMEOUT"])("a malformed %s is named", async (name) => {
    await MockHub.start();
    vi.stubEnv(name, "nonsense");
    await expect(download(ID)).rejects.toMatchObject(failure("INVALID_ARGUMENT", name));
  });
});

describe("the disk", () => {
  test("a model that cannot fit is refused before it is fetched", async () => {
    const hub = await MockHub.start();
    hub.editEntry = (entry) => (entry.lfs ? { ...entry, size: 2 ** 52 } : entry);
    await expect(download(ID)).rejects.toMatchObject(failure("IO_FAILED", "Free some space"));
    expect(hub.fetchedFiles()).toEqual([]);
  });

  test("filling up on the way is IO_FAILED", async () => {
    const hub = await MockHub.start();
    const handle = await open(join(hub.home, "any"), "w");
    await handle.close();
    const full = Object.assign(new Error("ENOSPC: no space left on device"), { code: "ENOSPC", syscall: "write" });
    const write = vi.spyOn(Object.getPrototypeOf(handle), "write").mockRejectedValue(full);
    onTestFinished(() => write.mockRestore());
    await expect(download(ID)).rejects.toMatchObject(failure("IO_FAILED", "disk is full"));
    write.mockRestore();
    expectWeights(await download(ID));
  });

  test("a cacheDir that is a file is IO_FAILED", async () => {
    const cacheDir = join((await MockHub.start()).home, "file");
    writeFileSync(cacheDir, "");
    await expect(download(ID, { cacheDir })).rejects.toMatchObject(failure("IO_FAILED", cacheDir));
  });
});
