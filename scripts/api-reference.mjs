// Writes docs/api.md from the declarations and comments that the entry points reach. With --check, it only compares.

import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as ast from "typescript/ast";
import { API, SymbolFlags, TypeFormatFlags } from "typescript/sync";
import { root, stop } from "./tools.mjs";

/** @typedef {import("typescript/ast").Node} Node */
/** @typedef {import("typescript/sync").Symbol} Named */

const LIB = join(root, "lib");
const PAGE = join(root, "docs/api.md");
const INTRODUCTION = `# API reference

\`node scripts/api-reference.mjs\` writes this page from the types and their comments. An optional member may also be
\`undefined\`. A type that is marked "not exported" is listed because others refer to it.`;

const manifest = JSON.parse(readFileSync(join(root, "package.json"), "utf8"));
const entries = Object.entries(manifest.exports)
  .filter(([, target]) => target.require)
  .map(([path, target]) => ({
    name: join(manifest.name, path),
    file: join(LIB, target.require.default.replace(/^\.\/dist\/(.*)\.js$/, "$1.ts")),
  }));

const api = new API({ cwd: root });
const [{ checker, program }] = api.createSnapshot({ openProjects: [join(root, "tsconfig.json")] }).getProjects();

/** @param {Named} symbol */
const resolve = (symbol) => (symbol.flags & SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);

/** Those in lib/. @param {Named} symbol @returns {Node[]} */
const declarationsOf = (symbol) =>
  symbol.declarations
    .filter(({ path }) => path.toLowerCase().startsWith(LIB.toLowerCase()))
    .flatMap((one) => one.resolve() ?? []);

/** Functions, then classes, then types. @param {string} file */
function exportsOf(file) {
  const module = checker.getSymbolAtLocation(program.getSourceFile(file) ?? stop(`${file} is missing.`));
  const rank = (/** @type {Named} */ { flags }) =>
    flags & SymbolFlags.Function ? 0 : flags & SymbolFlags.Class ? 1 : 2;
  const symbols = checker.getExportsOfModule(module ?? stop(`${file} exports nothing.`)).map(resolve);
  return symbols.sort((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name, "en"));
}

const modules = entries.map(({ name, file }) => ({ name, symbols: exportsOf(file) }));
const exported = new Set(modules.flatMap(({ symbols }) => symbols));
/** The types that the section in hand refers to. @type {Set<Named>} */
const mentioned = new Set();

/** Anchors ignore case, so `tool` and `Tool` need headings that differ in more. @param {Named} symbol */
const headingOf = ({ name, flags }) => (flags & SymbolFlags.Function ? `function ${name}` : name);

/** @param {Named} symbol */
const link = (symbol) => `[${symbol.name}](#${headingOf(symbol).toLowerCase().replace(" ", "-")})`;

/** @param {Node} node */
function commentOf(node) {
  const text = node.jsDoc?.at(-1)?.getText() ?? "";
  return text
    .slice(3, -2)
    .replace(/\s*\n\s*\*?\s*/g, " ")
    .trim();
}

/** The source up to `end`, with each type that is taken from a constant spelled out. @param {Node} node */
function sourceOf(node, end = node.getEnd()) {
  const { text } = node.getSourceFile();
  let at = node.getStart();
  let source = "";
  /** @param {Node} inner */
  const visit = (inner) => {
    if (inner.getStart() >= end) return;
    if (ast.isIndexedAccessTypeNode(inner) && inner.getText().startsWith("(typeof ")) {
      const type = checker.getTypeFromTypeNode(inner);
      source += text.slice(at, inner.getStart()) + checker.typeToString(type, undefined, TypeFormatFlags.NoTruncation);
      at = inner.getEnd();
      return;
    }
    const symbol = ast.isTypeReferenceNode(inner) && checker.getSymbolAtLocation(inner.typeName);
    if (symbol && !(symbol.flags & SymbolFlags.TypeParameter)) mentioned.add(resolve(symbol));
    inner.forEachChild(visit);
  };
  visit(node);
  return (source + text.slice(at, end))
    .replace(/^export |^\s*\/\/.*\n/gm, "")
    .replace(/(?<=^(static )?)(async|override) /, "")
    .trim();
}

