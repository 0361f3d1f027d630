// Builds elements and spells numbers. Strings only ever become text nodes, so no name is markup.
"use strict";

const byId = (id) => document.getElementById(id);
const tips = new WeakMap();

// `tip` is a function that gives the lines of a tooltip, and `on...` are listeners.
function fill(element, {tip, ...attributes}, children) {
  if (tip) tips.set(element, tip);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);

function replace(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

// A row of buttons, of which one is pressed.
function showChoices(element, labels, choose) {
  const press = (chosen) => {
    buttons.forEach((button, number) => button.setAttribute("aria-pressed", number === chosen));
    choose(chosen);
  };
  const buttons = labels.map((label, n) => html("button", {onclick: () => press(n)}, label));
  replace(element, buttons);
  press(0);
}

// The first items, and a button for the rest.
function capped(items, limit, render) {
  if (items.length <= limit + 1) return render(items);
  const more = html("button", {class: "more"}, `Show ${count(items.length - limit)} more`);
  more.onclick = () => {
    const rest = document.createDocumentFragment();
    more.replaceWith(fill(rest, {}, [render(items.slice(limit))]));
  };
  return [render(items.slice(0, limit)), more];
}

function showTip(event) {
  let source = event.target;
  while (source && !tips.has(source)) source = source.parentNode;
  const tip = byId("tip");
  tip.hidden = !source || event.buttons !== 0;
  if (tip.hidden) return;
  replace(tip, tips.get(source)().filter(Boolean).map((line) => html("div", {}, line)));
  const place = (at, size, room) => Math.max(0, at + size + 20 > room ? at - size - 12 : at + 14);
  tip.style.left = `${place(event.clientX, tip.offsetWidth, innerWidth)}px`;
  tip.style.top = `${place(event.clientY, tip.offsetHeight, innerHeight)}px`;
}

function scaled(value, base, units) {
  let power = 0;
  for (; value >= 1000 && power + 1 < units.length; ++power) value /= base;
  return `${power ? Number(value.toPrecision(3)) : value}${units[power]}`;
}

const numerals = new Intl.NumberFormat("en-US");
const count = (value) => numerals.format(value);
const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;
const bytes = (value) => scaled(value, 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
const flops = (value) => scaled(value, 1000, ["", " k", " M", " G", " T", " P"]);
const flopCount = (value) => `${flops(value)}${value < 1000 ? " " : ""}FLOP`;
const cost = (kernel) => `${bytes(kernel.bytes)} · ${flopCount(kernel.flops)}`;
const percent = (part, whole) => `${whole ? (100 * part) / whole : 0}%`;

// Keeps the end, where a parameter's name differs from its neighbours'.
function shorten(text, limit) {
  const characters = [...text];
  return characters.length > limit ? `…${characters.slice(1 - limit).join("")}` : text;
}
