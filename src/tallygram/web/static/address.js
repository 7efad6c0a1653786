// Keep the controls in the address, so that a reload or a link restores them.

import { typed } from "./fields.js";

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
