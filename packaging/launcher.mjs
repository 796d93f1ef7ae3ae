#!/usr/bin/env node
// What npm installs as the command. It starts the binary of this platform's package, and stays out of its way.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";

const NAME = "adaptive-pg-mcp";
const holder = `${NAME}-${process.platform}-${process.arch}`;
const isWindows = process.platform === "win32";
const signals = /** @type {const} */ (["SIGHUP", "SIGINT", isWindows ? "SIGBREAK" : "SIGTERM"]);

// The handlers come first, or an early signal would end this process and leave the server running.
// On Windows the console tells the server too, and `kill` would end it before it had cancelled its statements.
for (const signal of signals) process.on(signal, () => isWindows || child.kill(signal));
const child = spawn(binary(), process.argv.slice(2), { stdio: "inherit" });
child.on("error", (error) => fail(error.message));
child.on("exit", (code, signal) => {
  if (!signal) process.exit(code);
  process.removeAllListeners(signal);
  process.kill(process.pid, signal);
});

function binary() {
  try {
    return createRequire(import.meta.url).resolve(`${holder}/${NAME}${isWindows ? ".exe" : ""}`);
  } catch {
    return fail(`the package ${holder} is missing. Install it, or install again without --omit=optional.`);
  }
}

/**
 * @param {string} why
 * @returns {never}
 */
function fail(why) {
  console.error(`${NAME}: ${why}`);
  process.exit(1);
}
