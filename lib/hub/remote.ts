import { isRecord } from "../checks.js";
import { InferenceError } from "../errors.js";
import { accessDenied, Http } from "./http.js";
import { isSound, type Listing } from "./listing.js";
import { isCommit } from "./names.js";
import type { Connection } from "./settings.js";
import { formatHubSource } from "./source.js";

/** One repository on the hub. */
export class Remote {
  constructor(
    private readonly connection: Connection,
    private readonly id: string,
    private readonly signal: AbortSignal,
  ) {}

  async commitOf(revision: string): Promise<string> {
    if (isCommit(revision)) return revision;
    const http = this.http(formatHubSource(this.id, revision));
    const { value } = await http.json(this.url(`api/models/${this.id}/revision/${encodeURIComponent(revision)}`));
    if (isRecord(value) && typeof value.sha === "string" && isCommit(value.sha)) return value.sha;
    throw http.failure("the answer names no commit");
  }

  /** Some mirrors list files only under a branch's name. That will do, if the branch is still at the commit afterwards. */
  async listing(commit: string, revision: string): Promise<Listing> {
    try {
      return await this.list(commit);
    } catch (error) {
      if (isCommit(revision) || !(error instanceof InferenceError) || error.code !== "NOT_FOUND") throw error;
      const listing = await this.list(revision);
      if ((await this.commitOf(revision)) === commit) return listing;
      throw this.http(formatHubSource(this.id, revision)).failure("it changed while its files were listed");
    }
  }

  private async list(revision: string): Promise<Listing> {
    const http = this.http(formatHubSource(this.id, revision));
    const listing: Listing = new Map();
    const pages = new Set([this.url(`api/models/${this.id}/tree/${encodeURIComponent(revision)}?recursive=true`).href]);
    for (const page of pages) {
      const { value, headers } = await http.json(new URL(page));
      if (!Array.isArray(value)) throw http.failure("the answer is not a list of files");
      for (const { path, oid, size, lfs, xetHash } of value.filter((entry) => entry?.type === "file")) {
        // A gated repository lists its files to anyone, but masks their hashes.
        if (/^\*+$/.test(lfs?.oid)) throw accessDenied(this.id, this.connection);
        const file = { size, blob_id: oid, lfs_sha256: lfs?.oid, lfs_size: lfs?.size, xet_hash: xetHash };
        if (!isSound(path, file)) {
          const message = `${this.id} lists ${JSON.stringify(path)} with an unsafe name, hash or size. Use another source.`;
          throw new InferenceError("INVALID_MODEL", message);
        }
        listing.set(path, file);
      }
      const next = /<([^>]+)>;\s*rel="next"/.exec(headers.get("link") ?? "")?.[1];
      if (next && !URL.canParse(next, page)) throw http.failure("the list of files has a broken link");
      if (next) pages.add(new URL(next, page).href);
    }
    return listing;
  }

  file(commit: string, path: string): { http: Http; url: URL } {
    const encoded = path.split("/").map(encodeURIComponent).join("/");
    return { http: this.http(`${path} of ${this.id}`), url: this.url(`${this.id}/resolve/${commit}/${encoded}`) };
  }

  private http(subject: string): Http {
    return new Http(this.connection, subject, this.signal);
  }

  private url(path: string): URL {
    return new URL(`${this.connection.endpoint}/${path}`);
  }
}
