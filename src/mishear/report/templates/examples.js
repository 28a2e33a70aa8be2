// The list: its filters, order and pages. Only one page of rows is ever in the document.
const PAGE_ROWS = 25;
const FILTERS = ["outcome", "sentence", "condition", "setting", "method", "variant", "target", "model", "repeat"];
const MAX_CHOICES = 100;
const byId = (id) => document.getElementById(id);
const { columns, values, texts, media } = JSON.parse(byId("data").textContent);
const rows = values.map((packed) => {
  const row = Object.fromEntries(columns.map((name, index) =>
    [name, Array.isArray(packed[index]) ? texts[packed[index][0]] : packed[index]]));
  return Object.assign(row, { repeat: String(row.repeat), sentence: sentence(row), media: media[row.job] });
});
const controls = byId("controls");
const choices = (key) => new Set(rows.map((row) => row[key]));
const filters = FILTERS.filter((key) => choices(key).size > 1 && choices(key).size <= MAX_CHOICES);
const labelled = filters.filter((key) => key !== "outcome" && key !== "sentence");
const chosen = () => Object.fromEntries(new FormData(controls));
let shown = [];
let first = 0;

// Each text of a row is a line, after its label.
function searchable(row) {
  if (row.searchable) return row.searchable;
  const named = [...filters.map((key) => [key, row[key] ?? ""]), ...facts(row)];
  return row.searchable = [...summary(row, labelled), ...named.map(([name, text]) => `${name} ${text ?? ""}`)].join("\n");
}

function order(choice) {
  if (!choice) return (a, b) => !a.media - !b.media;
  const [key, sign] = choice.startsWith("-") ? [choice.slice(1), -1] : [choice, 1];
  return (a, b) => (a[key] == null) - (b[key] == null) || sign * (a[key] - b[key]);
}

// The history keeps the view, so Back and a reload return to it.
function remember() {
  history.replaceState({ chosen: chosen(), first }, "");
}

function turnTo(index) {
  first = index < shown.length ? index : 0;
  const page = shown.slice(first, first + PAGE_ROWS);
  byId("examples").replaceChildren(...page.map((row) => entry(row, labelled)));
  const count = page.length ? `${first + 1}–${first + page.length} of ${shown.length}` : "Nothing matches";
  byId("count").value = byId("foot-count").textContent = count;
  for (const button of document.querySelectorAll(".previous")) button.disabled = first === 0;
  for (const button of document.querySelectorAll(".next")) button.disabled = first + PAGE_ROWS >= shown.length;
  document.querySelector(".foot").hidden = shown.length <= PAGE_ROWS;
  remember();
}

function refresh(index) {
  const { search, sort, ...wanted } = chosen();
  const patterns = searchPatterns(search);
  shown = rows.filter((row) => filters.every((key) => !wanted[key] || row[key] === wanted[key])
    && patterns.every((pattern) => pattern.test(searchable(row))));
  shown.sort(order(sort));
  turnTo(index);
}

for (const key of filters) {
  const options = [...choices(key)].filter(Boolean).map((value) => make("option", { value }, value));
  controls.append(make("label", {}, key[0].toUpperCase() + key.slice(1),
    make("select", { name: key }, make("option", { value: "" }, "All"), ...options)));
}
for (const button of document.querySelectorAll(".pager button")) {
  button.addEventListener("click", () => {
    turnTo(first + (button.matches(".next") ? PAGE_ROWS : -PAGE_ROWS));
    if (button.closest(".foot")) controls.scrollIntoView();
  });
}
controls.addEventListener("input", () => refresh(0));
controls.addEventListener("submit", (event) => event.preventDefault());
addEventListener("hashchange", remember);
document.addEventListener("play", (event) => {
  for (const other of document.querySelectorAll("audio")) if (other !== event.target) other.pause();
}, true);
for (const control of controls.elements) control.value = history.state?.chosen[control.name] ?? "";
refresh(history.state?.first ?? 0);
