export const DEFAULT_REVISION = "main";

export function isCommit(revision: string): boolean {
  return /^[0-9a-f]{40}$/.test(revision);
}

/** The hub's own rule. It bans "--", which the cache uses in place of "/". */
export function isRepoId(id: string): boolean {
  return /^\w[\w.-]{0,95}\/\w[\w.-]{0,95}$/.test(id) && !/--|\.\./.test(id);
}

/** Whether a name from outside, joined to a folder, stays inside it. */
export function staysInside(path: string): boolean {
  return !path.includes("\0") && path.split("/").every((part) => part !== "" && part !== "." && part !== "..");
}
