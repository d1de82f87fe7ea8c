// What every page does: the keys, the search box, the theme, and copying a command.
import "./dropping.js";
import { askToMark, showToast, undo } from "./marking.js";
import * as rows from "./rows.js";

const DECISIONS = { b: "benign", i: "investigating", m: "malicious", o: "open" };
const searchBox = document.querySelector("#search textarea");
const help = document.getElementById("help");

// On the page of a case, a decision is about that case. Elsewhere it is about the selected rows.
function findTargets() {
  const shownCase = document.getElementById("case");
  return shownCase ? [shownCase] : rows.listChosen();
}

function step(by) {
  if (document.getElementById("case")) document.querySelector(`a[rel=${by > 0 ? "next" : "prev"}]`)?.click();
  else rows.move(by);
}

const KEYS = {
  j: () => step(1),
  k: () => step(-1),
  x: rows.toggleCurrent,
  a: rows.toggleAll,
  u: undo,
  q: () => location.assign("/"),
  "/": () => searchBox.focus(),
  "?": () => help.showModal(),
};
for (const [key, decision] of Object.entries(DECISIONS)) KEYS[key] = () => askToMark(decision, findTargets());

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  if (event.target.matches("textarea[rows='1']")) {
    if (event.key === "Escape") event.target.blur();
    if (event.key === "Enter" && !event.shiftKey) {
      event.preventDefault();
      event.target.form.requestSubmit();
    }
  }
  const isTyping = event.target.matches("textarea, select, input:not([type=checkbox])");
  if (KEYS[event.key] && !isTyping && !document.querySelector("dialog[open]")) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

function switchTheme() {
  const chosen = document.documentElement.dataset.theme;
  const isDark = chosen ? chosen === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  localStorage.setItem("theme", (document.documentElement.dataset.theme = isDark ? "light" : "dark"));
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const command = event.target.closest(".commands code");
  if (button?.dataset.decision) {
    const owner = button.closest("[data-ids]");
    askToMark(button.dataset.decision, owner ? [owner] : findTargets());
  }
  if (button?.matches("[data-close]")) button.closest("dialog").close();
  if (button?.id === "help-button") help.showModal();
  if (button?.id === "theme") switchTheme();
  if (command) navigator.clipboard?.writeText(command.textContent).then(() => showToast("Copied."));
});

// A date is typed a digit at a time, so only the lists filter at once.
document.addEventListener("change", (event) => {
  if (event.target.matches("#filters select")) event.target.form.requestSubmit();
});

// Whoever is signed in already may still open the link with the token.
if (location.hash.startsWith("#token=")) history.replaceState(null, "", location.pathname + location.search);
