// Ask the server. Every figure on the page comes from it.

import { byId } from "./dom.js";
import { say } from "./words.js";

async function post(name, request) {
  try {
    const response = await fetch(`api/${name}`, { method: "POST", body: JSON.stringify(request) });
    const answer = await response.json();
    return response.ok ? answer : { error: say("refused", answer.error) };
  } catch {
    return { error: say("offline") };
  }
}

// Return a function that asks /api/NAME and passes the answer, or null, and the request to `show`.
// One request is out at a time and only the latest waits, so a dragged slider builds no queue.
export function asker(name, show) {
  let waiting = null;
  let busy = false;
  return async (request) => {
    waiting = request;
    if (busy) return;
    busy = true;
    byId(name).ariaBusy = "true";
    // A quick answer must not flicker, so the dimming waits.
    const dimming = setTimeout(() => byId(name).classList.add("slow"), 400);
    while (waiting) {
      const asked = waiting;
      waiting = null;
      const answer = await post(name, asked);
      byId(`${name}-error`).textContent = answer.error ?? "";
      show(answer.error ? null : answer, asked);
    }
    busy = false;
    clearTimeout(dimming);
    byId(name).classList.remove("slow");
    byId(name).ariaBusy = "false";
  };
}
