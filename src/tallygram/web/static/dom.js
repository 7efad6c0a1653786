// Build elements. Strings become text nodes, so a corpus can never become markup.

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
