// Words that the user pastes. The tab keeps them, and sends them again each time that it loads.

import { asker, report } from "./ask.js";
import { byId, keep, values, whole } from "./dom.js";
import { say } from "./words.js";

function stored() {
  try {
    return JSON.parse(sessionStorage.getItem("pasted"));
  } catch {
    return null; // A browser that blocks all cookies blocks this storage too.
  }
}

function requestOf({ words, form }) {
  // A single line, such as "cat, dog, fish", is a list even if that was not chosen.
  const isList = form === "list" || (form === "char" && !words.trim().includes("\n"));
  return isList ? { words: words.replace(/[\s,;，；、]+/g, "\n"), unit: "char" } : { words, unit: form };
}

// `given` describes the command's corpus, and has no `run` if there is none. `start` gets the corpus to show.
export function pastePanel(given, start) {
  const form = byId("pasting");
  const kept = stored();

  function show(isOpen) {
    byId("paste").hidden = !isOpen;
    byId("own").ariaExpanded = isOpen;
    if (isOpen) form.elements.words.focus();
  }

  // Another corpus opens on its own settings. The first keeps those of the link that led here.
  function reopen(pasted) {
    try {
      sessionStorage.setItem("pasted", JSON.stringify(pasted));
    } catch {
      return report("paste", { code: "no_storage" });
    }
    keep([...document.querySelectorAll("main:not([hidden]) [name]")].map(({ name }) => [name, null]));
    location.reload();
  }

  function render() {
    byId("paste-note").textContent = say("pasteNote", whole(given.most_pasted));
    byId("forget").textContent = given.run ? say("backTo", given.name) : say("forget");
  }

  let submitted = null;
  const check = asker("paste", (corpus) => corpus && reopen(submitted));
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submitted = values(form);
    const most = given.most_pasted;
    if ([...submitted.words].length > most) report("paste", { code: "too_long", fields: { most } });
    else check(requestOf(submitted));
  });
  byId("forget").addEventListener("click", () => reopen(null));
  byId("own").addEventListener("click", () => show(byId("paste").hidden));
  byId("language").addEventListener("click", render);

  if (given.unit !== "subword") form.querySelector("[value=subword]").remove();
  form.elements.words.value = kept?.words ?? "";
  form.elements.form.value = kept?.form ?? given.unit;
  byId("forget").hidden = !kept;
  render();
  const open = (corpus) => {
    byId("corpus").textContent = "";
    byId("own").hidden = !corpus;
    show(!corpus);
    if (corpus) start(corpus);
  };
  if (kept) asker("paste", open)(requestOf(kept));
  else open(given.run && given);
}
