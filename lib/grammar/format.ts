/** The nodes of XGrammar's structural tags that we use. */
export type Format =
  | { type: "const_string"; value: string }
  | { type: "grammar"; grammar: string }
  | { type: "any_text"; excludes?: readonly string[]; max_tokens?: number }
  | { type: "sequence" | "or"; elements: readonly Format[] }
  | { type: "optional" | "star"; content: Format }
  | { type: "tag"; begin: string; content: Format; end: string | readonly string[] }
  | {
      type: "dispatch";
      rules: readonly (readonly [trigger: string, content: Format])[];
      loop: boolean;
      excludes?: readonly string[];
    };

/** How a tool's arguments are written. */
export type ArgumentSyntax =
  /** One JSON object. */
  | { kind: "json" }
  /** For each argument: `before(name)`, its value, `after`. A string stands bare, and anything else as JSON. */
  | { kind: "tagged"; before(name: string): string; after: string }
  /** Like JSON, but with bare keys, no spaces, and strings that stand unescaped between two `quote`s. */
  | { kind: "quoted"; quote: string };
