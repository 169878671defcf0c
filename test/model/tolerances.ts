// Bounds on `relativeError` for the logits of the tiny checkpoints.

// The references compute in float32. The KV cache is float16, which moves each key and value by up to 2^-11 of itself.
// Attention's scores deviate by up to 4 and multiply that, in each of two layers.
export const FLOAT16_CACHE = 2 ** -11 * 4 * 2;

// Our quantized products round their inputs to steps of 1/127 of a group's largest, which is about 3 deviations, and
// rounding errs by a step over √12. Up to nine products in a row add in quadrature, and attention triples the sum.
export const INT8_INPUTS = (3 / 127 / Math.sqrt(12)) * Math.sqrt(9) * 3;
