const all = (selector, parent = document) => [...parent.querySelectorAll(selector)];

// A leaderboard is sorted by the heading that is clicked.
for (const button of all(".board button")) button.onclick = () => {
  const heading = button.parentNode, body = heading.closest("table").tBodies[0], isText = heading.className === "text";
  const before = heading.getAttribute("aria-sort"), up = before ? before === "descending" : isText || !heading.cellIndex;
  for (const other of heading.parentNode.cells) other.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", up ? "ascending" : "descending");
  const text = row => row.cells[heading.cellIndex].textContent, number = row => parseFloat(text(row).replace(/[≈?]/, ""));
  const order = (a, b) => isText ? text(a).localeCompare(text(b), undefined, {numeric: true}) : number(a) - number(b);
  body.append(...[...body.rows].sort((a, b) => !text(a) - !text(b) || (up ? 1 : -1) * order(a, b) || 0));
};

// Older browsers print a folded part only if it is open.
addEventListener("beforeprint", () => {
  for (const part of all("details.printed:not([open])")) part.open = part.classList.toggle("opened", true);
});
addEventListener("afterprint", () => {
  for (const part of all("details.opened")) part.open = part.classList.toggle("opened", false);
});

async function unpacked(text) {
  const bytes = Uint8Array.from(atob(text), character => character.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// Names are only ever set as text.
function fill(list, lines, limit) {
  const [total, table, note, button] = ["h4 span", "table", ".note", "button"].map(part => list.querySelector(part));
  total.textContent = lines.length;
  table.hidden = !lines.length;
  table.tBodies[0].replaceChildren();
  for (const line of lines.slice(0, limit)) {
    const row = table.tBodies[0].appendChild(document.createElement("tr"));
    const breakable = text => text.split(/(?<=\/)/).flatMap(part => [part, document.createElement("wbr")]);
    for (const text of line) row.insertCell().append(...breakable(text));
  }
  note.hidden = lines.length <= limit;
  button.hidden = false;
  button.onclick = () => fill(list, lines, Infinity);
}

// The page comes with the first lines of each list, for the two best rows. This offers all lines, and other rows.
async function offerMistakes(view) {
  const data = await unpacked(view.dataset.answers), limit = Number(view.dataset.listed);
  const item = i => [data.names[i], data.labels[i]];
  for (const list of all(".hardest .items", view)) fill(list, data.hardest.map(([i, ...rest]) => [...item(i), ...rest]), limit);
  const choices = all("select", view);
  const compare = () => {
    const [a, b] = choices.map(choice => data.verdicts[choice.selectedIndex]);
    // The code of a right answer is 0.
    const places = [[], [], [], []], [bothRight, ...lists] = places;
    a.forEach((_, i) => places[2 * (a[i] > 0) + (b[i] > 0)].push([...item(i), data.words[a[i]], data.words[b[i]]]));
    view.querySelector(".both").textContent = bothRight.length;
    all(".pair .items", view).forEach((list, i) => fill(list, lists[i], limit));
    for (const choice of choices) choice.nextElementSibling.textContent = data.rows[choice.selectedIndex];
  };
  choices.forEach((choice, side) => {
    choice.append(...data.rows.map(name => new Option(name)));
    choice.selectedIndex = data.defaults[side];
    choice.onchange = compare;
    choice.hidden = false;
  });
  if (choices.length) compare();
}

for (const view of all(".mistakes")) {
  const task = view.closest(".task");
  if (task) task.addEventListener("toggle", () => offerMistakes(view), {once: true});
  else offerMistakes(view);
}
