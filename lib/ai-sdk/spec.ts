// The SDK is an ES module and this package is CommonJS, so its types resolve only with this attribute.
export type * from "@ai-sdk/provider" with { "resolution-mode": "import" };
