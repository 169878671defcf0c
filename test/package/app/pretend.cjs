// Preloaded, to pass for the system that PRETEND describes.

const os = require("node:os");

const { platform, arch, release = "24.1.0", cpu = "Apple M2" } = JSON.parse(process.env.PRETEND);
Object.defineProperties(process, { platform: { value: platform }, arch: { value: arch } });
Object.assign(os, { platform: () => platform, arch: () => arch, release: () => release, cpus: () => [{ model: cpu }] });
