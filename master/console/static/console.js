// Every page's behaviour: keys, the theme, dialogs, forms and refreshing.

import { byId, say, toast } from "./dom.js";
import "./forms.js";
import "./refresh.js";

byId("theme").onclick = () => {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  document.cookie = `mantid-theme=${root.dataset.theme}; path=/ui; max-age=31536000; samesite=lax`;
};

addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-open]");
  if (opener) byId(opener.dataset.open).showModal();
  if (target.closest("[data-close]")) target.closest("dialog").close();
  if (target.id === "toast") say(target);
});

let previous;
addEventListener("keydown", (event) => {
  if (event.key === "Escape") say(byId("toast"));
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, textarea, select, dialog")) return;
  const link = previous === "g" && [...document.querySelectorAll("[data-key]")].find((a) => a.dataset.key === event.key);
  const field = event.key === "/" && document.querySelector("[data-focus]");
  previous = event.key;
  if (link) link.click();
  else if (field) field.focus();
  else if (event.key === "?") byId("keys").showModal();
  else return;
  event.preventDefault();
});

if (sessionStorage.message) toast(sessionStorage.message);
delete sessionStorage.message;
