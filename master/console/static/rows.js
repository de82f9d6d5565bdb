// Rows as a table, and windows as a chart.

import { clock, html } from "./dom.js";

const maxColumns = 60, maxCellLength = 2000, maxWindows = 120, maxGroups = 2000, maxSeries = 8;

// parse keeps the digits of a number that JavaScript would round, such as a long id.
const parse = (text) =>
  JSON.parse(text, (_, value, context) => (typeof value === "number" && !Number.isSafeInteger(Math.trunc(value)) && context ? JSON.rawJSON(context.source) : value));

export const windowStart = (text) => Number(/"@window":\{"start":(\d+)/.exec(text)?.[1]);

const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value) && !JSON.isRawJSON?.(value);
const numberOf = (value) => (typeof value === "number" ? value : JSON.isRawJSON?.(value) ? Number(value.rawJSON) : null);
const textOf = (value) => (value === undefined ? "" : typeof value === "string" ? value : JSON.stringify(value));
// labelOf quotes a text that could be taken for another value, or for several.
const labelOf = (value) => (value === undefined ? "(none)" : typeof value === "string" && !/^$|^[-\d"[{(]|^(true|false|null)$|·/.test(value) ? value : JSON.stringify(value));

// cells gives a row's values by dotted path, without its marks.
function cells(row, prefix = "", into = new Map()) {
  for (const [key, value] of Object.entries(isObject(row) ? row : { value: row })) {
    if (!prefix && ["@window", "@partial", "@id"].includes(key)) continue;
    if (isObject(value) && Object.keys(value).length) cells(value, `${prefix}${key}.`, into);
    else into.set(into.has(prefix + key) ? prefix + JSON.stringify(key) : prefix + key, value);
  }
  return into;
}

function cell(value) {
  const text = textOf(value);
  const number = numberOf(value);
  const shown = number !== null && !Number.isInteger(number) && Math.abs(number) < 1e6 ? String(Number(number.toPrecision(8))) : text;
  return html("td", { class: number !== null ? "number" : value === null ? "dim" : undefined, title: shown === text ? undefined : text },
    shown.length > maxCellLength ? `${shown.slice(0, maxCellLength)}…` : shown);
}

// Table keeps its columns where they first were, and an element for each row for as long as that is shown.
export class Table {
  #columns = new Set();
  #made = new WeakMap();
  hidden = 0; // columns beyond those shown

  // render takes entries of {text}, from the top down.
  render(entries) {
    const before = this.#columns.size;
    for (const entry of entries.toReversed()) {
      entry.row ??= parse(entry.text);
      entry.cells ??= cells(entry.row);
      for (const name of entry.cells.keys()) {
        if (this.#columns.size < maxColumns) this.#columns.add(name);
        else if (!this.#columns.has(name)) this.hidden++;
      }
    }
    if (this.#columns.size !== before) this.#made = new WeakMap();
    const columns = [...this.#columns], windowed = entries.some(({ row }) => row?.["@window"]);
    const heads = columns.map((name) => html("th", { class: numberOf(entries[0].cells.get(name)) === null ? undefined : "number" }, name));
    const body = entries.map((entry) => {
      if (!this.#made.has(entry)) this.#made.set(entry, this.#line(entry, columns, windowed));
      return this.#made.get(entry);
    });
    return html("table", {}, html("thead", {}, html("tr", {}, ...(windowed ? [html("th", {}, "window")] : []), ...heads)), html("tbody", {}, ...body));
  }

  #line({ row, cells }, columns, windowed) {
    const span = row?.["@window"], partial = row?.["@partial"] === true;
    const line = html("tr", { class: partial ? "partial" : undefined, tabindex: -1 }, ...columns.map((name) => cell(cells.get(name))));
    if (windowed) line.prepend(html("td", { class: "dim" }, span ? clock(span.start, span.start % 1000 || span.end % 1000) : "", " ", partial ? html("span", { class: "badge warn" }, "partial") : ""));
    return line;
  }
}

// Windows gathers a windowed summary's measures, by window and group.
export class Windows {
  #byStart = new Map();
  #keys;
  #crowded = false;

  constructor(columns) {
    this.measures = columns.filter(({ measure }) => measure).map(({ name }) => name);
    this.#keys = columns.filter(({ measure }) => !measure).map(({ name }) => name);
  }

  add(entry) {
    const start = windowStart(entry.text);
    if (!start) return;
    if (!this.#byStart.has(start)) this.#byStart.set(start, { groups: new Map() });
    if (this.#byStart.size > maxWindows) this.#byStart.delete(Math.min(...this.#byStart.keys()));
    const window = this.#byStart.get(start);
    if (!window || window.groups.size >= maxGroups) {
      this.#crowded = true;
      return;
    }
    entry.row = parse(entry.text);
    entry.cells = cells(entry.row);
    window.partial ||= entry.row["@partial"] === true;
    window.end = entry.row["@window"].end;
    if (!entry.cells.size) return;
    const group = this.#keys.map((key) => labelOf(entry.cells.get(key))).join(" · ");
    window.ambiguous ||= window.groups.has(group);
    window.groups.set(group, entry.cells);
  }

  // chart gives the groups with the largest totals of a measure, or null if there is nothing to draw.
  chart(measure) {
    const totals = new Map(), windows = [...this.#byStart].sort(([a], [b]) => a - b);
    if (windows.some(([, { ambiguous }]) => ambiguous)) return { caption: "There is no chart, since nothing tells a window's rows apart. Select the fields that they are grouped by." };
    for (const [, { groups }] of windows) {
      for (const [group, values] of groups) totals.set(group, (totals.get(group) ?? 0) + Math.abs(numberOf(values.get(measure))));
    }
    const largest = [...totals].sort(([, a], [, b]) => b - a).slice(0, maxSeries).map(([group]) => group).sort();
    const series = largest.map((group) => ({
      name: group || measure,
      // A window that gave no row at all breaks the line too.
      points: windows.flatMap(([start, { groups, partial }], i) => [
        ...(i > 0 && windows[i - 1][1].end < start ? [[start, null]] : []), [start, numberOf(groups.get(group)?.get(measure)), partial],
      ]),
    }));
    const caption = [
      totals.size > maxSeries && `The ${maxSeries} largest of ${totals.size.toLocaleString("en")} groups.`,
      this.#crowded && `Only the first ${maxGroups.toLocaleString("en")} groups of a window are considered.`,
      windows.some(([, { partial }]) => partial) && "A hollow point is of a partial window.",
    ];
    return series.length ? { series, caption: caption.filter(Boolean).join(" ") } : null;
  }
}
