import { draw } from "./chart.js";
import { byId } from "./dom.js";

const show = () => draw(byId("chart"), { ...JSON.parse(byId("load").textContent), caption: "A dotted line is a decision." });
addEventListener("refreshed", show);
addEventListener("resize", show);
show();
