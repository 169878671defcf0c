import { createHash, timingSafeEqual } from "node:crypto";
import { isIP } from "node:net";
import type { MiddlewareHandler } from "hono";
import { ApiError } from "./errors.js";
import { hostnameOf, type Settings } from "./options.js";

export const bracketed = (host: string) => (isIP(host) === 6 ? `[${host}]` : host);

export function isLoopback(host: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])$/.test(hostnameOf(bracketed(host)) ?? "");
}

/** A web page can point its own name at this machine, and is then no other origin. Only the Host header shows it. */
export function checkHost({ host, allowedHosts }: Settings): MiddlewareHandler {
  const names = new Set([...allowedHosts, hostnameOf(bracketed(host))]);
  const exposed = !isLoopback(host);
  const allows = (name: string) =>
    names.has("*") || names.has(name) || isLoopback(name) || (exposed && (name[0] === "[" || isIP(name) === 4));
  return (c, next) => {
    const name = hostnameOf(c.req.header("host") ?? "") ?? "";
    if (allows(name)) return next();
    const advice = "Add it with allowedHosts, or --allow-host.";
    throw new ApiError(403, "host_not_allowed", `This server does not answer to the Host "${name}". ${advice}`);
  };
}

export function checkOrigin({ allowedOrigins }: Settings): MiddlewareHandler {
  const origins = new Set(allowedOrigins);
  return async (c, next) => {
    const origin = c.req.header("origin");
    if (origin === undefined || origin === `http://${c.req.header("host")}`) return next();
    if (!origins.has("*") && !origins.has(origin.toLowerCase())) {
      const advice = "Add it with allowedOrigins, or --allow-origin.";
      throw new ApiError(403, "origin_not_allowed", `The Origin "${origin}" may not call this server. ${advice}`);
    }
    if (c.req.method === "OPTIONS") {
      c.res = c.body(null, 204, {
        "Access-Control-Allow-Methods": "GET, POST",
        "Access-Control-Allow-Headers": c.req.header("access-control-request-headers") ?? "",
        "Access-Control-Max-Age": "600",
      });
    } else await next();
    c.header("Access-Control-Allow-Origin", origin);
    c.header("Access-Control-Expose-Headers", "Retry-After");
    c.header("Vary", "Origin");
  };
}

/** Digests have one length, so the comparison shows nothing of the key's. */
const digest = (text: string) => createHash("sha256").update(text).digest();

export function checkKey(apiKey: string): MiddlewareHandler {
  const wanted = digest(apiKey);
  return (c, next) => {
    const [, given = ""] = /^Bearer +(\S+)$/i.exec(c.req.header("authorization") ?? "") ?? [];
    if (timingSafeEqual(digest(given), wanted)) return next();
    throw new ApiError(401, "invalid_api_key", 'The API key is missing or wrong. Send "Authorization: Bearer <key>".');
  };
}
