/** How a model sets its reasoning apart: `lead`, `open`, the reasoning, `close`, `gap`, and then the answer. */
export interface ReasoningMarkers {
  lead: string;
  open: string;
  close: string;
  gap: string;
  /** What stands between `open` and `close` when there is no reasoning. */
  blank: string;
  /** The parts of `open` and `close` that may be single tokens. */
  markers: readonly string[];
  /** What the model puts around a free answer that follows reasoning. */
  frame?: { open: string; close: string };
}

const pair = (open: string, close: string, rest: Partial<ReasoningMarkers> = {}): ReasoningMarkers => ({
  lead: "",
  open,
  close,
  gap: "",
  blank: "",
  markers: [open, close],
  ...rest,
});

const THINK = pair("<think>", "</think>", { gap: "\n\n", blank: "\n\n" });

/** Each with what shows it in a template. Some templates name only one of the two markers. */
const KNOWN: [RegExp, ReasoningMarkers][] = [
  [
    /<\|channel\|>analysis/,
    pair("<|channel|>analysis<|message|>", "<|end|><|start|>assistant", {
      markers: ["<|channel|>", "<|message|>", "<|end|>", "<|start|>"],
    }),
  ],
  [/<channel\|>/, pair("<|channel>thought", "<channel|>", { blank: "\n", markers: ["<|channel>", "<channel|>"] })],
  [/\[\/?THINK\]/, pair("[THINK]", "[/THINK]")],
  [/<\/think>.*<response><\/response>/, { ...THINK, frame: { open: "<response>", close: "</response>" } }],
  [/<\/?think>/, THINK],
];

/** With the usual `lead` and `gap`. */
export function reasoningMarkersOf(template: string): ReasoningMarkers | undefined {
  return KNOWN.find(([sign]) => sign.test(template))?.[1];
}
