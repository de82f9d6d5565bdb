// A chart over time. A series has a name and points of [time, value, partial]. A
// value of null breaks the line. Series with steps are counts, on an axis of their own.

import { clock, html, svg } from "./dom.js";

const height = 230, top = 14, bottom = 24, left = 52, ticks = 4;
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

// axis spans some series' values, and 0, in round steps.
function axis(series, whole) {
  let least = 0, most = 0;
  for (const { points } of series) for (const [, value] of points) [least, most] = [Math.min(least, value), Math.max(most, value)];
  const rough = Math.max((most - least) / (least < 0 ? ticks - 1 : ticks), whole || most === least ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 3, 4, 5, 8, 10].find((factor) => factor * power >= rough) * power;
  const from = Math.floor(least / step) * step;
  return { label: (tick) => compact.format(from + tick * step), y: (value) => height - bottom - ((value - from) / (ticks * step)) * (height - top - bottom) };
}

function line(points, steps, x, y) {
  let broken = true;
  return points.map(([time, value]) => {
    const move = broken;
    broken = value === null;
    if (broken) return "";
    return move ? `M${x(time)} ${y(value)}` : steps ? `H${x(time)}V${y(value)}` : `L${x(time)} ${y(value)}`;
  }).join("");
}

export function draw(figure, { series, marks = [], caption = "" }) {
  const times = series.flatMap(({ points }) => points.map(([time]) => time));
  const counts = series.filter(({ steps }) => steps);
  const right = figure.clientWidth - (counts.length ? 36 : 12);
  const from = times.reduce((a, b) => Math.min(a, b)), to = Math.max(times.reduce((a, b) => Math.max(a, b)), from + 1000);
  const x = (time) => (left + ((time - from) / (to - from)) * (right - left)).toFixed(1);
  const values = axis(series.filter(({ steps }) => !steps)), workers = axis(counts, true);
  const picture = svg("svg", { role: "img", "aria-label": `Chart of ${series.map(({ name }) => name).join(", ")}` });

  for (let tick = 0; tick <= ticks; tick++) {
    const y = height - bottom - (tick / ticks) * (height - top - bottom);
    picture.append(
      svg("line", { class: "grid", x1: left, x2: right, y1: y, y2: y }),
      svg("text", { x: left - 8, y: y + 4, "text-anchor": "end" }, values.label(tick)),
    );
    if (counts.length) picture.append(svg("text", { x: right + 8, y: y + 4 }, workers.label(tick)));
  }
  const days = to - from > 2 * 86400e3, unit = days ? 86400e3 : 1000;
  const stride = unit * Math.ceil((to - from) / (right - left > 420 ? ticks + 1 : 2) / unit);
  for (let time = 1000 * Math.ceil(from / 1000); time <= to; time += stride) {
    const when = days ? new Date(time).toLocaleDateString([], { month: "short", day: "numeric" }) : clock(time);
    picture.append(svg("text", { x: x(time), y: height - 6, "text-anchor": x(time) > right - 30 ? "end" : "middle" }, when));
  }
  for (const { time, tone, text } of marks) {
    picture.append(svg("g", { class: `mark ${tone || "dim"}` }, svg("title", {}, `${clock(time)} ${text}`),
      svg("line", { x1: x(time), x2: x(time), y1: top - 6, y2: height - bottom }), svg("circle", { cx: x(time), cy: top - 8, r: 4 })));
  }
  series.forEach(({ name, points, steps }, i) => {
    // Counts that are equal would hide each other.
    const y = steps ? (value) => workers.y(value) - 2 * counts.indexOf(series[i]) : values.y;
    const group = svg("g", { class: `s${i % 8}` }, svg("path", { d: line(points, steps, x, y) }));
    for (const [time, value, partial] of steps || points.length > 130 ? [] : points) {
      if (value === null) continue;
      group.append(svg("circle", { cx: x(time), cy: y(value), r: partial ? 3.5 : 2, class: partial ? "hollow" : undefined },
        svg("title", {}, `${clock(time)} ${name}: ${value}${partial ? " (partial)" : ""}`)));
    }
    picture.append(group);
  });
  const legend = series.map(({ name, steps }, i) => html("span", {}, html("i", { class: `s${i % 8}` }), steps ? `${name} (right)` : name));
  figure.replaceChildren(picture, html("figcaption", {}, ...legend, html("span", { class: "dim" }, caption)));
}
