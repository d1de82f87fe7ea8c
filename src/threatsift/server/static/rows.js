// The rows of cases: which one is current, and which are selected.
const listRows = () => [...document.querySelectorAll(".row")];
const listBoxes = (within = document) => [...within.querySelectorAll(".pick input")];
const findCurrent = () => document.querySelector(".row.current");

function makeCurrent(row, takeFocus = true) {
  findCurrent()?.classList.remove("current");
  row?.classList.add("current");
  if (takeFocus) row?.focus();
  describeSelection();
}

export function move(by) {
  const rows = listRows();
  makeCurrent(rows[Math.min(Math.max(rows.indexOf(findCurrent()) + by, 0), rows.length - 1)]);
}

// The selected rows, or else the current one.
export function listChosen() {
  const selected = listBoxes().filter((box) => box.checked);
  return selected.length ? selected.map((box) => box.closest(".row")) : [findCurrent()].filter(Boolean);
}

function setBoxes(boxes, checked) {
  for (const box of boxes) box.checked = checked;
  describeSelection();
}

export function toggleCurrent() {
  findCurrent()?.querySelector(".pick input")?.click();
}

export function toggleAll() {
  setBoxes(listBoxes(), !listBoxes().every((box) => box.checked));
}

// Has `change` replace the page, and then goes to the first row from the current one on that is not among `handled`.
export async function keepPlace(handled, change) {
  const rows = listRows();
  const place = rows.indexOf(findCurrent());
  const next = place < 0 ? null : rows.slice(place).find((row) => !handled.includes(row));
  await change();
  const now = listRows();
  makeCurrent(place < 0 ? null : (now.find((row) => row.dataset.href === next?.dataset.href) ?? now[0]));
}

function describeSelection() {
  const bar = document.getElementById("selection");
  if (!bar) return;
  const chosen = listChosen();
  const words = chosen.length > 1 ? `${chosen.length} cases selected` : (chosen[0]?.dataset.name ?? "");
  document.getElementById("selected").textContent = words;
  for (const button of bar.querySelectorAll("button")) button.disabled = !chosen.length;
  for (const box of document.querySelectorAll(".pick-group")) {
    box.checked = listBoxes(box.closest("section")).every((each) => each.checked);
  }
}

document.addEventListener("focusin", (event) => {
  const row = event.target.closest(".row");
  if (row) makeCurrent(row, false);
});
document.addEventListener("change", (event) => {
  if (event.target.matches(".pick-group")) setBoxes(listBoxes(event.target.closest("section")), event.target.checked);
  describeSelection();
});
document.addEventListener("click", (event) => {
  const row = event.target.closest(".row");
  if (row && !event.target.closest("a, label") && getSelection().isCollapsed) location.assign(row.dataset.href);
});
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches(".row, .pick input")) location.assign(findCurrent().dataset.href);
});
describeSelection();
