// Times the views of a daemon with a large catalog and a long history, and what an open page costs it.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

import { chromium } from "playwright-core";

import { Daemon } from "../support/daemon.js";

const [SERVERS, TOOLS_EACH, REPEATS] = [20, 250, 5];
const [BUSY_SECS, CALLS_A_SECOND] = [20, 200];

const beside = (name) => fileURLToPath(new URL(name, import.meta.url));
const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];

async function startLarge() {
  const entry = (_, at) =>
    `[mcp_servers.s${at}]\ncommand = "${process.execPath}"\nargs = ["${beside("server.js")}", "${TOOLS_EACH}"]`;
  const daemon = await Daemon.start(Array.from({ length: SERVERS }, entry).join("\n"));
  // The store is made when it is first written to.
  await daemon.run("key", "add", "app");
  await daemon.stop();
  const seed = "import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())";
  const store = `${daemon.home}/.local/state/toolmux/toolmux.db`;
  execFileSync("python3", ["-c", seed, store], { input: readFileSync(beside("history.sql")) });
  await daemon.serve();
  while ((await daemon.ask("/admin/servers")).servers.some(({ state }) => state !== "ready"))
    await sleep(200);
  return daemon;
}

/** In the page: the milliseconds from going to `view` until the frame after `selector` first matches. */
async function timeView([view, selector]) {
  const frame = () => new Promise(requestAnimationFrame);
  location.hash = "#/nowhere";
  while (!document.title.startsWith("Not found")) await frame();
  const began = performance.now();
  location.hash = `#/${view}`;
  while (!document.querySelector(selector)) await frame();
  await frame();
  return performance.now() - began;
}

async function timeViews(page) {
  const views = {
    Overview: ["", ".bars"],
    Requests: ["requests", ".whole-row"],
    Calls: ["calls", ".call-row"],
    "Calls, by a filter that none passes": ["calls?status=asked", ".live .empty"],
    Tools: ["tools", ".tool-row"],
    "A search for tools": ["tools?q=delete+invoice", ".tool-row"],
    "A tool far down the list": ["tools?of=s9&tool=update_event_215", ".tool-detail"],
  };
  for (const [name, view] of Object.entries(views)) {
    const times = [];
    while (times.length < REPEATS) times.push(Math.round(await page.evaluate(timeView, view)));
    console.log(`${name}: median ${median(times)} ms, worst ${Math.max(...times)} ms`);
  }
}

/** Of the thread that serves requests, and of the whole daemon. */
function cpuMs({ process: { pid } }) {
  return [`/proc/${pid}/task/${pid}/stat`, `/proc/${pid}/stat`].map((file) => {
    const [user, system] = readFileSync(file, "utf8").split(") ")[1].split(" ").slice(11).map(Number);
    return (user + system) * 10;
  });
}

async function whileBusy(daemon, page, view) {
  await page.goto(view === null ? "about:blank" : `${daemon.url}/ui#/${view}`);
  await sleep(1000);
  let requests = 0;
  const count = () => requests++;
  page.on("request", count);
  const [began, before] = [performance.now(), cpuMs(daemon)];
  for (let made = 0; made < BUSY_SECS * CALLS_A_SECOND; made++) {
    const early = began + (made * 1000) / CALLS_A_SECOND - performance.now();
    if (early > 0) await sleep(early);
    await daemon.ask("/admin/tools/mcp__s0__read_issue_0/call", {});
  }
  page.off("request", count);
  const [serving, all] = cpuMs(daemon).map((after, at) => after - before[at]);
  const seconds = Math.round((performance.now() - began) / 1000);
  console.log(
    `${BUSY_SECS * CALLS_A_SECOND} calls in ${seconds} s, ${view === null ? "no page" : `#/${view}`} open: ` +
      `${requests} requests from the page, ${serving} ms of CPU on the serving thread, ${all} ms in all`,
  );
}

const daemon = await startLarge();
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu"] });
try {
  const page = await browser.newPage();
  await page.goto(await daemon.run("ui"));
  await page.getByText("with 5,000 tools").waitFor();
  await timeViews(page);
  for (const view of [null, "", "calls", "tools"]) await whileBusy(daemon, page, view);
} finally {
  await browser.close();
  await daemon.remove();
}
