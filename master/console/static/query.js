import { byId, toast } from "./dom.js";
import { check } from "./editor.js";
import { follow, stop } from "./results.js";

const input = byId("mql");
const app = () => byId("app").value.trim();
let runs = 0;

function link(q = input.value) {
  const url = new URL(location.pathname, location.origin);
  url.search = new URLSearchParams(app() ? { q, app: app() } : { q });
  history.replaceState(null, "", url);
  return url.href;
}

// halt also calls off a run that is still being checked.
function halt() {
  runs++;
  byId("halt").disabled = true;
  stop();
}

async function run() {
  const text = (input.value ||= input.placeholder);
  input.dispatchEvent(new InputEvent("input"));
  halt(); // or the old rows would pass for those of the new text
  const turn = runs, parsed = await check();
  if (turn !== runs) return;
  if (!parsed.success || parsed.notLive) return text === input.value && input.focus();
  link(text);
  byId("halt").disabled = false;
  await follow(`/api/v1/query?${new URLSearchParams({ criterion: parsed.criterion, app: app(), status: true })}`, parsed);
  if (turn === runs) byId("halt").disabled = true;
}

byId("run").onclick = run;
byId("halt").onclick = halt;
byId("share").onclick = () =>
  navigator.clipboard.writeText(link()).then(() => toast("The link is copied."), () => toast("The link is in the address bar."));
byId("keep")?.addEventListener("click", () => {
  const { elements } = byId("save").querySelector("form");
  elements.q.value = input.value;
  elements.app.value = app();
});
addEventListener("keydown", (event) => {
  if (event.target.closest("dialog")) return;
  if (event.key === "Escape") halt();
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey || event.target.id === "app")) {
    event.preventDefault();
    run();
  }
});
