import type { RequestListener } from "node:http";
import { getRequestListener, type HttpBindings, RequestError } from "@hono/node-server";
import { type Context, Hono } from "hono";
import { Bodies } from "./body.js";
import type { Catalog } from "./catalog.js";
import { ApiError, toApiError } from "./errors.js";
import { Exchange } from "./exchange.js";
import { checkHost, checkKey, checkOrigin } from "./guards.js";
import { report, type Settings } from "./options.js";
import { transcription } from "./routes/audio.js";
import { chat } from "./routes/chat.js";
import { completion } from "./routes/completions.js";
import { embeddings, rerank } from "./routes/retrieval.js";

type Env = { Bindings: HttpBindings; Variables: { exchange: Exchange } };
type Route = (exchange: Exchange) => Promise<Response>;

const HELD_BYTES = 500e6;

const POSTS: Record<string, Route> = {
  "/v1/chat/completions": chat,
  "/v1/completions": completion,
  "/v1/embeddings": embeddings,
  "/v1/rerank": rerank,
  "/v2/rerank": rerank,
  "/v1/audio/transcriptions": (exchange) => transcription(exchange, "transcribe"),
  "/v1/audio/translations": (exchange) => transcription(exchange, "translate"),
};

export function createListener(settings: Settings, catalog: Catalog): RequestListener {
  const app = new Hono<Env>({ strict: false });
  const bodies = new Bodies(Math.max(HELD_BYTES, settings.maxBodyBytes, settings.maxUploadBytes));
  const route = (method: string, path: string, handle: (c: Context<Env>) => Response | Promise<Response>) => {
    app.on(method, path, handle);
    app.all(path, () => {
      const response = new ApiError(405, "method_not_allowed", `This route takes only ${method}.`).toResponse();
      response.headers.set("Allow", method);
      return response;
    });
  };

  app.use((c, next) => {
    c.set("exchange", new Exchange(c.env, settings, catalog, bodies));
    return next();
  });
  app.use(checkHost(settings), checkOrigin(settings));
  route("GET", "/health", () => Response.json({ status: catalog.ready() && "ok" }));
  if (settings.apiKey) app.use(checkKey(settings.apiKey));
  route("GET", "/v1/models", () => {
    return Response.json({ object: "list", data: [...catalog.ready().keys()].map((id) => catalog.describe(id)) });
  });
  route("GET", "/v1/models/:id{.+}", (c) => Response.json(catalog.describe(c.req.param("id") ?? "")));
  for (const [path, handle] of Object.entries(POSTS)) route("POST", path, (c) => handle(c.var.exchange));

  app.notFound((c) => {
    const known = ["/health", "/v1/models", ...Object.keys(POSTS)].join(", ");
    return new ApiError(404, "unknown_url", `There is no route ${c.req.path}. There are: ${known}.`).toResponse();
  });
  app.onError((error, c) => c.var.exchange.explain(error).toResponse());

  return getRequestListener(app.fetch, {
    overrideGlobalObjects: false,
    errorHandler(error) {
      if (error instanceof RequestError)
        return new ApiError(400, "invalid_request", "The request's URL or Host is malformed.").toResponse();
      report(settings, error);
      return toApiError(error).toResponse();
    },
  });
}
