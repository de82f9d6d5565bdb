// Follows a stream of rows into the part "results". Every row is counted, but
// only those that are shown are parsed, a few times a second, so the rate does not matter.

import { draw } from "./chart.js";
import { ask, badge, byId, chunks, clock, html, say } from "./dom.js";
import { Table, Windows, windowStart } from "./rows.js";

// Rows that come too fast to read get a shorter table, since laying one out holds up the keyboard.
const maxRows = 100, rushRows = 25, maxNotices = 5;
let present;

class Results {
  stopper = new AbortController();
  #table = new Table();
  #windows;
  #ordered;
  #runs = []; // oldest first; each has the first rows of a window, in the query's order, or one event
  #began = performance.now();
  #ended = false;
  #count = 0;
  #painted = 0;
  #status;
  #statusAt;
  #countAtStatus = 0;
  #notices = [];
  #failure;

  constructor({ columns, ordered }) {
    this.#ordered = ordered;
    if (columns?.some(({ measure }) => measure)) this.#windows = new Windows(columns);
    byId("measure").replaceChildren(...(this.#windows?.measures ?? []).map((name) => html("option", { value: name }, name)));
    for (const id of ["chart", "rows", "measure-label", "pause"]) byId(id).hidden = true;
    byId("shown").textContent = "";
    say(byId("idle"), "Waiting for the first row.");
    setPaused(false);
  }

  async follow(url) {
    let timer, ending = ["Ended"];
    const keepPainting = () => {
      const began = performance.now();
      this.paint();
      timer = setTimeout(keepPainting, Math.max(400, 6 * (performance.now() - began)));
    };
    badge(byId("state"), "Subscribing", "warn");
    keepPainting();
    try {
      const reply = await ask(url, { signal: this.stopper.signal });
      badge(byId("state"), "Live", "good");
      byId("pause").hidden = false;
      let rest = "";
      for await (const chunk of chunks(reply)) {
        const messages = (rest + chunk).split("\n\n");
        rest = messages.pop();
        const batch = this.#ordered && Symbol(); // the rows of a count window come together, and name no window
        for (const message of messages) this.#take(message, batch);
        this.#runs = this.#runs.slice(-maxRows);
      }
    } catch (error) {
      if (this.stopper.signal.aborted) ending = ["Stopped"];
      else this.#failure = error instanceof TypeError ? "The connection to the master broke, so later rows are missing." : error.message;
    }
    clearTimeout(timer);
    if (present !== this) return;
    byId("pause").hidden = !paused() || this.#painted === this.#count; // or the rows that came meanwhile could not be reached
    badge(byId("state"), ...(this.#failure ? ["Failed", "bad"] : ending));
    this.#ended = true;
    if (!this.#count) say(byId("idle"), this.#windows && this.#status?.matched ? "It ended before its first window did, so no row came." : "No row came.");
    this.paint();
  }

  togglePause() {
    setPaused(!paused());
    if (!this.#ended) return;
    byId("pause").hidden = true;
    this.paint();
  }

  #take(message, batch) {
    if (message.startsWith("data: ")) {
      const entry = { text: message.slice(6) };
      this.#count++;
      const key = windowStart(entry.text) || batch, last = this.#runs.at(-1);
      if (!key || key !== last?.key) this.#runs.push({ key, entries: [entry] });
      else if (last.entries.length < maxRows) last.entries.push(entry);
      this.#windows?.add(entry);
    } else if (message.startsWith("event: status\n")) {
      this.#status = JSON.parse(message.slice(message.indexOf("{")));
      [this.#statusAt, this.#countAtStatus] = [Date.now(), this.#count];
    } else if (message.startsWith("event: error\n")) {
      this.#failure = message.slice(message.indexOf("data: ") + 6);
    } else if (message.startsWith(": ")) {
      this.#notices = [...this.#notices.filter((text) => text !== message.slice(2)), message.slice(2)].slice(-maxNotices);
    }
  }

  paint() {
    const status = this.#status ?? {}, stopped = this.stopper.signal.aborted;
    const lossy = ["notEvaluated", "dropped", "gaps", "leftOut"].some((kind) => status[kind]);
    byId("completeness").textContent = status.summary ? `${stopped ? `As of ${clock(this.#statusAt)}: ` : ""}${status.summary}`
      : stopped && this.#count ? "It was stopped before any counts came, so these rows may not be all." : "";
    byId("completeness").className = `grow ${lossy ? "warn" : "dim"}`;
    // The notes explain the counts, which may be on their way at first, and which later rows can outdate.
    const settled = this.#ended ? status.matched || this.#count === this.#countAtStatus : performance.now() - this.#began > 2000;
    const notes = html("div", { id: "notes" }, ...[...((settled && status.notes) || []), ...this.#notices].map((text) => html("p", { class: "note text" }, text)),
      ...(this.#failure ? [html("p", { class: "note bad text", role: "alert" }, this.#failure)] : []));
    if (!notes.isEqualNode(byId("notes"))) byId("notes").replaceWith(notes);
    if (paused() || this.#painted === this.#count) return;
    const rush = !this.#runs.at(-1).key && this.#painted && this.#count - this.#painted > maxRows;
    const shown = this.#runs.toReversed().flatMap(({ entries }) => entries).slice(0, rush ? rushRows : maxRows);
    this.#painted = this.#count;
    byId("idle").hidden = true;
    byId("rows").hidden = false;
    byId("rows").replaceChildren(this.#table.render(shown));
    byId("shown").textContent = `${this.#count > shown.length ? `${shown.length} of ` : ""}${this.#count.toLocaleString("en")} row${this.#count > 1 ? "s" : ""}. ` +
      `${this.#table.hidden ? "Some columns do not fit; select those that you need. " : ""}To see one whole, click it, or reach it with the arrow keys.`;
    this.chart();
  }

  chart() {
    const chart = this.#windows?.chart(byId("measure").value);
    byId("chart").hidden = !chart;
    byId("measure-label").hidden = !chart?.series || this.#windows.measures.length < 2;
    if (chart?.series) draw(byId("chart"), chart);
    else if (chart) byId("chart").replaceChildren(html("figcaption", { class: "dim" }, chart.caption));
  }
}

const paused = () => byId("pause").ariaPressed === "true";

function setPaused(on) {
  byId("pause").ariaPressed = String(on);
  byId("pause").textContent = on ? "Resume" : "Pause";
}

// open shows a row whole, and keeps it from being scrolled away.
function open(row) {
  if (!row) return;
  setPaused(!byId("pause").hidden);
  row.classList.add("open");
}

// follow replaces the stream that is shown, and returns once it has ended. parsed is the master's reading of the query, if there is one.
export function follow(url, parsed) {
  stop();
  present = new Results(parsed || {});
  return present.follow(url);
}

export const stop = () => present?.stopper.abort();

if (byId("results")) {
  byId("pause").onclick = () => present.togglePause();
  byId("measure").onchange = () => present.chart();
  byId("rows").onpointerdown = ({ target }) => open(target.closest("tbody tr"));
  byId("rows").onkeydown = (event) => {
    const row = event.target.closest("tr");
    const next = { ArrowDown: row ? row.nextElementSibling : byId("rows").querySelector("tbody tr"), ArrowUp: row?.previousElementSibling }[event.key];
    if (!next) return;
    event.preventDefault();
    row?.classList.remove("open");
    open(next);
    next.focus();
  };
  addEventListener("resize", () => present?.chart());
  addEventListener("pagehide", stop);
}
