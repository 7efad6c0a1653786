// Ask the server. Every figure on the page comes from it.

import { byId } from "./dom.js";
import { report, whyNoModel } from "./errors.js";

let run; // The server's name for this page's corpus.

async function post(name, request) {
  try {
    const response = await fetch(`api/${name}`, { method: "POST", body: JSON.stringify({ ...request, run }) });
    // Another run now has the port, or the server has forgotten the pasted words.
    if (response.status === 409) location.reload();
    const answer = await response.json();
    run = answer.run ?? run;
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
    report(name, answer.error ? { ...answer, asked } : null);
    show(answer.error ? null : answer, asked);
  }
  return async (request) => {
    latest = request;
    if (!request) return settle({ error: true, code: whyNoModel() }, null);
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
