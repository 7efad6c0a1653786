// Read the controls. Text that an input method is still composing does not count as typed.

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
