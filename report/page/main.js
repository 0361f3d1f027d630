// Holds what is selected and searched for, and tells the views.
"use strict";

const state = {};
const [graph, arena, list] = [new Graph(select), new Arena(select), new List(select)];
const views = [graph, arena, list, new Details(select, search)];

function select(kernel, {reveal = true} = {}) {
  state.selected = kernel;
  for (const view of views) view.mark(state);
  if (kernel && reveal) graph.reveal(kernel);
}

function search(query) {
  if (byId("search").value !== query) byId("search").value = query;
  const matcher = matcherFor(query);
  const matches = state.entry.kernels.filter((k) => !matcher || matcher(textsOfKernel(k)));
  Object.assign(state, {matcher, matches: new Set(matches)});
  select(state.selected, {reveal: false});
  if (matcher && matches.length && !state.matches.has(state.selected)) graph.reveal(matches[0]);
}

function showEntry(entry) {
  Object.assign(state, {entry, selected: undefined});
  const sent = sum(entry.kernels, (kernel) => (kernel.work === "Collective" ? kernel.writtenBytes : 0));
  replace(byId("totals"), figures([
    ["Launches", count(entry.kernels.length)],
    ["Fusions", count(sum(entry.kernels, (kernel) => kernel.fusions.length))],
    ["Ops", count(entry.ops.length)],
    ["Bytes moved", bytes(entry.bytes), entry.bytes],
    ["FLOPs", flops(entry.flops), entry.flops],
    ["Arena", bytes(entry.arenaBytes), entry.arenaBytes],
    ...(sent ? [["Bytes communicated", bytes(sent), sent]] : []),
  ]));
  for (const view of views) view.show(entry);
  search(byId("search").value);
}

function onKey(event) {
  const isTyping = event.target === byId("search");
  const always = {
    ArrowDown: () => list.advance(1),
    ArrowUp: () => list.advance(-1),
    Escape: () => (isTyping || !state.selected ? search("") : select()),
  };
  const keys = isTyping ? {Enter: () => list.advance(event.shiftKey ? -1 : 1)} : {
    "/": () => byId("search").select(),
    "+": () => graph.zoom(1.4),
    "=": () => graph.zoom(1.4),
    "-": () => graph.zoom(1 / 1.4),
    "0": () => graph.fit(),
  };
  const action = {...always, ...keys}[event.key];
  if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("pre")) return;
  event.preventDefault();
  action();
}

document.title = `${program.title} · Argand report`;
replace(byId("title"), program.title);
replace(byId("target"), `${program.target} · ${program.architecture}`);
byId("entries").hidden = program.entries.length === 1;
showChoices(byId("entries"), program.entries.map((entry) => entry.name),
  (chosen) => showEntry(program.entries[chosen]));
byId("search").oninput = (event) => search(event.target.value);
document.addEventListener("keydown", onKey);
document.addEventListener("pointermove", showTip);
