import { type Command, flagName } from "./command.js";

function table(rows: [string, string][]): string {
  const width = Math.max(...rows.map(([term]) => term.length));
  return rows.map(([term, meaning]) => `  ${term.padEnd(width)}  ${meaning}`).join("\n");
}

export function overallHelp(commands: Map<string, Command>): string {
  return `Usage: mlx-inference <command> [options]

Commands:
${table([...commands].map(([name, command]) => [`${name} ${command.usage}`, command.summary]))}

Options:
${table([
  ["-h, --help", "Show this help, or after a command, that command's"],
  ["--version", "Show the version"],
])}

A model is a Hugging Face id (owner/name or owner/name/file.gguf, with an optional @revision), a folder or a .gguf file.
`;
}

export function commandHelp(name: string, command: Command): string {
  const rows = Object.entries(command.flags).map(([key, { placeholder, help }]): [string, string] => [
    `--${flagName(key)}${placeholder ? ` <${placeholder}>` : ""}`,
    help,
  ]);
  return `Usage: mlx-inference ${`${name} ${command.usage}`.trim()} [options]

${command.summary}. ${command.details}

Options:
${table([...rows, ["-h, --help", "Show this help"]])}
`;
}
