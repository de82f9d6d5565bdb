// What every module needs. Text only ever enters a page as text nodes.

export const byId = (id) => document.getElementById(id);

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...children);
  return element;
}

export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// say shows a text in an element, or hides that if there is none.
export function say(element, text) {
  element.textContent = text ?? "";
  element.hidden = !text;
}

export function badge(element, text, tone = "") {
  element.textContent = text;
  element.className = `badge ${tone}`;
}

let toastTimer;

// toast shows a message for a while. A failure stays until it is clicked or Esc is pressed.
export function toast(text, failed = false) {
  say(byId("toast"), text);
  byId("toast").className = failed ? "bad" : "";
  clearTimeout(toastTimer);
  if (!failed) toastTimer = setTimeout(() => say(byId("toast")), 6000);
}

// ask is fetch, and throws the master's own words if that refuses.
export async function ask(url, options) {
  let reply;
  try {
    reply = await fetch(url, options);
  } catch (error) {
    throw error.name === "AbortError" ? error : new Error("The master does not answer.");
  }
  if (!reply.ok) throw refusal(await reply.text());
  return reply;
}

// refusal is the error that a reply's body tells of. Its cause is that body, parsed.
export function refusal(body) {
  try {
    const cause = JSON.parse(body);
    return new Error(cause.error, { cause });
  } catch {
    return new Error(body);
  }
}

export const askJSON = async (url, options) => (await ask(url, options)).json();

// chunks gives a reply's text as it arrives.
export async function* chunks(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let read; !(read = await reader.read()).done; ) yield read.value;
}

export const clock = (time, precise) =>
  new Date(time).toLocaleTimeString([], { hourCycle: "h23", hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: precise ? 3 : undefined });