/** @param {Node & { body?: Node }} node */
function signatureOf(node) {
  const line = sourceOf(node, node.body?.getStart()).replace(/\s+/g, " ").replace(/;$/, "");
  return line
    .replace(/\( /g, "(")
    .replace(/, \)/g, ")")
    .replace(/(?<=\?: .*) \| undefined/g, "");
}

/** @param {Node} member @returns {string[]} */
function bulletsOf(member, indent = "") {
  const comment = commentOf(member);
  if (comment.includes("@internal") || /^(private |(static |readonly |async )*#)/.test(member.getText())) return [];
  const bullet = (/** @type {string} */ code) => `${indent}- \`${code}\`${comment && `: ${comment}`}`;
  if (
    ast.isPropertySignatureDeclaration(member) &&
    member.type &&
    ast.isTypeLiteralNode(member.type) &&
    member.getText().includes("/**")
  ) {
    const head = sourceOf(member, member.type.getStart()).slice(0, -1);
    return [bullet(head), ...member.type.members.flatMap((inner) => bulletsOf(inner, `${indent}  `))];
  }
  return [bullet(signatureOf(member))];
}

/**
 * An exported base is named, and any other lends its members, under its own comment if it has one.
 * @param {ast.InterfaceDeclaration | ast.ClassDeclaration} node
 */
function describeMembers(node) {
  const bases = [];
  const bullets = node.members.flatMap((member) => bulletsOf(member));
  const groups = [];
  for (const base of node.heritageClauses?.flatMap(({ types }) => [...types]) ?? []) {
    const type = checker.getTypeAtLocation(base);
    const symbol = type.getSymbol();
    const inherited = checker.getPropertiesOfType(type).flatMap(declarationsOf);
    if (symbol && exported.has(symbol)) {
      bases.push(link(symbol));
    } else if (inherited.length === 0 || base.getText().startsWith("Omit<")) {
      bases.push(`\`${sourceOf(base)}\``);
    } else {
      const comment = symbol && declarationsOf(symbol).map(commentOf).join("");
      const lent = inherited.flatMap((member) => bulletsOf(member));
      if (comment) groups.push(comment, lent.join("\n"));
      else bullets.push(...lent);
    }
  }
  const parameters = node.typeParameters?.map((parameter) => parameter.getText()).join(", ");
  const facts = [parameters && `Takes \`<${parameters}>\`.`, bases.length > 0 && `Extends ${bases.join(", ")}.`];
  return [[commentOf(node), ...facts].filter(Boolean).join(" "), bullets.join("\n"), ...groups];
}

/** @param {Named} symbol */
function sectionOf(symbol) {
  mentioned.clear();
  const blocks = declarationsOf(symbol).flatMap((node) => {
    if (ast.isInterfaceDeclaration(node) || ast.isClassDeclaration(node)) return describeMembers(node);
    return [
      `\`\`\`ts\n${ast.isFunctionDeclaration(node) ? signatureOf(node) : sourceOf(node)}\n\`\`\``,
      commentOf(node),
    ];
  });
  const others = [...mentioned].filter((other) => other !== symbol && declarationsOf(other).length > 0);
  const notes = [!exported.has(symbol) && "Not exported.", others.length > 0 && `See ${others.map(link).join(", ")}.`];
  const text = [`### ${headingOf(symbol)}`, ...blocks, notes.filter(Boolean).join(" ")].filter(Boolean).join("\n\n");
  return { text, others };
}

const listed = new Set(exported);
const chapters = modules.flatMap(({ name, symbols }) => {
  const chapter = [`## \`${name}\``, symbols.map(link).join(", ")];
  for (const symbol of symbols) {
    const { text, others } = sectionOf(symbol);
    chapter.push(text);
    for (const other of others.filter((one) => !listed.has(one))) {
      listed.add(other);
      symbols.push(other);
    }
  }
  return chapter;
});
api.close();

const page = `${[INTRODUCTION, ...chapters].join("\n\n")}\n`;
if (!process.argv.includes("--check")) writeFileSync(PAGE, page);
else if (readFileSync(PAGE, "utf8") !== page) stop("docs/api.md is out of date. Run `npm run lint -- --write`.");
