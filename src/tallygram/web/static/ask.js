// Ask the server. Every figure on the page comes from it.

import { byId } from "./dom.js";
import { report } from "./errors.js";

let run; // Which run of the server this page belongs to.

async function post(name, request) {
  try {
    const response = await fetch(`api/${name}`, { method: "POST", body: JSON.stringify({ ...request, run }) });
    // Another run now has the port, perhaps with another corpus.
    if (response.status === 409) location.reload();
    const answer = await response.json();
    run ??= answer.run;
    return answer;
  } catch {
    return { error: true, code: "offline" };
  }
}

// Return a function that asks /api/NAME and passes the answer, or null, and the request to `show`.
// One request is out at a time and only the latest waits, so a dragged slider builds no queue.
// Asking null, for settings that gave no model, empties the panel and drops any answer on its way.
export function asker(name, show) {
  let latest = null;
  let busy = false;
  function settle(answer, asked) {
    report(name, answer.error ? answer : null);
    show(answer.error ? null : answer, asked);
  }
  return async (request) => {
    latest = request;
    if (!request) return settle({ error: true, code: "no_model" }, null);
    if (busy) return;
    busy = true;
    byId(name).ariaBusy = "true";
    // A quick answer must not flicker, so the dimming waits.
    const dimming = setTimeout(() => byId(name).classList.add("slow"), 400);
    for (let asked = null; latest && latest !== asked; ) {
      asked = latest;
      const answer = await post(name, asked);
      if (latest) settle(answer, asked);
    }
    busy = false;
    clearTimeout(dimming);
    byId(name).classList.remove("slow");
    byId(name).ariaBusy = "false";
  };
}
