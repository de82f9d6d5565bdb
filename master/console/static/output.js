import { askJSON, byId } from "./dom.js";
import { follow } from "./results.js";

if (byId("output")) {
  const { job, query } = byId("output").dataset;
  // The job's query only says what there is to chart, and in what order.
  const parsed = query && (await askJSON(`/api/v1/mql/parse?${new URLSearchParams({ criterion: query })}`).catch(() => ({})));
  follow(`/api/v1/jobconnectbyid/${encodeURIComponent(job)}?status=true`, parsed);
}
