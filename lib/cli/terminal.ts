export interface Output {
  isTTY?: boolean;
  columns?: number;
  write(text: string): unknown;
}

/**
 * Writes text that a model or a server may have chosen. A terminal gets no control character but tab and newline;
 * every escape sequence starts with one, so splitting a sequence over two writes gains nothing.
 */
export function print(output: Output, text: string): void {
  output.write(output.isTTY ? text.replace(/[^\P{Cc}\t\n]/gu, "") : text);
}

export function printError(message: string): void {
  print(process.stderr, `mlx-inference: ${message}\n`);
}

export function formatBytes(bytes: number): string {
  if (bytes >= 1e9) return `${(bytes / 1e9).toFixed(2)} GB`;
  return bytes >= 1e6 ? `${(bytes / 1e6).toFixed(1)} MB` : `${Math.ceil(bytes / 1e3)} kB`;
}
