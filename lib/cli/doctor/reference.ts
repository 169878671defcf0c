// The tiny model's forward pass in doubles, with no native code.

import { NORM_EPSILON, ROPE_THETA, SHAPE, type Weights } from "./tiny-model.js";

type Vector = number[];

const pairwise = (a: Vector, b: Vector, combine: (x: number, y: number) => number) =>
  a.map((x, i) => combine(x, b[i] as number));
const add = (a: Vector, b: Vector) => pairwise(a, b, (x, y) => x + y);

function dot(a: Vector, b: Vector, offset = 0): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) sum += (a[i] as number) * (b[offset + i] as number);
  return sum;
}

function headsOf(x: Vector): Vector[] {
  const { headSize } = SHAPE;
  return Array.from({ length: x.length / headSize }, (_, head) => x.slice(head * headSize, (head + 1) * headSize));
}

function rotate(head: Vector, position: number): Vector {
  const half = head.length / 2;
  return head.map((x, i) => {
    const angle = position * ROPE_THETA ** (-(i % half) / half);
    const partner = i < half ? -(head[i + half] as number) : (head[i - half] as number);
    return x * Math.cos(angle) + partner * Math.sin(angle);
  });
}

function attend(query: Vector, keys: Vector[], values: Vector[]): Vector {
  const shares = keys.map((key) => Math.exp(dot(query, key) / Math.sqrt(query.length)));
  const total = shares.reduce((sum, share) => sum + share);
  return values.map((value, at) => value.map((x) => (x * (shares[at] as number)) / total)).reduce(add);
}

/** A row of logits for each token. */
export function referenceLogits(weights: Weights, tokens: number[]): Vector[] {
  const { hidden, layers, heads, kvHeads } = SHAPE;
  const weight = (name: string) => weights.get(name) as Vector;
  const linear = (name: string, x: Vector) => {
    const matrix = weight(name);
    return Array.from({ length: matrix.length / x.length }, (_, row) => dot(x, matrix, row * x.length));
  };
  const norm = (name: string, x: Vector) => {
    const size = Math.sqrt(dot(x, x) / x.length + NORM_EPSILON);
    return pairwise(x, weight(name), (value, gain) => (value / size) * gain);
  };

  let states = tokens.map((token) => weight("model.embed_tokens").slice(token * hidden, (token + 1) * hidden));
  for (let layer = 0; layer < layers; layer++) {
    const at = `model.layers.${layer}`;
    const keys: Vector[][] = [];
    const values: Vector[][] = [];
    states = states.map((state, position) => {
      const input = norm(`${at}.input_layernorm`, state);
      const project = (name: string) => headsOf(linear(`${at}.self_attn.${name}_proj`, input));
      keys.push(project("k").map((head) => rotate(head, position)));
      values.push(project("v"));
      const mixed = project("q").flatMap((query, head) => {
        const shared = (all: Vector[]) => all[Math.floor((head * kvHeads) / heads)] as Vector;
        return attend(rotate(query, position), keys.map(shared), values.map(shared));
      });
      const attended = add(state, linear(`${at}.self_attn.o_proj`, mixed));
      const x = norm(`${at}.post_attention_layernorm`, attended);
      const [gates, ups] = [linear(`${at}.mlp.gate_proj`, x), linear(`${at}.mlp.up_proj`, x)];
      const activated = pairwise(gates, ups, (gate, up) => (gate / (1 + Math.exp(-gate))) * up);
      return add(attended, linear(`${at}.mlp.down_proj`, activated));
    });
  }
  return states.map((state) => linear("lm_head", norm("model.norm", state)));
}
