// Forms are sent from here, so a refusal shows in place and nothing typed is lost.

import { askJSON, refusal, say, toast } from "./dom.js";
import { refresh } from "./refresh.js";

function report(form, text) {
  const place = form.querySelector("[role=alert]");
  if (text) toast();
  if (place) say(place, text);
  else if (text) toast(text, true);
}

// busy keeps a form from being sent twice, or refreshed away, while work is done.
async function busy(form, work) {
  const button = form.querySelector("button:not([type])");
  form.ariaBusy = "true";
  button.disabled = true;
  report(form);
  try {
    await work();
  } catch (error) {
    form.toggleAttribute("data-edited", true); // or a refresh would take the message away
    report(form, error.message);
    if (error.cause?.base) form.elements.base.value = error.cause.base;
  }
  form.ariaBusy = "false";
  button.disabled = false;
}

addEventListener("submit", (event) => {
  const form = event.target;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  const focused = controls().indexOf(document.activeElement);
  if (form.ariaBusy === "true" || (form.dataset.confirm && !confirm(form.dataset.confirm))) return;
  busy(form, async () => {
    if (form.dataset.confirm) toast("Working…");
    const outcome = await askJSON(form.getAttribute("action"), { method: form.dataset.method ?? "POST", body: new URLSearchParams(new FormData(form)) });
    if (!outcome.go) {
      toast(outcome.message);
      form.removeAttribute("data-edited");
      setTimeout(refresh);
      return;
    }
    sessionStorage.message = outcome.message ?? "";
    if (outcome.go !== ".") return location.assign(outcome.go);
    sessionStorage.focused = focused;
    location.reload();
  });
});

// After a reload the keyboard is where it was, but never on a button, which a second Enter would press.
const controls = () => [...document.querySelectorAll("main :is(input:not([type=hidden]), select, button)")];
const before = controls()[sessionStorage.focused]?.closest("section");
delete sessionStorage.focused;
before?.setAttribute("tabindex", -1);
before?.focus();

addEventListener("input", ({ target }) => target.form?.toggleAttribute("data-edited", true));

addEventListener("click", ({ target }) => {
  if (target.matches("[data-add], [data-remove]")) target.form.toggleAttribute("data-edited", true);
  if (target.matches("[data-add]")) {
    const template = target.parentElement.querySelector("template");
    template.before(template.content.cloneNode(true));
    template.previousElementSibling.querySelector("input:not([type=hidden])").focus();
  } else if (target.matches("[data-remove]")) {
    target.closest("fieldset").querySelector("[data-add]").focus();
    target.closest(".row").remove();
  }
});

// upload uses XMLHttpRequest, since fetch tells of no progress.
function upload(file, progress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("POST", "/api/v1/artifacts");
    request.upload.onprogress = ({ loaded, total }) => (progress.value = loaded / total);
    request.onerror = () => reject(new Error(`The upload of ${file.name} broke off. The limit is 512 MiB.`));
    request.onload = () => (request.status === 200 ? resolve(JSON.parse(request.responseText)) : reject(new Error(`${file.name}: ${refusal(request.responseText).message}`)));
    request.send(file);
  });
}

addEventListener("change", ({ target }) => {
  if (target.matches("[data-chooses]")) target.form.querySelectorAll(".chosen").forEach((part, i) => (part.hidden = part.disabled = i !== target.selectedIndex));
  if (target.matches("[data-apply]")) target.form.requestSubmit();
  if (!target.matches("[data-upload]") || !target.files.length) return;
  const { form } = target;
  const progress = form.querySelector("progress");
  busy(form, async () => {
    form.elements.artifact.value = ""; // or a failed upload would leave the old artifact to be stored as new
    progress.hidden = false;
    try {
      form.elements.artifact.value = `sha256:${(await upload(target.files[0], progress)).sha256}`;
    } finally {
      progress.hidden = true;
    }
  });
});
