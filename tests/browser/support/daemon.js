// A running `toolmux serve` in a throwaway home, with the MCP server of the Rust tests as its child.

import assert from "node:assert/strict";
import { execFile, execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdir, mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import path from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

import { startModel } from "./model.js";

export const KEY = "test-owner-key-0123456789";

// The interpreter itself, because a version manager's shim would not find it from another home.
const PYTHON = execFileSync("python3", ["-c", "import sys; print(sys.executable)"], {
  encoding: "utf8",
}).trim();
const SERVER = fileURLToPath(new URL("../../daemon/support/mcp_server.py", import.meta.url));

/** An entry for `config.toml`; `mcp_server.py` explains the quirks. */
export function server(name, ...quirks) {
  const args = JSON.stringify(["-IS", SERVER, ...quirks]);
  return `\n[mcp_servers.${name}]\ncommand = ${JSON.stringify(PYTHON)}\nargs = ${args}\n`;
}

export class Daemon {
  url = "http://127.0.0.1:0";

  static async start(config) {
    const daemon = new Daemon();
    daemon.home = await mkdtemp(path.join(tmpdir(), "toolmux-"));
    daemon.model = await startModel();
    await daemon.write(
      ".config/toolmux/config.toml",
      `upstreams.up.base_url = "${daemon.model.url}"\n${config}`,
    );
    await daemon.serve();
    return daemon;
  }

  get #surroundings() {
    return { cwd: this.home, env: { HOME: this.home, PATH: "/usr/bin:/bin", TOOLMUX_OWNER_KEY: KEY } };
  }

  /** The second time, on the same address. */
  async serve() {
    const args = ["serve", "--listen", new URL(this.url).host];
    this.process = spawn(process.env.TOOLMUX_BIN, args, {
      ...this.#surroundings,
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.exited = once(this.process, "exit");
    this.url = await new Promise((resolve, reject) => {
      let log = "";
      this.process.stderr.on("data", (data) => {
        const [, url] = (log += data).match(/listening on (\S+)\s/) ?? [];
        if (url) resolve(url);
      });
      this.exited.then(() => reject(new Error(`the daemon exited:\n${log}`)), reject);
    });
  }

  async stop(signal = "SIGTERM") {
    this.process.kill(signal);
    await this.exited;
  }

  async remove() {
    await this.stop("SIGKILL");
    this.model.close();
    await rm(this.home, { recursive: true, maxRetries: 5 });
  }

  async write(name, text = "") {
    await mkdir(path.dirname(path.join(this.home, name)), { recursive: true });
    await writeFile(path.join(this.home, name), text);
  }

  erase(name) {
    return rm(path.join(this.home, name));
  }

  /** Runs `toolmux`, and gives its output. */
  async run(...args) {
    return (await promisify(execFile)(process.env.TOOLMUX_BIN, args, this.#surroundings)).stdout.trim();
  }

  /** A GET, or with a body a POST. */
  async ask(route, body) {
    const response = await fetch(this.url + route, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${KEY}` },
      body: JSON.stringify(body),
    });
    const reply = await response.json();
    assert.equal(response.status, 200, JSON.stringify(reply));
    return reply;
  }

  /** The owner's own call of a tool of the server `s`. */
  call(tool, args) {
    return this.ask(`/admin/tools/mcp__s__${tool}/call`, args);
  }

  /** Gives the server `s` this tool, in place of any of its name. */
  async define(tool) {
    await this.call("act", { define: { inputSchema: { type: "object" }, ...tool } });
    await this.ask("/admin/refresh", {});
  }

  /** A chat in which the model takes these steps, and then says "done". */
  chat(...steps) {
    this.model.steps = steps;
    return this.ask("/v1/chat/completions", {
      model: "up/m",
      messages: [{ role: "user", content: crypto.randomUUID() }],
    });
  }
}
