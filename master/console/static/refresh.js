// Keeps the parts of a page that are marked data-live current, but for a form that has been typed in, and says so when it cannot.

import { byId, clock, say } from "./dom.js";

const interval = 2000;
const focusable = "a[href], button, input, select, textarea, [tabindex]";
// The only markup that is ever parsed is the master's own rendering of this page.
const trusted = globalThis.trustedTypes?.createPolicy("refresh", { createHTML: (text) => text }) ?? { createHTML: (text) => text };
let freshAt = Date.now();

function replace(part, next) {
  if (!next) return part.remove();
  const selection = getSelection();
  const inUse = part.matches(":is([aria-busy=true], [data-edited]), :has([aria-busy=true])") || (!selection.isCollapsed && part.contains(selection.anchorNode));
  if (inUse || part.isEqualNode(next)) return;
  const focused = [...part.querySelectorAll(focusable)].indexOf(document.activeElement);
  const scrolled = [...part.querySelectorAll(".scroll, .pipeline")].map((box) => box.scrollLeft);
  part.replaceWith(next);
  next.querySelectorAll(focusable)[focused]?.focus({ preventScroll: true });
  next.querySelectorAll(".scroll, .pipeline").forEach((box, i) => (box.scrollLeft = scrolled[i] ?? 0));
}

export async function refresh() {
  let problem;
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(10000) });
    const page = new DOMParser().parseFromString(trusted.createHTML(await reply.text()), "text/html");
    if (reply.ok) {
      for (const part of document.querySelectorAll("[data-live]")) replace(part, page.getElementById(part.id));
      freshAt = Date.now();
      dispatchEvent(new Event("refreshed"));
    } else {
      problem = page.getElementById("failure")?.textContent || "Reload the page to sign in.";
    }
  } catch {
    problem = "The master does not answer.";
  }
  say(byId("stale"), problem && `This page is as of ${clock(freshAt)}. ${problem}`);
  document.body.classList.toggle("stale", Boolean(problem));
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, interval);
}

if (document.querySelector("[data-live]")) setTimeout(keepFresh, interval);
