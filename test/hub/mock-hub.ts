import { createHash } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, realpathSync, rmSync } from "node:fs";
import { createServer, type IncomingHttpHeaders, type RequestListener, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, vi } from "vitest";

export type Files = Record<string, string | Buffer>;
export interface Request {
  path: string;
  headers: IncomingHttpHeaders;
  /** The repository's file that is asked for, if any. */
  file: string | undefined;
}

export const ID = "acme/tiny";
export const WEIGHTS = Buffer.from(Uint32Array.from({ length: 250_000 }, (_, i) => i * 2654435761).buffer);
export const HALF = WEIGHTS.length / 2;
export const MODEL: Files = {
  "config.json": '{"model_type":"llama"}',
  "tokenizer.json": '{"model":{}}',
  "chat_template.jinja": "{{ messages }}",
  "model.safetensors": WEIGHTS,
};

export const sha256 = (content: string | Buffer) => createHash("sha256").update(content).digest("hex");
const gitHash = (content: string | Buffer) =>
  createHash("sha1")
    .update(`blob ${Buffer.byteLength(content)}\0`)
    .update(content)
    .digest("hex");

/** Serves on loopback until the test ends. Returns the origin. */
export async function serve(listener: RequestListener): Promise<string> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Sends the first half of the weights, then does `next`; by default, nothing more. */
export function sendHalf(response: ServerResponse, next = () => {}): true {
  response.writeHead(200, { "content-length": WEIGHTS.length });
  response.write(WEIGHTS.subarray(0, HALF), () => setTimeout(next, 200));
  return true;
}

/** A hub that starts with one repository. Starting it points the environment at it, and at an empty cache, for one test. */
export class MockHub {
  readonly home = realpathSync(mkdtempSync(join(tmpdir(), "mlx-hub-")));
  readonly cacheDir = join(this.home, "hub");
  readonly repoDir = join(this.cacheDir, "models--acme--tiny");
  readonly partialWeights = join(this.repoDir, "blobs", `${sha256(WEIGHTS)}.node.incomplete`);
  requests: Request[] = [];
  /** Takes over a request by returning something truthy. */
  intercept: ((request: Request, response: ServerResponse) => unknown) | undefined;
  editEntry = (entry: Record<string, unknown>) => entry;
  private readonly commits = new Map<string, Files>();
  private readonly refs = new Map<string, string>();

  static async start(files: Files = MODEL): Promise<MockHub> {
    const hub = new MockHub();
    hub.publish(files);
    const origin = await serve(({ url = "", headers }, response) => hub.handle(url, headers, response));
    for (const name of Object.keys(process.env)) if (name.startsWith("HF_")) vi.stubEnv(name, undefined);
    vi.stubEnv("HF_ENDPOINT", origin);
    vi.stubEnv("HF_HOME", hub.home);
    onTestFinished(() => {
      vi.unstubAllEnvs();
      rmSync(hub.home, { recursive: true, force: true });
    });
    return hub;
  }

  /** Returns the new commit. */
  publish(files: Files, ref = "main", id = ID): string {
    const commit = gitHash(`commit ${this.commits.size}`);
    this.commits.set(commit, files);
    this.refs.set(`${id}@${ref}`, commit);
    return commit;
  }

  get commit(): string {
    return this.refs.get(`${ID}@main`) as string;
  }

  onWeights(answer: (response: ServerResponse, request: Request) => unknown): void {
    this.intercept = (request, response) => request.file === "model.safetensors" && answer(response, request);
  }

  fetchedFiles(): string[] {
    return this.requests.flatMap(({ file }) => file ?? []).sort();
  }

  /** The Range header of each request for the weights. */
  weightRanges(): (string | undefined)[] {
    return this.requests.filter(({ file }) => file === "model.safetensors").map(({ headers }) => headers.range);
  }

  private handle(path: string, headers: IncomingHttpHeaders, response: ServerResponse): unknown {
    const [, id, route, revision = "", rest = ""] =
      /^(?:\/api\/models)?\/([^/]+\/[^/]+)\/(revision|tree|resolve)\/([^/?]+)\/?(.*)$/.exec(path) ?? [];
    const request = { path, headers, file: route === "resolve" ? decodeURIComponent(rest) : undefined };
    this.requests.push(request);
    if (this.intercept?.(request, response)) return;

    const commit = this.refs.get(`${id}@${decodeURIComponent(revision)}`) ?? revision;
    const files = this.commits.get(commit);
    if (!files) return response.writeHead(404).end();
    if (route === "revision") return response.end(JSON.stringify({ sha: commit }));
    if (route === "tree") return this.sendPage(files, path, response);

    const content = Buffer.from(files[request.file as string] as string);
    if (!headers.range) return response.end(content);
    const start = Number(/\d+/.exec(headers.range));
    response.writeHead(206, { "content-range": `bytes ${start}-${content.length - 1}/${content.length}` });
    return response.end(content.subarray(start));
  }

  private sendPage(files: Files, path: string, response: ServerResponse): void {
    const entries = Object.entries(files).map(([name, content]) => {
      const size = Buffer.byteLength(content);
      const lfs = name.endsWith(".safetensors") ? { oid: sha256(content), size } : undefined;
      return this.editEntry({ type: "file", path: name, size, oid: gitHash(lfs?.oid ?? content), lfs });
    });
    const [base, cursor = 0] = path.split("&cursor=");
    const end = Number(cursor) + 3;
    if (end < entries.length) response.setHeader("link", `<${base}&cursor=${end}>; rel="next"`);
    response.end(JSON.stringify([{ type: "directory", path: "onnx" }, ...entries.slice(Number(cursor), end)]));
  }
}

export function failure(code: string, message: string | RegExp = "") {
  const text = typeof message === "string" ? expect.stringContaining(message) : expect.stringMatching(message);
  return { name: "InferenceError", code, message: text };
}
