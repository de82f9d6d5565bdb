// The MQL editor: a transparent textarea over a coloured copy of its text.

import { askJSON, byId, html } from "./dom.js";

const keywords = "select from where and or not in between like ilike is null true false as window group by having order asc desc limit sample distinct case when then else end filter".split(" ");
const functions = [{ text: "count(*)", detail: "" }, ...[...byId("functions").options].map(({ value, label }) => ({ text: value, detail: label }))];
const token = /--(?=\s)[^\n]*|"[^"]*"?|'[^']*'?|\d[\w.]*|[\p{L}_][\p{L}\w.]*|\s+|./gsu;
const maxOffers = 50;

const input = byId("mql"), list = byId("offers");
let mistakeAt = -1, offers = [], chosen = 0, checking, streams = [];
const samples = new Map(); // the fields of each application and stream, as promises

const wordBefore = () => /[\p{L}\w.]*$/u.exec(input.value.slice(0, input.selectionStart))[0];

function paint() {
  const text = `${input.value} `, wordAt = input.selectionStart - wordBefore().length; // the space has room for a mistake at the end
  byId("mirror").replaceChildren(...[...text.matchAll(token)].map(({ 0: part, index }) => {
    const tone = part.startsWith("--") ? "dim" : /^["']/.test(part) ? "s2" : /^\d/.test(part) ? "s3" : keywords.includes(part.toLowerCase()) ? "s1" : "";
    const within = (at) => at >= index && at < index + part.length;
    return html("span", { class: `${tone} ${within(mistakeAt) ? "mistaken" : ""}`, id: within(wordAt) ? "word" : undefined }, part);
  }));
}

// check has the master parse the query, shows what it says in place, and returns that.
export async function check() {
  const text = input.value;
  const result = await askJSON(`/api/v1/mql/parse?${new URLSearchParams({ criterion: text })}`).catch(({ message }) => ({ message }));
  if (text !== input.value) return result;
  const lines = text.split("\n").slice(0, result.line);
  // Columns count characters, and not UTF-16 units.
  mistakeAt = result.line && text ? [...lines.slice(0, -1), [...lines.at(-1)].slice(0, result.column - 1).join("")].join("\n").length : -1;
  byId("mistake").textContent = text && (result.cause ?? result.notLive ?? result.message);
  byId("mistake").className = `small text ${result.success && !result.notLive ? "warn" : "bad"}`;
  input.ariaInvalid = String(mistakeAt >= 0);
  paint();
  return result;
}

// fields samples the stream that the query names, once, and only for someone who is typing.
function fields() {
  const [, bare, quoted] = /\bfrom\s+(?:([\p{L}\w-]+)|["']([^"']+))/iu.exec(input.value) ?? [];
  const stream = bare ?? quoted ?? "stream";
  if (stream !== "stream" && !streams.includes(stream)) return [];
  const params = String(new URLSearchParams({ stream, app: byId("app").value.trim() }));
  if (!samples.has(params)) {
    const sample = askJSON(`/api/v1/fields?${params}`).then(({ fields }) => fields, () => []);
    samples.set(params, sample);
    sample.then((found) => found.length || setTimeout(() => samples.delete(params), 10000));
  }
  return samples.get(params);
}

function show(next) {
  offers = next.slice(0, maxOffers);
  list.hidden = !offers.length;
  list.replaceChildren(...offers.map(({ text, detail }, i) =>
    html("li", { role: "option", id: `offer-${i}` }, html("span", {}, text), html("span", { class: "dim" }, detail))));
  const word = byId("word");
  list.style.left = `${Math.max(Math.min(word.offsetLeft, input.clientWidth - 380), 0)}px`;
  list.style.top = `${word.offsetTop + word.offsetHeight + 2}px`;
  choose(0);
}

function choose(i) {
  chosen = (i + offers.length) % offers.length;
  [...list.children].forEach((item, at) => (item.ariaSelected = String(at === chosen)));
  list.children[chosen]?.scrollIntoView({ block: "nearest" });
  input.setAttribute("aria-activedescendant", list.children[chosen]?.id ?? "");
}

async function offer(forced) {
  const text = input.value, word = wordBefore(), before = text.slice(0, input.selectionStart - word.length);
  const inText = /["']|--\s/.test(before.replace(/--(?=\s)[^\n]*\n|"[^"]*"|'[^']*'/g, ""));
  const matching = (all) => {
    const at = ({ text }) => text.toLowerCase().indexOf(word.toLowerCase());
    return all.some(({ text }) => text === word) && !forced ? [] : all.filter((o) => at(o) === 0 || (at(o) > 0 && o.inside)).sort((a, b) => Math.sign(at(a)) - Math.sign(at(b)));
  };
  if (inText || /^\d/.test(word) || /\bas\s+$/i.test(before) || !(word || forced)) return show([]);
  if (/\bfrom\s+$/i.test(before)) {
    return show(matching(streams.map((name) => ({ text: /^\w+$/.test(name) ? name : JSON.stringify(name), detail: "stream", inside: true }))));
  }
  const language = [...keywords.map((text) => ({ text, detail: "" })), ...functions];
  show(matching(language));
  const found = (await fields()).map(({ path, types, example }) => ({ text: path, detail: `${types.join(", ")} ${example ?? ""}`, inside: word.length > 2 }));
  if (text === input.value && document.activeElement === input) show(matching([...found, ...language]));
}

function accept(i) {
  input.setSelectionRange(input.selectionStart - wordBefore().length, input.selectionEnd);
  document.execCommand("insertText", false, offers[i].text); // unlike setRangeText, it can be undone
  show([]);
}

input.addEventListener("input", (event) => {
  mistakeAt = -1;
  paint();
  clearTimeout(checking);
  checking = setTimeout(check, 500);
  if (event.data?.length === 1) offer(false);
  else show([]);
});

input.addEventListener("keydown", (event) => {
  const plain = !event.ctrlKey && !event.metaKey && !event.shiftKey;
  if (event.key === " " && event.ctrlKey) offer(true);
  else if (list.hidden) return;
  else if (event.key === "ArrowDown" || event.key === "ArrowUp") choose(chosen + (event.key === "ArrowDown" ? 1 : -1));
  else if (plain && (event.key === "Tab" || event.key === "Enter")) accept(chosen);
  else if (event.key === "Escape") show([]);
  else if (event.key.length > 1 && event.key !== "Backspace") return show([]);
  else return;
  event.preventDefault();
  event.stopPropagation();
});

input.addEventListener("blur", () => show([]));
input.addEventListener("click", () => show([]));
list.addEventListener("pointerdown", (event) => {
  event.preventDefault();
  if (event.target.closest("li")) accept([...list.children].indexOf(event.target.closest("li")));
});

// Without these there is only less to offer.
askJSON("/api/v1/publishers").then((publishers) => {
  streams = [...new Set(publishers.flatMap((p) => p.streams))].sort();
  byId("apps").replaceChildren(...[...new Set(publishers.map((p) => p.app))].map((app) => html("option", { value: app })));
}, () => {});

input.setSelectionRange(input.value.length, input.value.length);
paint();
if (input.value) check();
