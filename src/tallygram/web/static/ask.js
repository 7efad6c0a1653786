// Ask the server, and word its errors from their codes and fields, in the page's language and its own labels.

import { byId } from "./dom.js";
import { canSay, listed, quoted, say } from "./words.js";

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

const showing = new Map();
const unit = () => document.body.dataset.unit;

// The control that an error is about, if the page has one.
const fieldOf = ({ fields, options }) => document.querySelector(`main [name="${fields?.name ?? options?.[0]}"]`);
const labelOf = (field) => quoted(field.labels[0].querySelector("span").textContent);

function named(rules) {
  return Object.entries(rules).map(([name, value]) => {
    if (name === "truncate_at") return say("lengthLimit", value);
    const label = labelOf(fieldOf({ options: [name] }));
    return value === true ? label : say("rule", label, /\p{P}$/u.test(value) ? quoted(value) : value);
  });
}

function shortfall({ rules, cuts, reason, unknown, found, wanted, unique, novel }) {
  if (!reason) {
    const switches = { ...(unique && { unique }), ...(novel && { novel }) };
    const all = listed(named({ ...rules, ...cuts, ...switches }));
    return found ? say("tooFew", all, found, wanted) : say("noSample", all);
  }
  const blamed = listed(named(reason === "no_probability" ? { ...rules, ...cuts } : rules));
  const cause = [`why ${reason} ${unit()}`, `why ${reason}`, "why conflict"].find(canSay);
  return [say("noSample", blamed), say(cause, listed([...new Set(unknown)].map(quoted)))].join(say("space"));
}

function worded(error) {
  if (error.fields?.rules) return shortfall(error.fields);
  const field = fieldOf(error);
  const value = error.asked?.[field?.name];
  const { most } = error.fields ?? {};
  // A top as high as the seed's is named only to someone who has passed it.
  if (most > 1e9 && value > most) return say("tooLarge", labelOf(field), most.toExponential());
  if (!canSay(`error ${error.code}`)) return say("refused", error.error);
  return say(`error ${error.code}`, { ...error.fields, label: field && labelOf(field) });
}

// Show an error in the panel NAME, or for null remove it. A control at fault is brought into view.
export function report(name, error) {
  showing.set(name, error);
  byId(`${name}-error`).textContent = error ? worded(error) : "";
  if (error) fieldOf(error)?.closest("details")?.setAttribute("open", "");
}

// The code with which a panel says why it is empty.
export const whyNoModel = () => (showing.get("fit")?.code === "offline" ? "offline" : "no_model");

export function rewordErrors() {
  for (const [name, error] of showing) if (error) byId(`${name}-error`).textContent = worded(error);
}

export function unknownWarning(tokens) {
  return tokens?.length ? say(unit() === "word" ? "neverSeenWord" : "neverSeen", listed(tokens.map(quoted))) : "";
}
