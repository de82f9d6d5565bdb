import { ask, badge, byId, chunks, say } from "./dom.js";

const maxLength = 200000;
const log = byId("log"), worker = byId("worker");
let stopper;

async function follow() {
  stopper?.abort();
  const { signal } = (stopper = new AbortController());
  const [stageNumber, workerIndex] = worker.value.split("/");
  let text = "", timer;
  const paint = () => {
    const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    timer = undefined;
    if (signal.aborted) return;
    log.textContent = text;
    if (atEnd) log.scrollTop = log.scrollHeight;
  };
  paint();
  say(byId("failure"));
  badge(byId("state"), "Following", "good");
  try {
    const params = new URLSearchParams({ stageNumber, workerIndex, stdout: byId("stdout").checked, follow: true });
    for await (const chunk of chunks(await ask(`/api/v1/jobs/${encodeURIComponent(byId("logs").dataset.job)}/logs?${params}`, { signal }))) {
      text = (text + chunk).slice(-maxLength);
      timer ??= setTimeout(paint, 200);
    }
  } catch (error) {
    if (!signal.aborted) say(byId("failure"), error instanceof TypeError ? "The connection to the master broke." : error.message);
  }
  if (!signal.aborted) badge(byId("state"), "Ended");
}

worker.value = new URLSearchParams(location.search).get("worker") ?? byId("logs").dataset.suspect;
worker.selectedIndex = Math.max(worker.selectedIndex, 0);
worker.onchange = byId("stdout").onchange = follow;
addEventListener("pagehide", () => stopper.abort());
follow();
