// Build elements, read the controls, and keep them in the address for a reload or a link.
// Strings become text nodes, so a corpus can never become markup.

export const byId = (id) => document.getElementById(id);

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

export function styled(element, name, value) {
  element.style.setProperty(`--${name}`, value);
  return element;
}

export const whole = (count) => count.toLocaleString("en");

// JSON has no infinity: the server writes it as null.
export const nats = (loss, digits = 4) => (loss === null ? "∞" : loss.toFixed(digits));

export const chance = (p) => (p === 0 ? "0" : p < 0.001 ? p.toExponential(2) : p.toFixed(4));

export function bar(label, share, figure, className = "") {
  const length = styled(make("i"), "share", share);
  return make("div", `bar ${className}`, make("span", "", make("bdi", "", label)), length, make("span", "", figure));
}

// Text that an input method is still composing does not count as typed.
const beforeComposing = new WeakMap();
document.addEventListener("compositionstart", ({ target }) => beforeComposing.set(target, target.value), true);
document.addEventListener("compositionend", ({ target }) => beforeComposing.delete(target), true);

export const typed = (field) => beforeComposing.get(field) ?? field.value;

export function onTyped(element, listener) {
  element.addEventListener("input", (event) => event.isComposing || listener(event));
  element.addEventListener("compositionend", listener);
}

function value(field) {
  if (field.type === "checkbox") return field.checked;
  if (!("number" in field.dataset)) return typed(field);
  // A browser gives "" for a box that holds no number, such as "1e". The server refuses text.
  if (field.validity.badInput) return "?";
  return typed(field) === "" ? null : Number(typed(field));
}

export function values(form) {
  const named = [...form.elements].filter((field) => field.name);
  return Object.fromEntries(named.map((field) => [field.name, value(field)]));
}

// Set a control as if the user had typed in it.
export function enter(control, value) {
  control.value = value;
  control.dispatchEvent(new Event("input", { bubbles: true }));
}

const controls = () => [...document.querySelectorAll("main [name]")];
const defaults = new Map();

function valueOf(control) {
  if (control.type === "radio") return control.form.elements[control.name].value;
  return control.type === "checkbox" ? String(control.checked) : typed(control);
}

// Change some parts of the address. A value of null removes its part.
export function keep(parts) {
  const address = new URL(location);
  for (const [name, value] of parts) {
    if (value === null) address.searchParams.delete(name);
    else address.searchParams.set(name, value);
  }
  if (address.href !== location.href) history.replaceState(null, "", address);
}

// Write down the controls that differ from those with which the corpus opens.
export function keepControls() {
  const changed = (control) => (valueOf(control) === defaults.get(control) ? null : valueOf(control));
  keep(controls().map((control) => [control.name, changed(control)]));
}

export function restoreControls() {
  const parts = new URLSearchParams(location.search);
  for (const control of controls()) defaults.set(control, valueOf(control));
  for (const control of controls()) {
    const value = parts.get(control.name);
    if (value === null || control.disabled) continue;
    if (control.type === "radio") control.form.elements[control.name].value = value;
    else if (control.type === "checkbox") control.checked = value === "true";
    else control.value = value;
    if (control.selectedIndex === -1) control.value = defaults.get(control);
    control.closest("details")?.setAttribute("open", "");
  }
}
