import { existsSync, readdirSync, readFileSync, readlinkSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { download, listModels, removeModel, resolveSource } from "../../lib/hub/index.js";
import { failure, ID, MODEL, MockHub, sha256, WEIGHTS } from "./mock-hub.js";

const MODEL_BYTES = Object.values(MODEL).reduce((sum, content) => sum + content.length, 0);

async function cached() {
  const hub = await MockHub.start();
  const folder = await download(ID);
  hub.requests = [];
  return { hub, folder };
}

describe("the cache", () => {
  test("has the standard layout, and nothing left over", async () => {
    const { hub, folder } = await cached();
    expect(folder).toBe(join(hub.repoDir, "snapshots", hub.commit));
    expect(readlinkSync(join(folder, "model.safetensors"))).toBe(`../../blobs/${sha256(WEIGHTS)}`);
    expect(readFileSync(join(hub.repoDir, "refs/main"), "utf8")).toBe(hub.commit);
    expect(readdirSync(hub.repoDir).sort()).toEqual(["blobs", "refs", "snapshots", "trees"]);
    expect(readdirSync(join(hub.repoDir, "blobs"))).toHaveLength(4);
    expect(readdirSync(join(hub.cacheDir, ".locks/models--acme--tiny"))).toEqual([]);
  });

  test("is found by cacheDir, HF_HUB_CACHE, HF_HOME and XDG_CACHE_HOME, in that order", async () => {
    const { home } = await MockHub.start();
    vi.stubEnv("XDG_CACHE_HOME", join(home, "xdg"));
    vi.stubEnv("HF_HUB_CACHE", join(home, "env"));
    expect(await download(ID, { cacheDir: join(home, "option") })).toContain(join(home, "option/models--"));
    expect(await download(ID)).toContain(join(home, "env/models--"));
    vi.stubEnv("HF_HUB_CACHE", "");
    expect(await download(ID)).toContain(join(home, "hub/models--"));
    vi.stubEnv("HF_HOME", undefined);
    expect(await download(ID)).toContain(join(home, "xdg/huggingface/hub/models--"));
  });

  test("loading makes no request, while download updates and fetches only what changed", async () => {
    const { hub, folder } = await cached();
    hub.publish({ ...MODEL, "config.json": "{}" });
    expect(await resolveSource(ID, {})).toBe(folder);
    expect(hub.requests).toEqual([]);
    const updated = await download(ID);
    expect(updated).toContain(hub.commit);
    expect(hub.fetchedFiles()).toEqual(["config.json"]);
    expect(await resolveSource(ID, {})).toBe(updated);
  });

  test("a failed update leaves the old commit in use", async () => {
    const { hub, folder } = await cached();
    hub.publish({ ...MODEL, "model.safetensors": "new" });
    hub.onWeights((response) => response.writeHead(400).end());
    await expect(download(ID)).rejects.toMatchObject(failure("DOWNLOAD_FAILED"));
    expect(await resolveSource(ID, { offline: true })).toBe(folder);
  });

  test("download falls back to the cache if the hub is down, but not if it refuses", async () => {
    const { hub, folder } = await cached();
    hub.intercept = (_, response) => response.destroy();
    expect(await download(ID)).toBe(folder);
    expect(hub.requests).toHaveLength(1);
    hub.intercept = (_, response) => response.writeHead(401).end();
    await expect(download(ID)).rejects.toMatchObject(failure("ACCESS_DENIED"));
  });

  test("offline mode makes no request", async () => {
    const hub = await MockHub.start();
    await expect(download(ID, { offline: true })).rejects.toMatchObject(failure("NOT_FOUND", "offline"));
    vi.stubEnv("HF_HUB_OFFLINE", "1");
    await expect(download(ID)).rejects.toMatchObject(failure("NOT_FOUND", "offline"));
    expect(hub.requests).toEqual([]);
    const folder = await download(ID, { offline: false });
    hub.requests = [];
    expect(await download(ID)).toBe(folder);
    expect(hub.requests).toEqual([]);
  });

  test.each([true, false])("a snapshot with only its config is finished (listing kept: %s)", async (listed) => {
    const { hub, folder } = await cached();
    for (const path of Object.keys(MODEL).slice(1)) rmSync(join(folder, path));
    if (!listed) rmSync(join(hub.repoDir, "trees"), { recursive: true });
    expect(await listModels()).toMatchObject([{ source: ID, complete: false }]);
    await expect(resolveSource(ID, { offline: true })).rejects.toMatchObject(failure("NOT_FOUND", "incomplete"));
    expect(readdirSync(await resolveSource(ID, {}))).toHaveLength(4);
  });

  test("a snapshot with no listing is used as it is without the hub, and checked once with it", async () => {
    const { hub, folder } = await cached();
    rmSync(join(folder, "chat_template.jinja"));
    writeFileSync(join(hub.repoDir, "trees", `${hub.commit}.json`), "{ damaged");
    hub.intercept = (_, response) => response.destroy();
    expect(await resolveSource(ID, {})).toBe(folder);
    hub.intercept = undefined;
    hub.publish(MODEL);
    expect(await resolveSource(ID, {})).toBe(folder);
    expect(existsSync(join(folder, "chat_template.jinja"))).toBe(true);
    hub.requests = [];
    await resolveSource(ID, {});
    expect(hub.requests).toEqual([]);
  });

  test("a blob that was cut short is fetched again", async () => {
    const { hub, folder } = await cached();
    truncateSync(join(folder, "model.safetensors"), 10);
    await resolveSource(ID, {});
    expect(hub.fetchedFiles()).toEqual(["model.safetensors"]);
    expect(readFileSync(join(folder, "model.safetensors")).equals(WEIGHTS)).toBe(true);
  });
});

describe("listModels and removeModel", () => {
  test("a model comes and goes", async () => {
    const hub = await MockHub.start();
    expect(await listModels()).toEqual([]);
    await download(ID);
    expect(await listModels()).toEqual([{ source: ID, bytes: MODEL_BYTES, complete: true }]);
    await removeModel(ID);
    expect(existsSync(hub.repoDir)).toBe(false);
    await expect(removeModel(ID)).rejects.toMatchObject(failure("NOT_FOUND", ID));
  });

  test("removing a revision keeps the blobs that another uses", async () => {
    const { hub } = await cached();
    const old = hub.commit;
    hub.publish({ ...MODEL, "config.json": "{}" });
    await download(ID);
    expect((await listModels()).map(({ source }) => source)).toEqual([ID, `${ID}@${old}`]);
    await removeModel(`${ID}@${old}`);
    expect(await listModels()).toMatchObject([{ source: ID, complete: true }]);
    expect(readdirSync(join(hub.repoDir, "blobs"))).toHaveLength(4);
    await removeModel(`${ID}@main`);
    expect(existsSync(hub.repoDir)).toBe(false);
  });

  test("removing one of two refs to a commit keeps the commit", async () => {
    const { hub } = await cached();
    writeFileSync(join(hub.repoDir, "refs/v1"), hub.commit);
    await removeModel(`${ID}@v1`);
    expect(await listModels()).toMatchObject([{ source: ID, complete: true }]);
  });

  test("a folder is never removed", async () => {
    const { folder } = await cached();
    await expect(removeModel(folder)).rejects.toMatchObject(failure("INVALID_ARGUMENT", "never removed"));
    expect(readdirSync(folder)).toHaveLength(4);
  });
});
